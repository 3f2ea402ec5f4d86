"""Which orders are results of the test, by their dates."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from tests.files.reading import questions, read, totals

pd = pytest.importorskip("pandas")
pytest.importorskip("duckdb")
pytestmark = pytest.mark.usefixtures("small_tables")

START = datetime(2025, 3, 10)
FORMS = {
    "iso": "{:%Y-%m-%d %H:%M:%S}".format,
    "utc": "{:%Y-%m-%dT%H:%M:%SZ}".format,
    "offset": lambda at: (
        at.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=-8))).isoformat()
    ),
    "american": "{:%m/%d/%Y %I:%M:%S %p}".format,
    "german": "{:%d.%m.%Y %H:%M:%S}".format,
    "seconds": lambda at: int(at.replace(tzinfo=UTC).timestamp()),
    "milliseconds": lambda at: 1000 * int(at.replace(tzinfo=UTC).timestamp()),
}


def shop(seed=0):
    """Simulated customers who enter over two weeks, and orders from a month before to a month after.

    A last order comes so late that everyone has finished the window, which so leaves out nothing.
    """
    rng = np.random.default_rng(seed)

    def moments(low, high, count):
        return [
            START + timedelta(days=int(day), seconds=int(rng.integers(1, 86400)))
            for day in rng.integers(low, high, count)
        ]

    people = pd.DataFrame({"user_id": range(1, 301), "arm": ["control", "mail"] * 150})
    orders = pd.DataFrame({"user_id": rng.integers(1, 331, 200), "total": rng.integers(5, 99, 200)})
    people["assigned_at"], orders["ordered_at"] = moments(0, 14, 300), moments(-30, 44, 200)
    orders.loc[200] = 1, 0, START + timedelta(days=99)
    return people, orders


def expected(people, orders, end=datetime.max):
    people = people[people.assigned_at < end]
    joined = people.merge(orders[orders.total > 0])
    joined = joined[(joined.assigned_at <= joined.ordered_at) & (joined.ordered_at < end)]
    by_arm = joined.groupby("arm")
    return [
        people.groupby("arm").size().tolist(),
        by_arm.user_id.nunique().tolist(),
        by_arm.total.sum().tolist(),
    ]


def left_out(data, **options):
    return dict(read(data, **options).reading.left_out)


@pytest.fixture
def saved(write):
    def save(frame, name, form=FORMS["iso"]):
        times = {
            column: frame[column].map(form, na_action="ignore")
            for column in frame.select_dtypes("datetime")
        }
        return write(frame.assign(**times).to_csv(index=False), name)

    return save


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_only_orders_between_assignment_and_the_end_count(saved, form):
    people, orders = shop()
    files = {"data": saved(people, "people.csv", form), "orders": saved(orders, "orders.csv", form)}
    assert totals(**files) == expected(people, orders)
    assert totals(**files, as_of="2025-03-20", window=11) == expected(
        people, orders, datetime(2025, 3, 21)
    )


def test_one_table_frames_and_other_names_give_the_same(saved):
    people, orders = shop(1)
    truth, joined = expected(people, orders), people.merge(orders, how="left")
    assert (
        totals(saved(joined, "joined.csv"))
        == totals(joined)
        == totals(people, orders=orders)
        == truth
    )
    renamed = joined.rename(columns={"assigned_at": "t0", "ordered_at": "t1"})
    assert totals(renamed, assigned_at="t0", ordered_at="t1") == truth
    assert (
        totals(joined, assigned_at="")
        == totals(renamed)
        == expected(people.assign(assigned_at=datetime(2020, 1, 1)), orders)
    )
    first = joined.drop_duplicates("user_id")
    assert totals(first.drop(columns="user_id")) == totals(first) != totals(first, assigned_at="")


def test_dates_are_found_below_thousands_of_rows_without_any():
    people, orders = shop(11)
    idle = pd.concat([people] * 20).assign(user_id=range(1000, 7000))
    table = pd.concat([idle, people.merge(orders, how="left")])
    assert totals(table) == expected(pd.concat([idle, people]), orders)


def test_the_read_back_counts_each_kind_and_adds_up():
    people, orders = shop(2)
    end, joined = datetime(2025, 3, 21), people.merge(orders[orders.total > 0])
    later, own = joined[joined.assigned_at >= end], joined[joined.assigned_at < end]
    early, late = own[own.ordered_at < own.assigned_at], own[own.ordered_at >= end]
    strays = orders[orders.user_id > 300]
    assert left_out(people, orders=orders, as_of=date(2025, 3, 20), window=11) == {
        f"{len(early)} orders from before the customer's assignment": early.total.sum(),
        f"{len(late)} orders from after 2025-03-20": late.total.sum(),
        f"{(people.assigned_at >= end).sum()} customers assigned after 2025-03-20": later.total.sum(),
        f"{len(strays)} orders that matched nobody": strays.total.sum(),
    }


def test_one_date_for_everybody_also_beside_totals_and_stated_sizes():
    people, orders = shop(3)
    truth = expected(people.assign(assigned_at=START), orders)
    people = people.drop(columns="assigned_at")
    assert totals(people, orders=orders, assigned_at=START) == truth
    assert "Nothing says when customers were assigned" in " ".join(
        read(people, orders=orders).notes
    )
    sizes = pd.DataFrame({"arm": ["control", "mail"], "visitors": 150})
    assert totals(sizes, orders=people.merge(orders), assigned_at="2025-03-10") == truth
    stated = {"control": 150, "mail": 150}
    assert totals(people.merge(orders), customers=stated, assigned_at="2025-03-10") == truth


@pytest.mark.parametrize(
    "form",
    [
        "{:%Y-%m-%d}".format,
        "{:%Y%m%d}".format,
        "{:%d %b %Y}".format,
        "{:%d-%b-%y}".format,
        lambda at: (at - datetime(1899, 12, 30)).days,
    ],
)
def test_an_order_without_a_time_counts_on_the_day_of_assignment(saved, form):
    people, orders = shop(4)
    orders.loc[:19, ["user_id", "ordered_at"]] = people.loc[
        :19, ["user_id", "assigned_at"]
    ].to_numpy()
    truth = expected(people.assign(assigned_at=people.assigned_at.dt.normalize()), orders)
    assert totals(people, orders=saved(orders, "orders.csv", form)) == truth


def test_an_earlier_order_goes_with_all_its_lines_and_its_later_refund(write):
    rows = [f"{100 + at},{arm},2025-03-10,,,0" for at, arm in enumerate(["control", "mail"] * 20)]
    rows += [
        "1,control,2025-03-10,A,2025-03-01,50",
        "1,control,2025-03-10,A,2025-03-12,-20",
        "1,control,2025-03-15,B,2025-03-11,7",  # The first assignment counts.
        "2,mail,2025-03-10,C,2025-03-11,30",
        "2,mail,2025-03-10,C,,4",
        "3,mail,2025-03-10,D,,9",
    ]
    table = write("\n".join(["user_id,arm,sent_at,order_id,order_date,amount", *rows]), "t.csv")
    assert totals(table) == [[21, 22], [1, 2], [7, 43]]
    assert "Counted 1 order without a date." in read(table).notes


def sold(write, header, *rows):
    """Orders for the mail's customers 6 to 10, beside one of 30 for the control."""
    first = ",".join(cell if at else "1" for at, cell in enumerate(rows[0].split(",")[:-1]))
    return write("\n".join([f"user_id,{header},total", f"{first},30", *rows]), "orders.csv")


