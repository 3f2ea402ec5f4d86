"""Revenue over a window that not everyone has finished."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

pd = pytest.importorskip("pandas")
pytest.importorskip("duckdb")

from jaxregret.files.exports.stopping import last_full_date  # noqa: E402
from tests.files.reading import questions, read, totals  # noqa: E402
from tests.files.running import (  # noqa: E402
    START,
    by_day,
    estimates,
    moments,
    shop,
    summed_over_days,
)

pytestmark = pytest.mark.usefixtures("small_tables")

ARMS = "control", "mail"


def of_arms(people, paid):
    return np.transpose([summed_over_days(paid[people.arm == arm]) for arm in ARMS])


def assert_same(found, truth):
    """The variance may be a little above the customers' own, where sales missed the thin days."""
    assert_allclose(found[0], truth[0], rtol=1e-8)
    assert np.all((truth[1] * (1 - 1e-8) <= found[1]) & (found[1] <= 1.25 * truth[1]))


def test_customers_count_for_the_days_that_they_have():
    people, orders = shop()
    paid = by_day(people, orders, 14)
    observed = read(people, orders=orders, window=14)
    assert_same(moments(observed)[:, 0], of_arms(people, paid))
    so_far = [np.nansum(paid[people.arm == arm]) for arm in ARMS]
    assert observed.real.revenue.tolist() == [so_far]
    whole = of_arms(people, paid)[0] * observed.real.customers[0]
    assert_allclose(observed.course.share_observed, so_far / whole)
    late = orders.total.sum() - sum(so_far)
    assert [revenue for what, revenue in observed.reading.left_out if "the window" in what] == [
        late
    ]


def test_every_form_of_the_table_gives_the_same():
    people, orders = shop(1)
    truth, joined = estimates(people, orders=orders, window=12), people.merge(orders, how="left")
    assert_allclose(estimates(joined.sample(frac=1, random_state=0), window=12), truth)
    lines = pd.concat([orders.assign(total=orders.total - 3), orders.assign(total=3)])
    assert_allclose(estimates(people, orders=lines, window=12), truth)
    first = joined.drop_duplicates("user_id")
    last_day = {"window": 12, "as_of": "2026-03-17"}
    assert_allclose(
        estimates(first.drop(columns="user_id"), **last_day), estimates(first, **last_day)
    )


def test_only_buyers_rows_are_enough_with_one_date_and_the_arms_sizes():
    people, orders = shop(13, entry_days=1)
    truth, sizes = estimates(people, orders=orders, window=30), people.arm.value_counts()
    buyers = people[["user_id", "arm"]].merge(orders)
    options = {"window": 30, "assigned_at": "2026-03-02"}
    assert_allclose(estimates(buyers, customers=sizes, **options), truth)
    assert_allclose(estimates(sizes.reset_index(name="visitors"), orders=buyers, **options), truth)


@pytest.mark.parametrize("window", [None, 7])
def test_finished_windows_give_exactly_the_plain_totals(window):
    people, orders = shop(3, entry_days=1 if window is None else 10)
    plain = people[["arm"]].assign(revenue=by_day(people, orders, window or 16).sum(axis=1))
    found, truth = read(people, orders=orders, window=window), read(plain)
    assert np.array_equal(found.arms, truth.arms)
    assert np.array_equal(found.revenue_squares, truth.revenue_squares)
    assert found.course.window.days == (window or 16)
    assert found.course.share_observed.tolist() == [1, 1]


def test_the_default_window_is_the_longest_that_a_quarter_has_finished_and_forecasts_nothing():
    people, orders = shop(4)
    observed = read(people, orders=orders)
    assert observed.course.window.days == 14  # Three of the ten days' entrants have had that long.
    assert_same(moments(observed)[:, 0], of_arms(people, by_day(people, orders, 14)))
    assert "The window is 14 days" in " ".join(observed.notes)
    # Once the sales are over, later days change nothing.
    assert totals(people, orders=orders, as_of="2026-06-01") == totals(
        people, orders=orders, assigned_at=""
    )


def test_days_are_24_hours_and_a_begun_one_does_not_count_in_the_estimate():
    people = pd.DataFrame(
        {"user_id": range(1, 41), "arm": ARMS * 20, "assigned_at": "2026-03-02 09:00"}
    )
    hours = ["02 09:30", "04 08:59", "04 09:01", "05 08:00", "05 23:00"]
    orders = pd.DataFrame(
        {"ordered_at": [f"2026-03-{hour}" for hour in hours], "total": [1, 2, 4, 8, 16]}
    )
    orders = pd.concat([orders.assign(user_id=1), orders.assign(user_id=2)])
    found = [totals(people, orders=orders, window=days)[2][0] for days in (2, 3, 4, None)]
    assert found == [3, 15, 31, 31]
    assert_allclose(
        read(people, orders=orders, window=4).course.path.mean[0, :3], np.array([1, 3, 15]) / 20
    )


