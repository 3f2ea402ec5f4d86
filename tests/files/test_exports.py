"""Each kind of export: what is read without asking, what is asked, and that the answer settles it."""

import re

import numpy as np
import pytest

from tests.files.reading import PLAIN, asks, idle, left_out, questions, read, totals

pytest.importorskip("duckdb")
pytestmark = pytest.mark.usefixtures("small_tables")


class TestWhatARowIs:
    def test_totals_without_usual_names_are_not_taken_for_customers(self, table):
        rows = [
            f"2025-03-0{day},{arm},100,{day % 3},{day % 3 * 20}"
            for day in range(1, 7)
            for arm in "AB"
        ]
        path = table("date,arm,heads,won,revenue", *rows)
        assert asks(path, "may be totals.*count=")
        assert totals(path, count="heads", buyers="won") == [[600, 600], [6, 6], [120, 120]]

    @pytest.mark.parametrize("mark", ".,")
    def test_a_count_has_no_decimals(self, table, mark):
        path = table("arm;visitors;conversions", f"A;3{mark}019;165", f"B;2{mark}981;233")
        assert totals(path)[0] == [3019, 2981]

    def test_a_gap_in_the_squares(self, table):
        path = table("arm,users,buyers,revenue,squares", "A,90,2,7,25", "A,80,0,0,", "B,95,2,9,")
        assert asks(path, "Line 4 has a sum of squares")

    def test_a_customers_own_visits_make_no_totals(self, table):
        path = table("arm,sessions,orders,revenue", "A,30,0,0", "A,12,2,9", "B,14,0,0", "B,2,0,0")
        assert totals(path) == [[2, 2], [1, 0], [9, 0]]

    def test_running_totals_and_subtotals_are_not_added_up(self, table):
        rows = [
            f"2025-03-0{n},{arm},{100 * n},{3 * n},{70 * n}" for n in range(1, 8) for arm in "AB"
        ]
        path = table("date,arm,visitors,buyers,revenue", *rows)
        assert asks(path, "running.*where='date=2025-03-07'")
        assert totals(path, where="date=2025-03-07") == [[700, 700], [21, 21], [490, 490]]
        rows = [
            f"{device},{arm},{100 * n},{n},{9 * n}"
            for device, n in [("app", 1), ("web", 2), ("All", 3)]
            for arm in "AB"
        ]
        path = table("device,arm,visitors,buyers,revenue", *rows)
        assert asks(path, "count twice.*where='device!=All'")
        assert totals(path, where="device!=All") == [[300, 300], [3, 3], [27, 27]]

    def test_the_spread_is_estimated_from_enough_rows_of_totals(self, table):
        rng = np.random.default_rng(0)
        buyers = rng.poisson(8, 600) + 1
        rows = [
            f"s{at // 2},{'AB'[at % 2]},200,{n},{rng.gamma(0.5, 100, n).sum():.2f}"
            for at, n in enumerate(buyers)
        ]
        observed = read(table("store,arm,visitors,buyers,revenue", *rows))
        _, sold, revenue = observed.arms
        np.testing.assert_allclose(sold * observed.revenue_squares / revenue**2 - 1, 2, rtol=0.2)
        assert np.isnan(
            read(table("store,arm,visitors,buyers,revenue", *rows[:6])).revenue_squares
        ).all()

    def test_orders_of_which_a_few_were_cancelled(self, table):
        rows = [
            f"{at},{'control' if at < 30 else 'mail'},{10 * (at % 15 > 0)}.50" for at in range(90)
        ]
        path = table(PLAIN, *(row.replace(",0.50", ",0") for row in rows))
        assert asks(path, "orders only")
        assert totals(path, customers={"control": 500, "mail": 500}) == [
            [500, 500],
            [28, 56],
            [294, 588],
        ]

    def test_amounts_net_of_costs(self, table):
        assert asks(
            table(PLAIN, *idle("{id},{arm},-1"), "1,control,50", "2,mail,70"), "negative amounts"
        )

    @pytest.mark.parametrize("header", ["converted", "revenue"])
    def test_conversions_have_a_price(self, table, header):
        path = table(f"user_id,arm,{header}", *idle(), "1,control,1", "2,mail,1", "3,mail,1")
        assert totals(path) == [[21, 22], [1, 2], [1, 2]]
        assert totals(path, price=30, cost=0.1) == [[21, 22], [1, 2], [30, 60]]
        assert asks(path, "price=", cost=0.1)

    def test_a_customer_converts_once(self, table):
        path = table(
            "user_id,arm,converted", *idle(), "1,control,yes", "1,control,yes", "1,control,no"
        )
        assert totals(path) == [[21, 20], [1, 0], [1, 0]]

    def test_revenue_under_an_odd_name_is_not_passed_over_for_a_flag(self, table):
        path = table("user_id,arm,converted,takings", *idle("{id},{arm},0,0"), "1,mail,1,25.5")
        assert asks(path, 'revenue=.*"takings".*converted=')

    @pytest.mark.parametrize(
        ("name", "factor", "expected"),
        [("avg_order_value", "orders", [60, 100]), ("Revenue per visitor", "users", [3000, 2500])],
    )
    def test_an_average_is_no_total(self, table, name, factor, expected):
        path = table(f"arm,users,orders,{name}", "A,100,2,30", "B,100,4,25")
        assert asks(path, re.escape(f"revenue='{name}*{factor}'"), revenue=name)
        assert totals(path, revenue=f"{name}*{factor}")[2] == expected

    def test_a_customers_total_on_each_of_their_visits(self, table):
        rows = [*idle(), *(f"{at},mail,{at}.5" for at in range(1, 7))]
        path = table(PLAIN, *rows * 2)
        assert asks(path, "order_id='user_id'.*order_id=''")
        assert totals(path, order_id="user_id") == [[20, 26], [0, 6], [0, 24]]
        assert totals(path, order_id="")[2] == [0, 48]
        assert totals(table(PLAIN, *rows * 2, "1,mail,0"))[2] == [0, 48]

    @pytest.mark.parametrize("revenue", [True, False])
    def test_a_table_of_frequencies(self, table, revenue):
        rows = ["A,0,970,0", "A,1,30,900", "B,0,955,0", "B,1,45,1200"]
        lines = ["arm,converted,count,revenue", *rows]
        path = table(*(line if revenue else line.rpartition(",")[0] for line in lines))
        assert totals(path) == [[1000, 1000], [30, 45], [900, 1200] if revenue else [30, 45]]

    @pytest.mark.parametrize("header", ["goal", "kind"])
    def test_the_same_visitors_under_several_goals(self, table, header):
        rows = ["cart,A,3019,900", "cart,B,2981,700", "sale,A,3019,165", "sale,B,2981,233"]
        path = table(f"{header},arm,visitors,conversions", *rows)
        assert asks(path, f"same customers.*where='{header}=sale'")
        assert totals(path, where=f"{header}=sale")[1] == [165, 233]

    @pytest.mark.parametrize(
        ("header", "labels", "sizes"),
        [
            ("date", ["2025-03-01", "2025-03-02", "2025-03-03"], [1000, 1000, 1000]),
            ("day", "123456", [1000, 998, 997, 994, 993, 991]),
            ("Message", ["Welcome", "Reminder", "Last call"], [1000, 970, 940]),
        ],
    )
    def test_one_audience_with_sales_on_several_rows(self, table, header, labels, sizes):
        rows = [
            f"{own},{arm},{n},{sold},{30 * sold}"
            for own, n in zip(labels, sizes, strict=True)
            for arm, sold in [("A", 5), ("B", 7)]
        ]
        path = table(f"{header},arm,recipients,buyers,revenue", *rows)
        assert asks(path, re.escape("customers={'A': 1000, 'B': 1000}"))
        sold = [5 * len(sizes), 7 * len(sizes)]
        found = totals(path, customers={"A": 1000, "B": 1000})
        assert found == [[1000, 1000], sold, [30 * own for own in sold]]
        assert totals(path, count="recipients")[0] == [sum(sizes)] * 2

    @pytest.mark.parametrize("blank", ["", "(not set)"])
    def test_a_filter_on_a_column_of_the_orders_takes_no_buyer_out(self, table, blank):
        rows = ["1,mail,40,web", "2,mail,30,store", "3,control,9,web"]
        path = table(f"{PLAIN},channel", *idle("{id},{arm},0," + blank), *rows)
        assert asks(path, "unpaid='channel=store'", where="channel!=store")
        assert totals(path, unpaid="channel=store") == [[21, 22], [1, 1], [9, 40]]
        both = table(
            f"{PLAIN},channel", *idle("{id},{arm},0,"), "2000,mail,40,web", "2001,mail,30,store"
        )
        assert totals(both, where="channel!=store") == [[20, 20], [0, 1], [0, 40]]
        staff = table(f"{PLAIN},staff", *idle("{id},{arm},0,"), "1,mail,40,", "2,mail,30,yes")
        assert totals(staff, where="staff!=yes") == [[20, 21], [0, 1], [0, 40]]

    @pytest.mark.parametrize(
        ("rows", "question"),
        [
            (
                [
                    "app,A,10,1,5",
                    "web,A,20,2,9",
                    ",A,30,3,14",
                    "app,B,9,1,5",
                    "web,B,21,1,4",
                    ",B,30,2,9",
                ],
                "twice",
            ),
            (["2025-03-01,A,100,1,5", "2025-03-01,B,100,1,5", "2025-03-01,B,100,1,5"], "copies"),
            (["x,A,165,165,900", "x,B,233,233,990"], "only the buyers"),
            (["x,A,100,3,", "x,B,100,3,50"], "Line 2 .* only one of buyers and revenue"),
        ],
    )
    def test_totals_that_do_not_add_up(self, table, rows, question):
        assert asks(table("part,arm,customers,orders,revenue", *rows), question)

    def test_a_total_on_each_item_with_no_orders_id(self, table):
        rows = [f"{at},mail,{at}.5,{sku}" for at in range(1, 7) for sku in ("cup", "mug")]
        assert asks(table(f"{PLAIN},sku", *idle("{id},{arm},0,"), *rows), "may be a total")
        again = [f"{at},mail,9.5,cup" for at in range(1, 7)] * 2
        assert totals(table(f"{PLAIN},sku", *idle("{id},{arm},0,"), *again))[2] == [0, 114]

    def test_the_id_that_every_customer_has(self, table):
        rows = [f"{at},{row}" for at, row in enumerate([*idle() * 2, "1,mail,9"])]
        assert totals(table("id,contact_id,arm,revenue", *rows))[0] == [20, 21]
        rows = [*(f",{row}" for row in idle() * 2), "7,1,mail,9"]
        assert totals(table("user_id,user_pseudo_id,arm,revenue", *rows))[0] == [20, 21]

    def test_an_id_under_an_odd_name(self, table):
        rows = [*idle() * 2, "1,mail,9"]
        assert totals(table("fullVisitorId,arm,revenue", *rows))[0] == [20, 21]
        assert asks(table("crm_id,arm,revenue", *rows), "id='crm_id'.*id=''")
        discounts = [f"{at // 4 * (at % 2)},{'AB'[at % 2]},{at % 3 == 0:d}0" for at in range(400)]
        assert totals(table("discount,arm,revenue", *discounts))[0] == [200, 200]
        stores = [f"{at // 4},{'AB'[at % 2]},{at % 3 == 0:d}0" for at in range(80)]
        assert totals(table("store_id,arm,revenue", *stores))[0] == [40, 40]


