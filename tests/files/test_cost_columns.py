"""Cost columns, numbers of orders, features and cut numbers, as they are read. None of it needs JAX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.files.reading import questions, read

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("small_tables")


def shop(count=400):
    """Customers, and up to three orders of each buyer."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "user_id": np.arange(1, count + 1),
            "arm": rng.choice(["control", "mail"], count),
            "left": rng.random(count) < 0.1,
            "age": rng.integers(20, 70, count),
        }
    )
    who = np.repeat(people.user_id, rng.choice(4, count, p=[0.6, 0.2, 0.1, 0.1])).to_numpy()
    orders = pd.DataFrame({"user_id": who, "total": rng.integers(20, 99, len(who)) + 0.5})
    return people, orders.assign(discount=rng.choice([0, 2.5, 6], len(who)))


def by_customer(people, orders):
    sums = orders.groupby("user_id")[["total", "discount"]].sum()
    return people.join(sums, on="user_id").fillna(0)


def cost_moments(observed):
    """Each arm's mean of every column, and their covariances with revenue and with one another."""
    (customers, _, revenue), (_, base, slope, left) = (
        np.squeeze(observed.arms),
        (x[0] for x in observed.outlays),
    )
    mean = revenue / customers
    variance = (observed.revenue_squares[0] / customers - mean**2)[:, None]
    shared = (
        customers[:, None, None] * left + variance[..., None] * slope[..., None] * slope[:, None]
    )
    return base + slope * mean[:, None], slope * variance, shared


def assert_costs(observed, table, columns=("discount", "left")):
    for arm, (_, own) in enumerate(table.groupby("arm")):
        values = own[["total", *columns]].to_numpy(float)
        mean, with_revenue, shared = (part[arm] for part in cost_moments(observed))
        covariance = np.cov(values.T, ddof=0)
        assert_allclose(mean, values.mean(axis=0)[1:])
        assert_allclose(with_revenue, covariance[0, 1:])
        assert_allclose(shared, covariance[1:, 1:])


COLUMNS = {"cost_column": {"discount": None, "left": 20}}


def test_every_shape_of_export_gives_the_customers_own_moments(write):
    people, orders = shop()
    table, joined = by_customer(people, orders), people.merge(orders, how="left")
    worded = table.assign(
        left=np.where(table.left, "Yes", "no"), discount=table.discount.replace(0, np.nan)
    )
    blanks = "", "0000-00-00", "1900-01-01"
    dated = [table.assign(left=np.where(table.left, "2026-03-04", blank)) for blank in blanks]
    saved = write(worded.to_csv(index=False, sep=";", decimal=","), "saved.csv")
    for data in (table, table.drop(columns="user_id"), joined, saved, *dated):
        assert_costs(read(data, **COLUMNS), table)
    assert_costs(read(pd.concat([people, people[:50]]), orders=orders, **COLUMNS), table)
    assert any("counts once" in step for step in read(joined, **COLUMNS).reading.steps)

    sizes = people.arm.value_counts().to_dict()
    only_orders = read(orders.merge(people), customers=sizes, cost_column="discount")
    assert_costs(only_orders, table, ["discount"])


def test_an_orders_discount_counts_once_over_its_lines_and_not_at_all_if_it_is_unpaid():
    people, orders = shop()
    orders = orders.assign(order_id=np.arange(len(orders)) + 1000, status="paid")
    orders.loc[::7, "status"] = "refunded"
    table = by_customer(people, orders[orders.status == "paid"])
    halves = [orders.assign(total=orders.total * share) for share in (0.25, 0.75)]
    by_line = [
        own.assign(discount=own.discount * share)
        for own, share in zip(halves, (0.25, 0.75), strict=True)
    ]
    for lines in ([orders], halves, by_line):
        assert_costs(read(people, orders=pd.concat(lines), **COLUMNS), table)


