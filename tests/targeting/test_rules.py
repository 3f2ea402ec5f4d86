"""Rules where the truth is known. `benchmarks/calibration/targeting.py` has the long form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from jaxregret.model.budget import allocate
from jaxregret.model.customers import Feature

pytest.importorskip("sklearn")

from benchmarks.calibration.targeting import ALIKE, World, planted, shares
from jaxregret.targeting.bins import bins_of


def test_a_planted_rule_is_found_and_its_value_covered():
    found = shares(World(planted(0.08), customers=10_000), trials=8)
    assert found["of_best"] > 0.85
    assert min(found["value"], found["over_best"], found["rules"]) >= 0.75


def test_customers_who_gain_alike_get_one_rule_though_they_buy_differently():
    found = shares(ALIKE["Everyone breaks even"]._replace(customers=5000), trials=30)
    assert min(found["one_rule"], found["value"]) >= 0.9


@pytest.mark.parametrize("seed", range(25))
def test_a_budget_equals_scipys_optimum_and_its_dual(seed):
    rng = np.random.default_rng(seed)
    groups, actions = rng.integers(1, 9), rng.integers(2, 6)
    gain, spend = rng.normal(0.5, 1, (2, groups, actions)) * (np.arange(actions) > 0)
    if seed % 2:  # Ties, and actions that cost nothing.
        gain, spend = gain.round(), np.abs(spend.round())
    sizes, limit = rng.integers(0, 1000, groups) * 1.0, rng.uniform(0, 800)
    solved = linprog(
        -(sizes[:, None] * gain).ravel(),
        A_ub=[(sizes[:, None] * spend).ravel()],
        b_ub=[limit],
        A_eq=np.kron(np.eye(groups), np.ones(actions)),
        b_eq=np.ones(groups),
    )
    found, use = allocate(gain, spend, sizes, limit)
    assert_allclose(
        [use.gain, use.marginal_value], [-solved.fun, -solved.ineqlin.marginals[0]], atol=1e-8
    )
    assert_allclose(found.sum(axis=1), 1)
    assert found.min() >= 0
    assert sizes @ np.sum(found * spend, axis=1) <= limit + 1e-9


@pytest.mark.parametrize(
    ("feature", "values", "allowed", "words"),
    [
        (Feature("x"), [0.13, 0.27, 1.9], [1], "0.2 < x <= 1"),
        (Feature("x"), [1, 2, 3, np.nan], [2, 3], "(x > 2 or missing)"),
        (Feature("x"), [1, 2, 5], [0, 2], "x is 1 or 5"),
        (Feature("x"), [1, 2, np.nan], [0, 1], "x is not missing"),
        (Feature("x", is_date=True), [0, 86400 * 31], [0], "x <= 1970-01-01"),
        (Feature("x", list("abcdef")), range(6), [0, 1, 2, 3, 5], "x is not e"),
    ],
)
def test_conditions_in_words(feature, values, allowed, words):
    bins = bins_of(feature, np.array(values, float))
    bins = bins._replace(as_labels=bins.as_labels or words == "x is 1 or 5")
    assert bins.condition(np.isin(np.arange(bins.size + 2), allowed)) == words