class TestWhoIsInWhichArm:
    @pytest.mark.parametrize(
        ("header", "labels", "names"),
        [
            ("is_holdout", ["0", "1"], ("1", "0")),
            ("treated", ["0", "1"], ("0", "1")),
            ("variant", ["0", "0.0", "1", "1.0"], ("0", "1")),
            ("variant", ["control", "test", "(not set)"], ("control", "test")),
            ("variant", ["control", "test", "false"], ("control", "test")),
            ("variant", ["A", "Control (no mail)", "-1"], ("Control (no mail)", "A")),
            ("variant", ["A", "non-control"], ("A", "non-control")),
            ("variant", ["true", "false"], ("false", "true")),
        ],
    )
    def test_labels(self, table, header, labels, names):
        rows = [f"{label},{5 * (at == 0)}" for label in labels for at in range(10)]
        assert read(table(f"{header},revenue", *rows)).actions.names == names

    def test_chosen_arms(self, table):
        rows = [f"{at},call,{at}" for at in range(1, 6)] + ["6,,4", "1000,call,0"]
        path = table(PLAIN, *idle(), "7,mail,9", *rows)
        assert asks(path, "has no arm.*arms=")
        assert totals(path, arms="control,mail") == [[19, 21], [0, 1], [0, 9]]
        assert [revenue for _, revenue in left_out(path, arms=["control", "mail"])] == [0, 15, 4]

    def test_several_tests(self, table):
        rows = [f"{test},{row}" for test in ("banner", "footer") for row in idle()]
        path = table(f"experiment,{PLAIN}", *rows, "banner,1,mail,9", "footer,1,control,5")
        assert asks(path, "several tests.*where='experiment=banner'")
        assert totals(path, where={"experiment": "Banner"})[2] == [0, 9]
        assert read(path, by=["experiment"]).arms.revenue.tolist() == [[0, 9], [5, 0]]
        assert asks(path, '"baner"', "two arms", where="experiment=baner")

    def test_ids_that_only_look_alike_stay_apart(self, table):
        rows = [f"{id},mail,5" for id in ("007", "7", "aB3x", "Ab3X")]
        assert totals(table(PLAIN, *idle(), *rows))[1] == [0, 4]
        uuid = "0f8fad5b-d9cb-469f-a165-70867728950e"
        rows = [f"{id},mail,5" for id in ("7", "7.0", uuid, uuid.upper(), "a@b.org", "A@B.org")]
        assert totals(table(PLAIN, *idle(), *rows))[1] == [0, 3]

    @pytest.mark.parametrize("arms", [["mail"], ["control", "mail"]])
    def test_a_placeholder_id(self, table, arms):
        path = table(PLAIN, *idle(), *[f"guest,{arm},5" for arm in arms] * 12, "1,mail,9")
        assert asks(path, "placeholder.*where='user_id!=guest'")
        assert totals(path, where="user_id!=guest") == [[20, 21], [0, 1], [0, 9]]

    def test_ids_that_restart_in_each_arm(self, table):
        path = table(
            PLAIN, *(f"{at},{arm},{at % 5 == 0:d}0" for arm in "AB" for at in range(40)), "40,B,0"
        )
        assert asks(path, "in another arm too.*id=''")
        assert totals(path, id="") == [[40, 41], [8, 8], [80, 80]]

    @pytest.mark.parametrize("id", ["1234567890{:05}000", "1.23{}E+17"])
    def test_ids_that_a_spreadsheet_rounded(self, table, id):
        rows = [f"{id.format(at // 3)},{'AB'[at % 2]},{at % 7 == 0:d}0" for at in range(90)]
        assert "id=''" in questions(table(PLAIN, *rows))[0]


