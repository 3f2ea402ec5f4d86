"""Uncertain costs and intervals, against plain NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxregret as jr
from tests.decision.plain import COST, PRIOR, THREE, draws_of_three
from tests.reference import cases, extended
from tests.reference.cases import HILLSTROM


@pytest.mark.parametrize("sd", [0.0, 1e-9, 0.05])
def test_an_uncertain_cost_is_the_oracle_averaged_over_that_cost(x64, sd):
    arms, prior, cost = HILLSTROM.spelled_out()
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    each = np.array([cases.solve(arms, prior, [0, cost[1] + sd * node]) for node in nodes])
    regret, prob_best = np.tensordot(weights / weights.sum(), each, 1)
    decision = jr.decide(arms, prior, jr.Cost(cost, [0, sd]))
    assert np.abs(decision.regret - regret).max() <= decision.error < 1e-5 * regret.sum()
    assert_allclose(decision.prob_best, prob_best, atol=1e-6)


def test_the_error_counts_the_costs_own_rule_where_everyone_buys_at_one_price(x64):
    arms, prior = jr.Arms([46, 12], [46, 12], [3621, 968]), jr.Prior(1.4, 0.0064, 177, 4.84, 11.7)
    inputs = {"prior": prior._asdict(), "cost": [0, -7], "cost_sd": [0, 28], "margin": 1}
    regret = extended.solve(arms._asdict() | inputs).regret
    decision = jr.decide(arms, prior, jr.Cost(inputs["cost"], inputs["cost_sd"]))
    assert np.abs(decision.regret - regret).max() <= decision.error < 1e-5 * regret.sum()


def test_a_cost_far_wider_than_revenue_gives_the_normal_formula(x64):
    decision = jr.decide(*HILLSTROM.spelled_out()[:2], jr.Cost([0, 30.0], [0, 100.0]))
    score = (0.42268687 - 30) / 100
    assert decision.regret[0] == pytest.approx(
        100 * (stats.norm.pdf(score) + score * stats.norm.cdf(score)), rel=1e-5
    )


def test_gain_intervals_in_jax_are_the_quantiles_of_plain_draws(x64):
    profit = np.multiply(*draws_of_three()[:, :2_000_000]) - COST
    gains = profit - profit[:, :1]

    def ends(cost, level):
        found = jr.gain_interval(THREE, PRIOR, cost, level=level)
        return found[1, 1], found

    slopes = jax.jit(jax.grad(ends, (0, 1), has_aux=True))
    (by_cost, by_level), found = slopes(COST, 0.8)
    assert_allclose(found, np.quantile(gains, [0.1, 0.9], axis=0).T, atol=4e-3 * gains.std())
    assert_allclose(by_cost, [1, -1, 0], atol=1e-5)
    assert by_level == pytest.approx(
        np.ptp(np.quantile(gains[:, 1], [0.89, 0.91])) / 0.04, rel=0.02
    )
    assert np.isnan(slopes(COST, 1.5)[1]).all()
