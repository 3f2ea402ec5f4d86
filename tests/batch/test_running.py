"""Small seeded cases of the calibration of running tests."""

import numpy as np
import pytest

from benchmarks.calibration import running
from benchmarks.calibration.defaults import coverage

TRIALS = 40


@pytest.mark.parametrize("delays", running.DELAYS.values(), ids=running.DELAYS)
def test_sales_that_only_come_sooner_are_no_gain(delays):
    world = running.World(delays)
    ledgers = list(running.ledgers(world, 7, TRIALS))
    assert running.falsely_sure(np.array([running.plain_totals(own).T for own in ledgers])) > 0.6
    for totals in (
        np.array(list(map(running.totals_at, ledgers))),
        running.judged(world, 14, TRIALS),
    ):
        assert running.falsely_sure(totals) <= 0.08
        assert coverage(totals, 0) >= 0.85


def test_a_real_gain_shows_after_two_weeks():
    world = running.World(lift=1.3)
    totals, finished = (running.judged(world, day, TRIALS) for day in (14, 30))
    assert np.mean(running.chance_above(totals, 0) > 0.5) >= 0.9
    assert running.gain_sd(totals) <= 3 * running.gain_sd(finished)


def test_intervals_hold_where_the_model_does_not():
    world = running.BROKEN["all three, with entry over 5 days"]
    assert coverage(running.judged(world, 14, TRIALS), 0) >= 0.85
    assert running.changed_split(TRIALS) >= 0.85


def test_the_checks_on_timing_tell_sooner_from_more():
    more = running.World((running.STEADY, running.STEADY), lift=1.3, repeats=True, shape=2)
    rates = [
        running.alarms(running.ledgers(own, 14, TRIALS, 14), 14) for own in (more, running.World())
    ]
    assert rates[0] <= 0.05
    assert rates[1] >= 0.95


def test_real_orders_with_earlier_spend(public_data):
    orders = running.cdnow(public_data / "cdnow_orders.csv")
    case = {"window": 28, "entry_days": 35, "today": 35, "share": 0.5, "with_history": True}
    covered, variance, _ = running.a_a_splits(orders, 100, **case)
    assert 0.83 <= covered <= 0.97
    assert variance < 0.55