def test_orders_outside_the_test_take_their_costs_with_them():
    people, orders = shop()
    earlier = orders.assign(ordered_at="2026-02-01", total=np.resize([0, 30], len(orders)))
    dated = pd.concat([orders.assign(ordered_at="2026-03-05"), earlier])
    observed = read(people, orders=dated, assigned_at="2026-03-01", covariate="", **COLUMNS)
    assert_costs(observed, by_customer(people, orders))


def test_a_buyers_orders_are_counted():
    people, orders = shop()
    own = orders.merge(people).groupby("arm").user_id
    for data, options in ((people, {"orders": orders}), (people.merge(orders, how="left"), {})):
        assert_allclose(read(data, **options).orders[0], own.size() / own.nunique())
    table = by_customer(people, orders)
    counted = table.assign(
        n_orders=table.user_id.map(orders.user_id.value_counts()).fillna(0).astype(int)
    )
    for data, options in (
        (counted, {}),
        (counted, {"id": ""}),
        (counted, {"cost_column": "discount"}),
    ):
        assert_allclose(read(data, **options).orders[0], own.size() / own.nunique())
    # A count that non-buyers have too is one of earlier orders.
    assert read(table).orders is read(counted.assign(n_orders=counted.n_orders + 1)).orders is None


def test_costs_follow_their_rows_currency_even_beside_a_free_order():
    table = by_customer(*shop())
    table.loc[table.discount.idxmax(), "total"] = 0
    rate = np.where(table.user_id % 2, 0.1, 1)
    mixed = table.assign(
        currency=np.where(rate < 1, "SEK", "EUR"),
        total=table.total / rate,
        discount=table.discount / rate,
    )
    assert_costs(read(mixed, exchange={"SEK": 0.1}, **COLUMNS), table)
    asked = questions(mixed, exchange={"SEK": 0.1}, cost_column={"age": 0.5})
    assert "could be money in several currencies" in asked[0]


@pytest.mark.parametrize(
    ("change", "column", "words"),
    [
        ({}, "left", "Give what that costs"),
        ({"discount": lambda table: -table.discount}, "discount", "only negative"),
        ({"discount": "10%"}, "discount", "no number"),
        ({}, "total", "has a part already"),
        ({}, "discont", 'Did you mean "discount"'),
    ],
)
def test_a_column_that_is_no_plain_cost_is_asked_about(change, column, words):
    table = by_customer(*shop()).assign(**change)
    assert words in " ".join(questions(table, revenue="total", cost_column=column))


def test_totals_take_no_cost_column():
    totals = pd.DataFrame(
        {"arm": ["control", "mail"], "visitors": 900, "buyers": 30, "revenue": 800, "discount": 5}
    )
    assert "do not show how costs vary" in questions(totals, cost_column="discount")[0]


def test_a_number_is_cut_among_customers_and_not_among_rows():
    people, orders = shop()
    people["age"] = np.r_[np.arange(390) + 0.5, [np.nan] * 10]
    observed = read(people.merge(orders, how="left"), by=["age:3"])
    assert observed.labels == {"age": ["0.5 to 129.5", "130.5 to 259.5", "260.5 to 389.5", ""]}
    assert observed.real.customers.sum(axis=1).tolist() == [130, 130, 130, 10]


def test_equal_values_stay_together_and_labels_are_not_cut():
    table = by_customer(*shop()).assign(age=np.r_[np.zeros(300), np.arange(100) + 1], town="x")
    assert read(table, by=["age:4"]).labels == {"age": ["0", "1 to 100"]}
    assert "holds labels" in questions(table, by=["town:4"])[0]
    assert "2 to 100 groups" in questions(table, by=["age:1"])[0]


def test_dates_of_birth_are_cut_before_1970_too():
    table = by_customer(*shop()).assign(
        born=np.repeat(["1955-06-01", "1969-12-31", "1984-02-29", "1999-01-01"], 100)
    )
    assert read(table, by=["born:2"]).labels == {
        "born": ["1955-06-01 to 1969-12-31", "1984-02-29 to 1999-01-01"]
    }