class TestAFileOfOrders:
    def test_orders_that_match_nobody_are_counted(self, table):
        assigned = table("user_id,arm", *idle("{id},{arm}"))
        rows = ["1,2000,10", "2,2000,5", "3,1000,7", "4,55,100", "5,,20"]
        orders = table("id,customer_id,total", *rows, name="orders.csv")
        assert totals(assigned, orders=orders) == [[20, 20], [1, 1], [7, 15]]
        assert left_out(assigned, orders=orders) == [("2 orders that matched nobody", 120)]

    def test_a_list_of_those_who_converted(self, table):
        orders = table(
            "user_id,date", *(f"{id},2025-03-04" for id in (1000, 2000, 2000, 2001)), name="o.csv"
        )
        assert totals(table("user_id,arm", *idle("{id},{arm}")), orders=orders, price=5)[2] == [
            5,
            10,
        ]

    def test_the_orders_own_id_is_no_customers(self, table):
        assigned = table("id,arm,email", *idle("{id},{arm},u{id}@example.com"))
        orders = table("id,email,total", "1000,u2001@example.com,9", name="orders.csv")
        assert totals(assigned, orders=orders)[2] == [0, 9]

    def test_guests_who_match_by_their_address(self, table):
        assigned = table("user_id,arm,email", *idle("{id},{arm},u{id}@example.com"))
        guests = [f",u{id}@example.com,10" for id in (1001, 2001, 2002)]
        orders = table(
            "user_id,email,total", "2000,u2000@example.com,5", *guests, name="orders.csv"
        )
        assert totals(assigned, orders=orders)[2] == [10, 25]
        assert totals(assigned, orders=orders, id="user_id")[2] == [0, 5]
        shared = table(
            "user_id,arm,email", *idle("{id},{arm},u{id}@example.com"), "7,mail,u1001@example.com"
        )
        assert totals(shared, orders=orders)[2] == [0, 25]

    def test_ids_that_lost_their_zeros_in_one_file(self, table):
        assigned = table(
            "user_id,arm", *idle("{id},{arm}"), *idle("0{id},{arm}".replace("{id}", "5{id}"))
        )
        rows = [f"{id},9" for id in (1000, 2000, 51000, 51001, 52000)]
        assert asks(
            assigned, "begin with 0", orders=table("user_id,total", *rows, name="orders.csv")
        )

    def test_the_currency_may_be_the_customers(self, table):
        assigned = table("user_id,arm,currency", *idle("{id},{arm},EUR"), "1,mail,SEK")
        orders = table("user_id,total", "1,100", "1,200", "1000,9", name="orders.csv")
        assert asks(assigned, "several currencies", orders=orders)
        assert totals(assigned, orders=orders, exchange={"SEK": 0.1})[2] == [9, 30]

    def test_both_tables_in_one_workbook(self, tmp_path):
        book, path = pytest.importorskip("openpyxl").Workbook(), tmp_path / "test.xlsx"
        for row in ["user_id,arm", *idle("{id},{arm}")]:
            book.active.append(row.split(","))
        orders = book.create_sheet("Orders")
        for row in [("user_id", "total"), (2001, 9)]:
            orders.append(row)
        book.save(path)
        assert asks(path, "orders_sheet=", orders=path, sheet="Sheet")
        assert totals(path, orders=path, sheet="Sheet", orders_sheet="Orders")[2] == [0, 9]

    def test_a_filter_on_totals_must_reach_their_orders(self, table):
        visitors = table("device,arm,visitors", "app,A,50", "web,A,60", "app,B,55", "web,B,65")
        orders = table("arm,total", "A,9", "B,7", name="orders.csv")
        assert asks(visitors, "keep their orders", orders=orders, where="device=app")

    def test_nearly_none_match(self, table):
        rows = [f"C-{1000 + at},10" for at in range(30)]
        orders = table("user_id,total", "1000,5", *rows, name="orders.csv")
        assert asks(table("user_id,arm", *idle("{id},{arm}")), "Nearly none.*c-1000", orders=orders)

    def test_a_small_test_in_a_large_shop(self, table):
        assigned = table(
            "user_id,arm,region", *idle("{id},{arm},north"), "1,mail,south", "2,control,south"
        )
        orders = table("user_id,total", *(f"{id},10" for id in range(2, 6000)), name="orders.csv")
        assert asks(assigned, "Nearly none", orders=orders)
        assert totals(assigned, orders=orders, id="user_id")[1] == [21, 20]
        assert totals(assigned, orders=orders, where="region=south")[1] == [1, 0]

    def test_orders_with_their_own_id_and_a_customer_of_an_odd_name(self, table):
        assigned = table("user_id,arm", *idle("{id},{arm}"))
        orders = table("id,who,total", "1000,2001,9", "1001,2002,8", name="orders.csv")
        assert asks(assigned, '"id", "who"', orders=orders)
        assert totals(assigned, orders=orders, id="who")[2] == [0, 17]

    def test_the_public_test_of_visitors_and_orders(self, public_data):
        pd = pytest.importorskip("pandas")
        path = public_data / "orders_only.csv"
        orders = pd.read_csv(path)
        orders = orders[orders.groupby("visitorId").group.transform("nunique") == 1].groupby(
            "group"
        )
        assert totals(public_data / "orders_only_visitors.csv", orders=path) == [
            [18736 - 58, 18916 - 58],
            orders.visitorId.nunique().tolist(),
            orders.revenue.sum().tolist(),
        ]


