"""Uncertain costs, lift priors and the value of a further test, against plain NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxregret as jr
from jaxregret.analysis.allocation import plan_test_and_roll
from jaxregret.analysis.sizing import size_test
from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.decision.preposterior import value_of_sample
from jaxregret.model.conjugate import update
from tests.reference import cases
from tests.reference.cases import HILLSTROM

KEY = jax.random.key(0)
THREE = jr.Arms(*np.array([[3000, 3000, 900], [30, 44, 9], [1500, 2300, 700.0]]))
PRIOR, COST = jr.Prior(4.0, 400.0, 2.0, 500.0, 21.0), np.array([0, 0.1, 0.05])


def draw(rng, arms, prior, count):
    post = update(arms, prior)
    rate = rng.beta(post.alpha, post.beta, (count, len(post.alpha)))
    return rate, post.alpha_price * post.beta_price / rng.gamma(post.rate_shape, size=rate.shape)


def lift_weights(revenue, prior, lift):
    """The lift's normal density over the one that independent arms imply."""
    own = 2 * (
        special.polygamma(1, [prior.alpha, prior.rate_shape]).sum()
        - special.polygamma(1, prior.alpha + prior.beta)
    )
    lifts, shared = np.log(revenue[:, 1:] / revenue[:, :1]), (1 + np.eye(revenue.shape[1] - 1)) / 2
    wanted = stats.multivariate_normal(np.full(len(shared), lift.mean), lift.sd**2 * shared)
    weights = np.exp(
        wanted.logpdf(lifts) - stats.multivariate_normal(cov=own * shared).logpdf(lifts)
    )
    return weights / weights.sum()


def assert_matches_draws(decision, profit, weights=None):
    top = profit.max(axis=1, keepdims=True)
    regret = np.average(top - profit, axis=0, weights=weights)
    assert decision.status == 0
    assert_allclose(decision.regret, regret, atol=0.004 * regret.sum())
    assert_allclose(
        decision.prob_best, np.average(profit == top, axis=0, weights=weights), atol=0.005
    )


@pytest.mark.parametrize("sd", [0.0, 1e-9, 0.05])
def test_an_uncertain_cost_is_the_oracle_averaged_over_that_cost(x64, sd):
    arms, prior, cost = HILLSTROM
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    each = np.array([cases.solve(arms, prior, [0, cost[1] + sd * node]) for node in nodes])
    regret, prob_best = np.tensordot(weights / weights.sum(), each, 1)
    decision = jr.decide(arms, prior, jr.Cost(cost, [0, sd]))
    assert np.abs(decision.regret - regret).max() <= decision.error < 1e-5 * regret.sum()
    assert_allclose(decision.prob_best, prob_best, atol=1e-6)


def test_a_cost_far_wider_than_revenue_gives_the_normal_formula(x64):
    decision = jr.decide(HILLSTROM.arms, HILLSTROM.prior, jr.Cost([0, 30.0], [0, 100.0]))
    score = (0.42268687 - 30) / 100
    assert decision.regret[0] == pytest.approx(
        100 * (stats.norm.pdf(score) + score * stats.norm.cdf(score)), rel=1e-5
    )


def test_a_lift_and_uncertain_costs_by_both_methods(x64):
    rng, lift, sd = np.random.default_rng(0), jr.Lift(0.1, 0.15), np.array([0, 0.03, 0.1])
    revenue = np.multiply(*draw(rng, THREE, PRIOR, 3_000_000))
    weights = lift_weights(revenue, PRIOR, lift)
    decision = jr.decide(THREE, PRIOR, COST, lift=lift)
    assert_matches_draws(decision, revenue - COST, weights)
    assert_allclose(decision.expected_profit, weights @ revenue - COST, atol=5e-4)

    profit = revenue - COST - sd * rng.normal(size=revenue.shape)
    assert_matches_draws(jr.decide(THREE, PRIOR, jr.Cost(COST, sd), lift=lift), profit, weights)
    assert_matches_draws(
        jr.decide_mc(KEY, THREE, PRIOR, jr.Cost(COST, sd), 2_000_000, lift=lift), profit, weights
    )


def test_data_far_from_the_usual_lift(x64):
    # With such counts both log revenues are normal, so the normal update gives the lift.
    arms = jr.Arms([1e8] * 3, [1e5, 1.2e5, 1e5], [1e5, 1.2e5, 1e5])
    decision = jr.decide(arms, jr.Prior(1, 999, 1e6, 1, 1e6), [0, 0, 0], lift=jr.Lift(0.0, 0.004))
    noise, levels = 1 / np.array([1e5, 1.2e5, 1e5]) + 0.004**2 / 2, np.log([1, 1.2, 1])
    middle = np.average(levels, weights=1 / noise)
    expected = middle + (levels - middle) * 0.004**2 / 2 / noise
    assert decision.status == 0
    assert_allclose(np.diff(np.log(decision.expected_profit)), np.diff(expected), rtol=0.03)


def test_test_and_roll_reproduces_the_paper():
    sizes, profit = plan_test_and_roll(1e5, *np.array([[0.68] * 2, [0.03] * 2, [0.466476] * 2]))
    assert (sizes, round(profit)) == ((2284, 2284), 69536)
    sizes, profit = plan_test_and_roll(
        1e5, *np.array([[19.39, 29.26], [20.97, 13.48], [87.69, 179.36]])
    )
    assert_allclose(sizes, [588, 1884], atol=1)
    assert round(profit) == 3463250


