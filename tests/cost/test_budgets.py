"""Budgets and intervals against a known truth. The calibration benchmark has many more trials."""

import numpy as np
import pytest

from benchmarks.calibration import costs
from jaxregret.model.columns import UNSEEN

PREMIUM_CALLS = costs.PAIRS["calls by premium customers"]


def budget(study, new, audience, limit=None):
    return study.budget(study.total(list(new.features.values()), audience), limit)


def test_the_default_follows_a_curve_and_a_straight_line_is_widened_where_it_fails():
    overall, heaviest, total = costs.curved(seed=0, rows=5000, auto=True)
    assert 0.90 <= overall <= 0.97
    assert heaviest >= 0.88
    assert abs(total) <= 0.02
    assert costs.curved(seed=0, rows=5000, auto=False)[1] >= 0.88


def test_a_budget_has_the_true_spread_where_most_costs_are_zero():
    for study, new in costs.trials(costs.tickets, 3):
        # The new tickets' own sd of 2.5, and the error of a mean of about 300 in the history.
        count = new.features["tickets"].sum()
        true_sd = 2.5 * np.sqrt(count + count**2 / 300)
        assert budget(study, new, np.ones(4000, bool)).sd == pytest.approx(true_sd, rel=0.2)
        assert costs.rows_covered(study, *new[:2])[1][new.group].mean() >= 0.88
        assert study.form().noise_differs_by == ("tickets",)


def test_skewed_costs_overshoot_a_budget_no_more_often_than_it_says():
    study, new = next(costs.trials(costs.ZERO_HEAVY["0.15 tickets, not recorded"], 1))
    audience, rng = np.arange(4000) < 10, np.random.default_rng(1)
    upper = budget(study, new, audience).interval[1]
    draws = rng.gamma(4 * rng.poisson(new.expected[audience].sum() / 5, 100_000), 1.25)
    assert np.mean(draws > upper) == pytest.approx(0.03, abs=0.015)
    assert budget(study, new, audience, upper).prob_exceeding == pytest.approx(0.03, abs=1e-3)


def test_a_pair_is_found_and_its_group_and_the_others_get_their_own_totals():
    taken, covered, error, others_covered, others_error = costs.paired(PREMIUM_CALLS, 10)
    assert taken == 1
    assert max(error, others_error) < 0.05
    assert (covered + others_covered) / 2 >= 0.85


def test_no_pair_is_invented():
    assert not any(study.form().pairs for study, _ in costs.trials(costs.PAIRS["no pair"], 10))


def test_a_pair_far_from_zero_keeps_its_slope_and_an_unseen_category_spans_it():
    history = PREMIUM_CALLS(np.random.default_rng(0), 2000)
    features = history.features | {"calls": history.features["calls"] + 2020}
    study = costs.fitted(features, history.cost)
    assert study.coefficients()["plan=1 * (calls - 2022)"].mean == pytest.approx(2, rel=0.05)

    row = {name: values[:1] for name, values in features.items()}
    row |= {"plan": np.array([UNSEEN]), "calls": np.array([2040])}
    sd = study.forecasts(list(row.values()), np.ones(1, bool))[1, 0]
    # 20 calls cost 40 on the plan that 30% have, beside noise of 25% of the mean of 13.4.
    assert sd == pytest.approx(np.hypot(40 * np.sqrt(0.3 * 0.7), 0.25 * 13.4), rel=0.1)


def test_a_budget_is_widened_for_the_audience_that_the_model_gets_wrong():
    study, new = next(costs.trials(PREMIUM_CALLS, 1, auto=False))
    found = budget(study, new, new.group)
    assert found.mean < 0.9 * new.expected[new.group].sum() < found.interval[1]
    assert costs.budget_outcome(study, new, new.group)[0]
    assert found.widened_by > 2
    assert budget(study, new, np.ones(4000, bool)).widened_by < 1.2