def assigned(cell, name="assigned_at"):
    return pd.DataFrame(
        {"user_id": range(1, 11), "arm": ["control"] * 5 + ["mail"] * 5, name: cell}
    )


@pytest.mark.parametrize(
    ("start", "header", "rows"),
    [
        # The day is the shop's own, and the time is exact.
        (
            "2026-03-02 02:50:00 UTC",
            "event_date,event_timestamp",
            ["6,20260301,1772420400000000,45"],
        ),
        (
            "2026-03-02",
            "created_at",
            ["6,2026-03-02 10:30:00 +1100,45", "7,2026-03-01 18:00:00 -0800,80"],
        ),
        (
            "2026-03-02 15:00 -0500",
            "date",
            ["6,2026-03-03 10:30 -0500,45", "7,2026-03-01 19:00 -0500,80"],
        ),
        (
            "2026-03-02",
            "synced,processed_at",
            ["6,2026-04-05,2026-03-06,45", "7,2026-04-05,2026-02-11,80"],
        ),
        ("2026-03-02", "ordered_at", ["6,20260306101500,45", "7,20260211101500,80"]),
        ("2026-03-02", "ordered_at", ["6,2026-03-06 10:00:00,40", "7,0000-00-00 00:00:00,5"]),
        ("2026-03-02", "exported,time", ["6,04/01/2026,1200,45"]),
        ("", "exposed_at,ordered_at", ["6,2026-03-02,2026-03-06,45", "7,2026-03-02,2026-02-06,80"]),
        # Refunds of earlier orders, with no id in common.
        (
            "2026-03-02",
            "ordered_at",
            ["6,2026-03-06 15:00,45", "6,2026-02-25 10:00,80", "6,2026-03-06 09:00,-30"],
        ),
        ("2026-03-02", "ordered_at", ["6,2026-03-06,45", "7,2026-02-25,80", "7,2026-03-04,-30"]),
        (
            "2026-03-02",
            "ordered_at",
            ["6,2026-03-03,50", "6,2026-02-25,20", "6,2026-03-04,-20", "6,2026-03-05,-5"],
        ),
    ],
)
def test_dates_as_shops_export_them(write, start, header, rows):
    assert totals(assigned(start), orders=sold(write, header, *rows))[2] == [30, 45]