def test_a_few_early_testers_do_not_speak_for_the_days_that_only_they_have_had():
    people, orders = shop(5, entry_days=1)
    truth = estimates(people, orders=orders, window=30)
    testers = people.head(8).assign(
        user_id=range(5000, 5008), assigned_at=START - pd.Timedelta(days=30)
    )
    assert_allclose(
        estimates(pd.concat([people, testers]), orders=orders, window=30), truth, rtol=0.05
    )


def test_a_cap_limits_the_spend_so_far_and_a_conversion_counts_on_its_first_day():
    people, orders = shop(6)
    paid = by_day(people, orders, 14)
    capped = np.diff(np.minimum(np.cumsum(paid, axis=1), 70), prepend=0)
    assert_same(estimates(people, orders=orders, window=14, cap=70), of_arms(people, capped))
    first = 5.0 * np.diff(np.minimum(np.cumsum(paid, axis=1), 1), prepend=0)
    flags = orders.drop(columns="total").assign(converted=1)
    assert_same(estimates(people, orders=flags, window=14, price=5), of_arms(people, first))


def test_refunds_lower_the_days_as_they_lower_the_totals():
    people, orders = shop(7, entry_days=1)
    undone, partly = orders.iloc[::7], orders.iloc[3::7]
    rows = pd.concat(
        [
            orders.assign(status=np.where(orders.index.isin(undone.index), "refunded", "paid")),
            undone.assign(total=-undone.total, status="paid"),
            partly.assign(total=-5, status="paid"),
        ]
    )
    observed = read(people, orders=rows, window=30)
    assert_allclose(
        observed.course.path.mean[:, 15], observed.real.revenue[0] / observed.real.customers[0]
    )


def test_strata_weigh_each_day_alike_in_every_arm():
    people, orders = shop(8)
    people["week"] = (people.assigned_at - START).dt.days // 5
    people = people[(people.week == 1) | (people.arm == "control") | (people.user_id % 4 == 0)]
    paid = by_day(people, orders, 14)
    lived, weeks = ~np.isnan(paid), [people.week == week for week in (0, 1)]
    truth = [
        sum(
            lived[week, day].sum()
            / lived[:, day].sum()
            * np.nanmean(paid[week & (people.arm == arm), day])
            for day in range(14)
            for week in weeks
            if lived[week, day].any()
        )
        for arm in ARMS
    ]
    assert_allclose(estimates(people, orders=orders, window=14, strata="week")[0], truth)


def test_each_segment_is_estimated_as_if_it_stood_alone():
    people, orders = shop(9, earlier=60)
    found = moments(read(people, by=("region",), orders=orders, window=14))
    for at, region in enumerate(["north", "south"]):
        alone = estimates(people, orders=orders, window=14, where={"region": region})
        assert_allclose(found[:, at], alone, rtol=0.02)  # Extremes are cut by the whole table.


def test_a_late_segment_is_forecast_only_if_a_window_is_given():
    people, orders = shop(10)
    people["wave"] = np.where(people.assigned_at < START + pd.Timedelta(days=5), "early", "late")
    options = {"by": ("wave",), "orders": orders, "strata": ""}
    assert [own.days_covered for own in read(people, **options).courses] == [14, 11]
    assert [own.is_forecast for own in read(people, window=14, **options).courses] == [False, True]


def test_days_that_an_export_lacks_are_not_taken_for_days_without_sales():
    people, orders = shop(11)
    truth = estimates(people, orders=orders, window=30)
    for when in ("2026-03-18", "2026-03-19", "2062-03-05"):
        stray = pd.concat([orders, orders.head(1).assign(ordered_at=pd.Timestamp(when))])
        observed = read(people, orders=stray, window=30)
        assert_allclose(moments(observed)[:, 0], truth, rtol=0.02)
        assert "all but stop after 2026-03-17" in " ".join(observed.notes)
    assert_allclose(estimates(people, orders=orders, window=30, as_of="2026-03-18"), truth)
    finished = read(people, orders=orders, window=30, as_of="2027-03-18")
    assert finished.course.days_left == 0
    assert "give that day as as_of=" in " ".join(finished.notes)


def test_orders_that_stop_while_customers_still_enter():
    people, orders = shop(18, entry_days=16)
    stale = orders[orders.ordered_at <= "2026-03-10"]
    [question] = questions(people, orders=stale)
    assert "as_of='2026-03-10'" in question
    assert totals(people, orders=stale, as_of="2026-03-10") == totals(
        people, orders=orders, as_of="2026-03-10"
    )


