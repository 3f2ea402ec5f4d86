"""Which sales of an export count, and for how much."""

import re

import numpy as np
import pytest

from tests.files.reading import PLAIN, asks, idle, left_out, read, totals

pytest.importorskip("duckdb")
pytestmark = pytest.mark.usefixtures("small_tables")


class TestWhichSalesCount:
    def test_the_price_of_one_unit(self, table):
        rows = [*idle("{id},{arm},0,"), "1,mail,2.5,4", "2,control,7,1"]
        assert totals(table("user_id,arm,Unit Price,qty", *rows))[2] == [7, 10]
        assert asks(table("user_id,arm,unit_price,qty", *rows, "3,mail,5,"), "Line 44 .* multiply")
        path = table("user_id,arm,price,qty", *rows)
        assert asks(path, re.escape("revenue='price*qty'"))
        assert [totals(path, revenue=name)[2] for name in ("price*qty", "price")] == [
            [7, 10],
            [7, 2.5],
        ]

    def test_amounts_of_those_who_did_not_convert(self, table):
        path = table("user_id,arm,price,converted", *idle("{id},{arm},40,no"), "1,mail,35,yes")
        assert asks(path, "unpaid='converted=no'", "orders only")
        assert totals(path, unpaid="converted=no") == [[20, 21], [0, 1], [0, 35]]
        visits = table("user_id,arm,visits,converted", *idle("{id},{arm},0,no"), "1,mail,3,no")
        assert totals(visits, revenue="visits")[2] == [0, 3]

    def test_events_that_have_a_value_and_are_no_purchase(self, table):
        rows = [*idle("{id},{arm},0,view"), "1,mail,35,add_to_cart", "1,mail,30,purchase"]
        path = table("user_id,arm,value,event_name", *rows)
        assert asks(path, "unpaid='event_name=add_to_cart'")
        assert totals(path, unpaid="event_name!=purchase")[2] == [0, 30]

    @pytest.mark.parametrize("id", [None, ""])
    def test_a_column_of_refunded_amounts(self, table, id):
        rows = [*idle("{id},{arm},0,0.00"), "1,mail,40,15.5", "2,mail,30,30", "3,control,9,0.00"]
        path = table(f"{PLAIN},Amount Refunded", *rows)
        assert asks(path, "unpaid='Amount Refunded', or", id=id)
        assert totals(path, unpaid="Amount Refunded", id=id) == [[21, 22], [1, 1], [9, 24.5]]
        assert [x for _, x in left_out(path, unpaid="Amount Refunded", id=id)] == [45.5]
        assert totals(table("user_id,arm,net_revenue,refunds", *rows), id=id)[2] == [9, 70]

    def test_a_column_of_refunds_dates(self, table):
        rows = [*idle("{id},{arm},0,"), "1,mail,40,2025-03-04", "2,mail,30,NULL"]
        path = table(f"{PLAIN},refunded_at", *rows)
        assert asks(path, "unpaid='refunded_at!='")
        assert totals(path, unpaid="refunded_at!=")[2] == [0, 30]

    @pytest.mark.parametrize(
        ("header", "labels"), [("status", ["active", "cancelled"]), ("returned", ["0", "1"])]
    )
    def test_a_status_that_people_have_without_buying(self, table, header, labels):
        rows = [f"{'AB'[at % 2]},{at % 5 == 0:d}0,{labels[at % 3 == 0]}" for at in range(60)]
        assert totals(table(f"arm,revenue,{header}", *rows))[2] == [60, 60]

    def test_real_orders_of_the_same_amount_all_count(self, table):
        expected = [[20, 21], [0, 1], [0, 29.97]]
        assert totals(table(PLAIN, *idle(), *["1,mail,9.99"] * 3)) == expected
        rows = [f"1,mail,9.99,{order}" for order in (71, 72, 73)]
        assert totals(table(f"{PLAIN},order_id", *idle("{id},{arm},0,"), *rows)) == expected

    def test_equal_lines_that_could_be_two_items_or_one_total(self, table):
        rows = ["1,mail,9.99,71,cup", "1,mail,9.99,71,mug"]
        path = table(f"{PLAIN},order_id,sku", *idle("{id},{arm},0,,"), *rows)
        assert asks(path, "order_id='order_id'.*order_id=''")
        assert [totals(path, order_id=name)[2][1] for name in ("order_id", "")] == [9.99, 19.98]

    def test_a_refunded_sale_goes_and_its_customer_stays(self, table):
        rows = ["1,mail,40,paid", "1,mail,7,Refunded", "2,mail,30,refunded"]
        path = table(f"{PLAIN},status", *idle("{id},{arm},0,"), *rows)
        assert totals(path) == [[20, 22], [0, 1], [0, 40]]
        assert [revenue for _, revenue in left_out(path)] == [37]
        assert totals(path, unpaid="status=")[2] == [0, 77]

    def test_a_status_of_unknown_meaning(self, table):
        rows = ["1,mail,40,paid", "2,mail,7,pending", "3,mail,30,failed"]
        path = table(f"{PLAIN},status", *idle("{id},{arm},0,"), *rows)
        assert asks(path, '"pending".*unpaid=')
        assert totals(path, unpaid="status=pending,failed")[2] == [0, 40]
        assert totals(path, unpaid={"status": ["failed"]})[2] == [0, 47]
        assert asks(path, '"faild"', unpaid="status=faild")

    @pytest.mark.parametrize(
        ("header", "rows"),
        [
            ("status", ["1,1,40,failed", "1,1,40,paid", "2,2,30,paid", "2,2,30,refunded"]),
            ("status", ["1,1,40,paid", "2,2,30,refunded", "3,2,-30,paid"]),
            ("type", ["1,1,50,sale", "2,1,10,refund", "3,2,30,sale", "4,2,30,refund"]),
            ("Metric", ["1,1,40,Placed Order", "2,2,30,Placed Order", "2,2,30,Refunded Order"]),
            (
                "Type",
                ["1,1,50,Invoice", "2,1,10,Credit Note", "3,2,30,Invoice", "4,2,30,Credit Note"],
            ),
            ("Belegart", ["1,1,50,Rechnung", "2,1,10,Gutschrift"]),
            ("Transaction Type", ["1,1,50,Sales Receipt", "2,1,10,Refund Receipt"]),
            ("Quantity", ["1,1,50,2", "2,1,10,-1", "3,2,30,1", "4,2,30,(1)"]),
            ("qty", ["1,1,40,1", "2,2,30,1", "2,2,-5,1", "3,2,-30,-1", "3,2,5,-1"]),
            ("qty", ["1,1,40,-1"]),
            ("qty,status", ["1,1,40,1,paid", "2,2,30,1,paid", "2,2,30,-1,cancelled"]),
            ("qty,status", ["1,1,40,1,paid", "2,1,30,-1,refunded", "3,2,9,-1,refunded"]),
            ("qty,status", ["1,1,40,1,paid", "2,2,30,1,refunded", "3,2,30,-1,paid"]),
            ("status", ["1,1,40,Paid", "2,2,30,Credit note"]),
            (
                "status,type",
                ["1,1,40,paid,Invoice", "2,2,30,refunded,Invoice", "3,2,30,paid,Credit Note"],
            ),
            (
                "status,type",
                ["1,1,40,paid,Invoice", "2,2,30,paid,Invoice", "3,2,30,refunded,Credit Note"],
            ),
            ("IsWon", ["1,1,40,true", "2,2,30,false"]),
            ("livemode", ["1,1,40,true", "2,2,30,false"]),
            ("is_paid", ["1,1,40,TRUE", "2,2,30,FALSE"]),
            ("Zahlungsstatus", ["1,1,40,bezahlt", "2,2,30,storniert"]),
        ],
    )
    def test_each_way_of_taking_a_sale_back(self, table, header, rows):
        orders = table(f"order_id,user_id,total,{header}", *rows, name="orders.csv")
        assigned = table("user_id,arm", *idle("{id},{arm}"), "1,mail", "2,mail")
        assert totals(assigned, orders=orders) == [[20, 22], [0, 1], [0, 40]]

    @pytest.mark.parametrize(
        ("header", "rows", "answer"),
        [
            ("Sale type", ["1,1,50,Order", "2,1,10,Return"], "Sale type=Return"),
            ("kind", ["1,1,50,Invoice", "2,1,10,Credit"], "kind=Credit"),
            ("Success", ["1,1,40,true", "2,2,30,false"], "Success=false"),
            ("is_test", ["1,1,40,false", "2,2,30,true"], "is_test=true"),
            ("Storno", ["1,1,40,", "2,2,30,X"], "Storno=X"),
        ],
    )
    def test_orders_that_may_be_no_sales(self, table, header, rows, answer):
        orders = table(f"order_id,user_id,total,{header}", *rows, name="orders.csv")
        assigned = table("user_id,arm", *idle("{id},{arm}"), "1,mail", "2,mail")
        assert asks(assigned, f"unpaid='{answer}'", orders=orders)
        assert totals(assigned, orders=orders, unpaid=answer)[2] == [0, 40]

    def test_credit_notes_far_below_their_invoices(self, table):
        rows = ["2000,1,Invoice"] * 5001 + ["2000,7,Credit Note"]
        orders = table("user_id,total,document", *rows, name="orders.csv")
        assert totals(table("user_id,arm", *idle("{id},{arm}")), orders=orders)[2] == [0, 4994]

    @pytest.mark.parametrize("named", [None, "order_no"])
    def test_an_orders_number_that_looks_like_a_time(self, table, named):
        rows = ["1700000001,2000,9,cup", "1700000001,,5,mug"]
        orders = table("order_no,user_id,line_total,sku", *rows, name="orders.csv")
        assigned = table("user_id,arm", *idle("{id},{arm}"))
        assert totals(assigned, orders=orders, order_id=named)[2] == [0, 14]

    def test_sales_on_credit_are_left_out_and_not_taken_off(self, table):
        rows = ["1,mail,40,card", "1,mail,7,credit"]
        path = table(f"{PLAIN},method", *idle("{id},{arm},0,"), *rows)
        assert totals(path, unpaid="method=credit")[2] == [0, 40]

    def test_an_invoice_may_be_a_way_to_pay(self, table):
        rows = ["1,mail,40,Invoice", "2,mail,7,Card"]
        assert totals(table(f"{PLAIN},type", *idle("{id},{arm},0,"), *rows))[2] == [0, 47]
        rows.append("1,mail,5,Credit note")
        assert totals(table(f"{PLAIN},payment_method", *idle("{id},{arm},0,"), *rows))[2] == [0, 52]

    def test_amounts_in_cents(self, table):
        rows = [*idle("{id},{arm},0,"), "1,mail,4050,ch_3Nx1", "2,control,999,ch_3Nx2"]
        assert totals(table("user_id,arm,amount_cents,note", *rows))[2] == [9.99, 40.5]
        path = table("user_id,arm,amount,charge", *rows)
        assert asks(path, "revenue='amount/100'.*revenue='amount'")
        found = [totals(path, revenue=own)[2] for own in ("amount/100", "amount * 0.01", "amount")]
        assert found == [[9.99, 40.5], [9.99, 40.5], [999, 4050]]
        assert asks(path, "amount/0", revenue="amount/0")

    def test_costs_beside_amounts_in_cents(self, table):
        rows = [*idle("{id},{arm},0,0"), "1,mail,4050,500", "2,control,999,0"]
        whole = table(
            "user_id,arm,amount,off",
            *idle("{id},{arm},0,0"),
            "1,mail,40.5,5",
            "2,control,9.99,0",
            name="whole.csv",
        )
        path = table("user_id,arm,amount_cents,off", *rows)
        assert asks(path, "revenue='amount_cents/100'", cost_column="off")
        found, truth = (
            read(path, cost_column="off", revenue="amount_cents/100"),
            read(whole, cost_column="off"),
        )
        for own, other in zip(found.outlays, truth.outlays, strict=True):
            np.testing.assert_allclose(own, other, atol=1e-12)

    def test_customers_who_order_in_the_same_minute_stay_apart(self, table):
        rows = [
            "2000,2025-03-04 09:15,10,",
            "2001,2025-03-04 09:15,7,refunded",
            ",2025-03-04 09:15,5,",
        ]
        orders = table("user_id,ordered_at,total,status", *rows * 2, name="orders.csv")
        assert totals(
            table("user_id,arm", *idle("{id},{arm}")), orders=orders, order_id="ordered_at"
        )[2] == [0, 10]

    def test_copies_of_orders_that_have_no_id(self, table):
        rows = [f"{2000 + at},2025-03-0{at} 09:15:0{at},{at}0" for at in range(1, 6)]
        orders = table("user_id,ordered_at,total", *rows, *rows[1:], name="orders.csv")
        assigned = table("user_id,arm", *idle("{id},{arm}"))
        assert asks(assigned, "order_id='ordered_at'.*order_id=''", orders=orders)
        given = {"orders": orders, "assigned_at": "2025-03-02"}
        found = [totals(assigned, order_id=own, **given)[2][1] for own in ("ordered_at", "")]
        assert found == [140, 280]

    def test_naming_an_odd_status_leaves_refunds_out_still(self, table):
        rows = ["1,mail,40,paid", "2,mail,7,on hold", "3,mail,30,refunded"]
        path = table(f"{PLAIN},status", *idle("{id},{arm},0,"), *rows)
        assert totals(path, unpaid="status=on hold")[2] == [0, 40]

    def test_statuses_in_an_unknown_language(self, table):
        rows = ["1,mail,40,zaplaceno", "2,mail,7,zaplaceno", "3,mail,30,zrušeno"]
        assert asks(table(f"{PLAIN},status", *idle("{id},{arm},0,"), *rows), "'status=zrušeno'")

    def test_a_refund_that_is_a_negative_row_is_taken_off_once(self, table):
        rows = ["1,mail,40,paid", "1,mail,-15,refund", "2,control,9,paid"]
        assert totals(table(f"{PLAIN},status", *idle("{id},{arm},0,"), *rows))[2] == [9, 25]

    @pytest.mark.parametrize(
        ("header", "rows", "name"),
        [
            (f"{PLAIN},currency", ["1,mail,100,SEK", "2,mail,7,EUR", "3,control,9,eur"], "SEK"),
            (f"{PLAIN},note", ["1,mail,£100,", "2,mail,€7,", "3,control,€9,"], "£"),
        ],
    )
    def test_several_currencies(self, table, header, rows, name):
        path = table(header, *idle("{id},{arm},0,"), *rows)
        assert asks(path, f"exchange={{'{name}': RATE}}")
        assert totals(path, exchange={name: 0.09})[2] == [9, 16]

    @pytest.mark.parametrize(
        ("cap", "level"), [(500, 500), ("$500", 500), ("90%", 90), ("99.9%", 99)]
    )
    def test_a_cap_limits_each_customer_alike_in_every_arm(self, table, cap, level):
        spends = {"control": range(1, 51), "mail": [*range(51, 100), 9000]}
        rows = [f"{x},{arm},{x / 2}" for arm, own in spends.items() for x in own] * 2
        observed = read(table(PLAIN, *idle(), *rows), cap=cap)
        capped = [np.minimum(own, level) for own in spends.values()]
        assert observed.arms.revenue[0].tolist() == [own.sum() for own in capped]
        assert observed.revenue_squares[0].tolist() == [own @ own for own in capped]
        removed = sum(map(sum, spends.values())) - sum(map(sum, capped))
        assert f"removed {removed:,.2f}" in observed.reading.steps[-1]