class TestASplitThatChanged:
    @staticmethod
    def rows(periods):
        """The control earns 2 a customer and then 8, and mail 1 and then 7. Pooled, mail leads."""
        cells = [
            (0, "control", 900, 36),
            (0, "mail", 100, 2),
            (1, "control", 500, 80),
            (1, "mail", 500, 70),
        ]
        return [
            f"{periods[period]},{arm},{50 * (at < buyers)}"
            for period, arm, customers, buyers in cells
            for at in range(customers)
        ]

    @staticmethod
    def means(observed):
        return (observed.arms.revenue / observed.arms.customers)[0].round(9).tolist()

    @pytest.mark.parametrize(
        ("header", "periods"),
        [("week", "12"), ("assigned_at", ["2025-03-01 09:00", "2025-03-08T17:30:00Z"])],
    )
    def test_periods_of_entry_are_kept_apart(self, table, header, periods):
        path = table(f"{header},arm,revenue", *self.rows(periods))
        assert self.means(read(path)) == [5, 4]
        assert totals(path) == [[1400, 600], [116, 72], [5800, 3600]]
        assert self.means(read(path, strata="")) == pytest.approx([5800 / 1400, 6])

    @pytest.mark.parametrize("form", ["0{}.03.2025", "2025030{}", "{} Mar 2025", "174{}000000000"])
    def test_a_date_of_unknown_meaning_is_asked_about(self, table, form):
        path = table("seen,arm,revenue", *self.rows([form.format(day) for day in (1, 8)]))
        assert asks(path, "strata='seen'.*strata=''")
        assert self.means(read(path, strata="seen")) == [5, 4]

    def test_a_change_within_a_week_needs_the_days(self, table):
        rows = self.rows(["1,2025-03-03", "1,2025-03-06"]) + idle("2,2025-03-10,{arm},0", 1000)
        assert self.means(read(table("week,assigned_at,arm,revenue", *rows))) == pytest.approx(
            [2.5, 2]
        )

    @pytest.mark.parametrize("header", ["date", "week"])
    @pytest.mark.parametrize("without_order", ["", "2025-03-01"])
    def test_the_date_of_the_order_is_no_alarm(self, table, header, without_order):
        rows = idle(f"{without_order},{{arm}},0", 900)
        rows += (
            ["2025-03-02,mail,20"] * 100
            + ["2025-03-09,control,20"] * 60
            + ["2025-03-02,control,20"]
        )
        assert self.means(read(table(f"{header},arm,revenue", *rows))) == pytest.approx(
            [1220 / 961, 2]
        )


def test_all_open_questions_are_asked_at_once(table):
    rows = [f"{row},{test},," for test in "xy" for row in idle()]
    rows += ["1,mail,5,x,paid,EUR", "2,mail,5,x,on hold,SEK"]
    path = table(f"{PLAIN},experiment,order_status,currency", *rows)
    assert asks(path, "where=", "exchange=", "unpaid=")


def test_the_read_back(table):
    rows = ["1,mail,1200.5,7", "1,mail,1200.5,7", "2,mail,30,8", "2,control,0,", "3,control,9,9"]
    assert read(table(f"{PLAIN},order_id", *idle("{id},{arm},0,"), *rows)).notes == [
        "Read 45 rows, each a customer, or one of a customer's several rows.",
        'Columns: arm "arm", id "user_id", order id "order_id", revenue "revenue".',
        'Control "control": 21 customers, 1 buyer, revenue 9.00.',
        'Arm "mail": 21 customers, 1 buyer, revenue 1,200.50.',
        "Left out 1 row that only repeated an order's amount, with revenue 1,200.50.",
        "Left out 1 customer in more than one arm, with revenue 30.00.",
    ]