@pytest.mark.parametrize("entry_days", [1, 16])
def test_orders_that_begin_after_the_test_did(entry_days):
    people, orders = shop(19, entry_days=entry_days)
    late = orders[orders.ordered_at >= "2026-03-10"]
    for window in (None, 14):
        assert "The orders begin on 2026-03-10" in questions(people, orders=late, window=window)[0]
    named = {"assigned_at": "assigned_at", "ordered_at": "ordered_at", "window": 16}
    assert sum(totals(people, orders=late, **named)[2]) == late.total.sum()


def test_a_trial_that_delays_every_first_order_is_no_gap():
    people, orders = shop(20, entry_days=30, days=40)
    after_trial = people.merge(orders).query("(ordered_at - assigned_at).dt.days >= 7")[
        orders.columns
    ]
    assert sum(totals(people, orders=after_trial, window=40)[2]) == after_trial.total.sum()


@pytest.mark.parametrize(
    ("counts", "last_full"),
    [
        ([80, 75, 82, 20, 0], 2),
        ([4000, 900, 210, 45, 11, 2], 5),
        ([50, 50, 400, 55, 45], 4),
        ([100, 140, 131, 100, 69, 60], 5),
        ([4, 5, 3, 0, 0], 4),
    ],
    ids=["cut off", "dying away", "one busy day", "weekdays", "too few to tell"],
)
def test_where_orders_stop(counts, last_full):
    orders = {date: count for date, count in enumerate(counts) if count}
    assert last_full_date(orders, 0, len(counts) - 1) == last_full


def test_a_segment_without_a_whole_day_has_no_answer_and_each_test_has_its_own_days():
    people, orders = shop(14, entry_days=16)
    people["assigned_at"] += pd.Timedelta(hours=9)
    orders["ordered_at"] += pd.Timedelta(hours=12)
    people["wave"] = np.where(people.assigned_at.dt.day == 17, "today", "before")
    [(segment, reason)] = read(people, by=("wave",), orders=orders, window=30).faults
    assert (segment, reason[:15]) == (1, "It is too early")
    people["experiment"] = np.where(people.assigned_at.dt.day < 5, "old", "young")
    tests = people.merge(orders, how="left")
    alone = read(tests, where={"experiment": "old"}).course.window.days
    assert read(tests, by=("experiment",)).courses[0].days_covered == alone == 15


def test_a_default_window_that_would_miss_most_orders_is_asked_about():
    people, orders = shop(15)
    late = people.merge(orders).query("(ordered_at - assigned_at).dt.days >= 14")
    assert "Most orders come more than 14 days" in questions(people, orders=late[orders.columns])[0]


def test_no_more_than_everyone_converts():
    people, orders = shop(16, entry_days=1, days=5)
    keen = pd.concat([orders.assign(user_id=(orders.user_id + at) % 1200 + 1) for at in range(3)])
    flags = keen.drop(columns="total").assign(converted=1)
    assert np.all(estimates(people, orders=flags, window=90)[0] < 1)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_frames_times_in_any_unit(unit, zone):
    people, orders = shop(17, count=300)
    times = people.assigned_at.dt.as_unit(unit).dt.tz_localize(zone)
    assert totals(people.assign(assigned_at=times), orders=orders) == totals(people, orders=orders)


def test_a_missing_date_allows_no_window():
    people, orders = shop(12)
    undated = orders.assign(ordered_at=orders.ordered_at.mask(orders.index == orders.index[0]))
    assert '"ordered_at" is missing' in questions(people, orders=undated, window=14)[0]
    assert read(people, orders=undated).course is None
    people.loc[~people.user_id.isin(orders.user_id), "assigned_at"] = None
    people.loc[people.user_id % 9 > 0, "assigned_at"] = START
    assert '"assigned_at" is missing' in questions(people, orders=orders, window=14)[0]
    assert "revenue so far, with no window" in " ".join(read(people, orders=orders).notes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": 0}, "a whole number of days"),
        ({"window": 2.5}, "a whole number of days"),
        ({"window": 4000}, "from 1 to 3,660"),
        ({"window": 7, "assigned_at": ""}, "starts at each customer's assignment"),
        ({"window": 7, "ordered_at": ""}, "needs the orders' dates"),
        ({"window": 7, "assigned_at": "2026-03-17 09:00"}, "too early"),
    ],
)
def test_windows_that_make_no_sense(options, words):
    people, orders = shop()
    timed = orders.assign(ordered_at=orders.ordered_at + pd.Timedelta(hours=12))
    assert words in questions(people, orders=timed, **options)[0]