def test_in_one_table_a_date_that_only_buyers_have_is_the_orders_and_not_the_assignment():
    people, orders = shop(10)
    joined = people.merge(orders, how="left")
    assert totals(joined.rename(columns={"ordered_at": "created_at"})) == expected(people, orders)
    shipped = joined.drop(columns="assigned_at").assign(
        sent_date=joined.ordered_at + timedelta(days=1)
    )
    assert totals(shipped) == totals(joined, assigned_at="")
    first_purchase = joined.fillna({"ordered_at": datetime(2024, 1, 1)})
    assert 'If "ordered_at" says when each order was made' in questions(first_purchase)[0]


def test_an_earlier_order_that_was_refunded_is_read_back_once(write):
    orders = sold(write, "ordered_at,status", "6,2026-03-06,paid,45", "7,2026-02-25,refunded,80")
    assert left_out(assigned("2026-03-02"), orders=orders) == {
        "1 order from before the customer's assignment": 80
    }


def test_each_test_and_segment_has_its_own_assignments():
    (people, orders), shift = shop(5), timedelta(days=9)
    tests = [people, people.assign(assigned_at=people.assigned_at + shift)]
    table = pd.concat(
        own.merge(orders, how="left").assign(experiment=name)
        for name, own in zip("ab", tests, strict=True)
    )
    found = np.moveaxis(np.array(read(table, by=("experiment",)).real), 1, 0)
    assert found.tolist() == [expected(own, orders) for own in tests]


def test_a_date_of_unknown_meaning_is_asked_about_only_where_it_matters():
    people, orders = shop(6)
    vague = people.rename(columns={"assigned_at": "date"})
    [question] = questions(vague, orders=orders)
    assert 'If "date" says when each customer was assigned' in question
    assert totals(vague, orders=orders, assigned_at="date") == expected(people, orders)
    later = orders[orders.ordered_at > people.assigned_at.max()]
    assert totals(vague, orders=later) == expected(people, later)


@pytest.mark.parametrize("blank", [None, datetime(1970, 1, 1), datetime(1900, 1, 1)])
def test_a_holdout_without_a_date_does_not_keep_its_earlier_orders(blank):
    people, orders = shop(7)
    people["assigned_at"] = people.assigned_at.where(people.arm == "mail", blank)
    assert any('have no "assigned_at"' in question for question in questions(people, orders=orders))
    truth = expected(people.assign(assigned_at=START), orders)
    assert totals(people, orders=orders, assigned_at="2025-03-10", strata="") == truth


def test_an_order_from_before_anyones_assignment_is_early_and_a_month_is_no_date(write):
    people = assigned([None] + ["2026-03-02"] * 9)
    orders = write(
        "user_id,ordered_at,total\n1,2026-02-01,80\n2,2026-03-05,30\n6,2026-03-06,45", "o.csv"
    )
    assert totals(people, orders=orders)[2] == [30, 45]
    months = sold(write, "order_date", "6,2026-03,45")
    assert "cannot be read as a date" in questions(people, orders=months)[0]


def test_arms_that_start_at_different_hours_and_clocks_that_differ_are_asked_about():
    people, orders = shop(8)
    hours = pd.to_timedelta(np.where(people.arm == "mail", 18, 1), "h")
    [question] = questions(people.assign(assigned_at=START + hours), orders=orders)
    assert 'The arms differ in their "assigned_at"' in question

    soon = people.merge(orders).assign(
        ordered_at=lambda own: own.assigned_at + pd.to_timedelta(own.total - 30, "m")
    )
    soon = pd.concat([soon[orders.columns], orders])  # A history must not hide them.
    [question] = questions(people, orders=soon)
    assert "different time zones" in question
    assert totals(
        people, orders=soon, assigned_at="assigned_at", ordered_at="ordered_at"
    ) == expected(people, soon)


def test_a_format_that_one_column_leaves_open_is_that_of_the_other_in_its_table(saved):
    people, orders = shop(9)
    people, form = people.assign(assigned_at=START), "{:%d/%m/%Y}".format
    assert totals(saved(people.merge(orders, how="left"), "one.csv", form)) == expected(
        people, orders
    )
    [question] = questions(
        saved(people, "people.csv", form), orders=saved(orders, "orders.csv", form)
    )
    assert "could begin with the day or the month" in question


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"as_of": "14/03/2025"}, "must be a date such as"),
        ({"as_of": "2025-03-20 12:00"}, "must be a date such as"),
        ({"as_of": "2024-01-01"}, "No order lies between"),
        ({"assigned_at": "2025-13-01"}, "takes a column, or a date"),
        ({"assigned_at": "ordered_at", "ordered_at": "ordered_at"}, "must name different columns"),
        ({"ordered_at": "total"}, 'has a "total" that cannot be read as a date'),
        ({"ordered_at": "", "as_of": "2025-03-20"}, "needs the orders' dates"),
        ({"ordered_at": "ordered_at", "assigned_at": ""}, "needs assigned_at= or as_of="),
    ],
)
def test_options_that_make_no_sense(options, words):
    people, orders = shop()
    assert words in questions(people.merge(orders, how="left"), **options)[0]