def simulated_test(rng, arms, prior, cost, sizes, count):
    """Draw the truth, test, and decide: the true gain of each rollout over acting now."""
    rate, price = draw(rng, arms, prior, count)
    buyers = rng.binomial(sizes, rate)
    revenue = rng.gamma(prior.alpha_price * buyers) * price / prior.alpha_price
    post = update(
        jr.Arms(*(old + new for old, new in zip(arms, (sizes, buyers, revenue), strict=True))),
        prior,
    )
    believed = (
        post.alpha
        / (post.alpha + post.beta)
        * post.alpha_price
        * post.beta_price
        / (post.rate_shape - 1)
    )
    profit = rate * price - cost
    return (
        profit[np.arange(count), (believed - cost).argmax(axis=1)]
        - profit[:, profit.mean(axis=0).argmax()]
    )


def one_campaign(arms, prior, cost, lift=None):
    return take(as_campaigns(jr.Arms(*(field[None] for field in arms)), prior, cost, 1, lift), 0)


@pytest.mark.parametrize("sizes", [(2000, 5000, 3000), (0, 40, 150), (10**6, 10**6, 0)])
@pytest.mark.parametrize("sparse", [False, True])
def test_the_value_of_a_test_is_that_of_a_plain_simulation(x64, sizes, sparse):
    arms = jr.Arms(*np.array([[300, 300, 200], [1, 2, 0], [40, 130, 0.0]])) if sparse else THREE
    prior = jr.Prior(0.5, 60.0, 2.0, 100.0, 5.0) if sparse else PRIOR
    gains = simulated_test(np.random.default_rng(0), arms, prior, COST, np.array(sizes), 1_500_000)
    found = jr.value_of_test(arms, prior, COST, sizes)
    assert found == pytest.approx(gains.mean(), abs=3 * stats.sem(gains) + 5e-3 * gains.mean())


def test_the_chosen_sizes_beat_their_neighbours_and_a_runaway_winner_needs_no_test(x64):
    campaign = one_campaign(THREE, PRIOR, COST)
    decision = jax.device_get(jr.decide(THREE, PRIOR, COST))
    sizing = size_test(campaign, decision, 200_000)
    forgone = decision.expected_profit.max() - decision.expected_profit
    assert (
        0
        < sizing.value_of_test
        < sizing.value_of_perfect_information
        == pytest.approx(200_000 * decision.regret.min())
    )
    for factors in np.exp(np.random.default_rng(0).normal(0, 0.4, (15, 3))):
        sizes = np.round(factors * (sizing.more_customers + 50))
        value = (200_000 - sizes.sum()) * value_of_sample(campaign, sizes) - forgone @ sizes
        assert value <= sizing.value_of_test + sizing.error

    dear = np.array([0, 5.0, 5.0])
    sure = size_test(
        one_campaign(THREE, PRIOR, dear), jax.device_get(jr.decide(THREE, PRIOR, dear)), 200_000
    )
    assert (sure.more_customers.tolist(), sure.value_of_test) == ([0, 0, 0], 0)


def test_a_lift_as_wide_as_independent_arms_sizes_the_same_test(x64):
    loose = jr.Lift(0.0, 5.0)
    plain, coupled = (
        size_test(
            one_campaign(THREE, PRIOR, COST, lift),
            jax.device_get(jr.decide(THREE, PRIOR, COST, lift=lift)),
            200_000,
        )
        for lift in (None, loose)
    )
    assert coupled.value_of_test == pytest.approx(plain.value_of_test, rel=0.03)


def test_the_value_of_a_test_has_the_derivatives_of_its_differences_in_float32_too():
    arms = jr.Arms([5e6, 5e6], [1e5, 1.002e5], [8e6, 8.01e6])

    def value(x):
        return jr.value_of_test(arms, PRIOR, x[2] * np.arange(2), x[:2], audience=2e7)

    at, steps = np.array([1e6, 5e5, 0.001]), np.diag([3e4, 2e4, 2e-5])
    found, slopes = jax.value_and_grad(value)(at)
    with jax.enable_x64(True):
        assert float(found) == pytest.approx(float(value(at)), rel=1e-3)
        differences = [
            float(value(at + step) - value(at - step)) / (2 * step.sum()) for step in steps
        ]
    assert_allclose(slopes, differences, rtol=0.02)
    assert np.isnan([value(at * [-1, 1, 1]), value(at * [99, 1, 1])]).all()


def test_an_endless_test_is_worth_the_regret_and_a_first_customer_is_worth_something():
    value = jax.jit(jax.value_and_grad(lambda sizes: jr.value_of_test(*HILLSTROM, sizes)))
    for size in (1e8, 1e12):
        assert float(value(np.full(2, size))[0]) == pytest.approx(0.01259755, rel=2e-3)
    slope = float(value(np.array([0, 1e5]))[1][0])
    with jax.enable_x64(True):
        campaign = one_campaign(*HILLSTROM)
        none, one = (value_of_sample(campaign, np.array([size, 1e5])) for size in (0.0, 1.0))
        assert slope == pytest.approx(float(one - none), rel=0.1)


def test_gain_intervals_in_jax_are_the_quantiles_of_plain_draws(x64):
    rate, price = draw(np.random.default_rng(0), THREE, PRIOR, 2_000_000)
    gains = (rate * price - COST) - (rate * price - COST)[:, :1]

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
