"""Facts that hold for every campaign, as seeded properties."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies
seeded = hypothesis.settings(derandomize=True, deadline=None, max_examples=60, database=None)


def between(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


@st.composite
def campaigns(draw):
    def three(values):
        return np.array(draw(st.tuples(values, values, values)), float)

    buyers = np.floor(three(between(0.5, 1e4)))
    arms = jr.Arms(
        buyers + np.ceil(three(between(5, 1e6))), buyers, buyers * three(between(20, 200))
    )
    prior = jr.Prior(*(draw(between(*ends)) for ends in [(0.3, 9), (1, 99), (1.1, 20), (9, 999)]))
    return arms, prior, three(st.floats(0, 3).map(lambda cost: round(cost, 3)))


def decide(*inputs, **options):
    with jax.enable_x64(True):
        decision = jax.device_get(jr.decide(*inputs, **options))
    assert decision.status == 0
    return decision


@seeded
@hypothesis.given(campaigns())
def test_regrets_differ_by_the_closed_form_means(campaign):
    (customers, buyers, revenue), (alpha, beta, shape, scale, _), cost = campaign
    rate = (alpha + buyers) / (alpha + beta + customers)
    profit = rate * shape * (scale + revenue) / (shape * (1 + buyers) - 1) - cost
    decision = decide(*campaign)
    assert profit[decision.best] == pytest.approx(profit.max(), rel=1e-12)
    assert_allclose(
        decision.regret - decision.regret[0], profit[0] - profit, atol=2 * decision.error
    )
    assert decision.prob_best.sum() == pytest.approx(1, abs=1e-4)


@seeded
@hypothesis.given(campaigns())
def test_the_slope_in_cost_is_one_less_the_chance_of_being_best(campaign):
    arms, prior, cost = campaign
    middle = decide(*campaign)
    step = np.array([0, 1e-3, 0]) * middle.regret.sum()
    low, high = decide(arms, prior, cost - step), decide(arms, prior, cost + step)
    slope = (high.regret[1] - low.regret[1]) / (2 * step[1])
    # The regret is convex, so the secant's slope lies between the slopes at its ends.
    assert 1 - low.prob_best[1] - 1e-3 <= slope <= 1 - high.prob_best[1] + 1e-3


@seeded
@hypothesis.given(campaigns(), between(1e-6, 1e9), st.permutations(range(3)))
def test_currency_margin_and_order_do_not_matter(campaign, factor, order):
    arms, prior, cost = campaign
    base = decide(*campaign)
    moved = jr.Arms(arms.customers[order], arms.buyers[order], factor * arms.revenue[order])
    other = decide(
        moved,
        prior._replace(beta_price=factor * prior.beta_price),
        0.5 * factor * cost[order],
        margin=0.5,
    )
    assert_allclose(other.regret / (0.5 * factor), base.regret[order], atol=2 * base.error)
    assert_allclose(other.prob_best, base.prob_best[order], atol=1e-4)
