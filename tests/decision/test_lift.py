"""Lift priors and their exceptions, against plain NumPy."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxregret as jr
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.decision.posterior import as_campaign
from jaxregret.decision.quick import quick_profit
from jaxregret.model.conjugate import update
from tests.compiling import optimised
from tests.decision.plain import COST, KEY, PRIOR, THREE, assert_matches_draws, draw, draws_of_three
from tests.reference import extended


def lift_ratio(revenue, prior, lift):
    """The lift's normal density over the one that independent arms imply."""
    own = 2 * (
        special.polygamma(1, [prior.alpha, prior.rate_shape]).sum()
        - special.polygamma(1, prior.alpha + prior.beta)
    )
    lifts, shared = np.log(revenue[:, 1:] / revenue[:, :1]), (1 + np.eye(revenue.shape[1] - 1)) / 2

    def log_normal(mean, variance):
        scores = np.linalg.inv(np.linalg.cholesky(variance * shared)) @ (lifts - mean).T
        return -(np.sum(scores**2, axis=0) + len(shared) * np.log(variance)) / 2

    return np.exp(log_normal(lift.mean, lift.sd**2) - log_normal(0, own))


def test_a_lift_and_uncertain_costs_by_both_methods(x64):
    rng, lift, sd = np.random.default_rng(1), jr.Lift(0.1, 0.15), np.array([0, 0.03, 0.1])
    revenue = np.multiply(*draws_of_three())
    weights = lift_ratio(revenue, PRIOR, lift)
    decision = jr.decide(THREE, PRIOR, COST, lift=lift)
    assert_matches_draws(decision, revenue - COST, weights)
    assert_allclose(
        decision.expected_profit, np.average(revenue, axis=0, weights=weights) - COST, atol=5e-4
    )

    profit = revenue - COST - sd * rng.normal(size=revenue.T.shape).T
    assert_matches_draws(jr.decide(THREE, PRIOR, jr.Cost(COST, sd), lift=lift), profit, weights)
    simulate = optimised(partial(jr.decide_mc, num_samples=2_000_000))
    assert_matches_draws(simulate(KEY, THREE, PRIOR, jr.Cost(COST, sd), lift=lift), profit, weights)


def test_data_far_from_the_usual_lift(x64):
    # With such counts both log revenues are normal, so the normal update gives the lift.
    arms = jr.Arms([1e8] * 3, [1e5, 1.2e5, 1e5], [1e5, 1.2e5, 1e5])
    decision = jr.decide(arms, jr.Prior(1, 999, 1e6, 1, 1e6), [0, 0, 0], lift=jr.Lift(0.0, 0.004))
    noise, levels = 1 / np.array([1e5, 1.2e5, 1e5]) + 0.004**2 / 2, np.log([1, 1.2, 1])
    middle = np.average(levels, weights=1 / noise)
    expected = middle + (levels - middle) * 0.004**2 / 2 / noise
    assert decision.status == 0
    assert_allclose(np.diff(np.log(decision.expected_profit)), np.diff(expected), rtol=0.03)


def log_evidence(arms, prior):
    """The part of independent arms' marginal likelihood that depends on the priors."""
    post = update(arms, prior)
    return np.sum(
        special.betaln(post.alpha, post.beta)
        - special.betaln(prior.alpha, prior.beta)
        + (special.gammaln(post.rate_shape) - post.rate_shape * np.log(post.beta_price))
        - (special.gammaln(prior.rate_shape) - prior.rate_shape * np.log(prior.beta_price))
    )


# PRIOR as an exception has it: the same means, and 1 / (1/4 + 1/w) and 1 / (1/10 + 1/w) buyers for w.
LOOSE = jr.Prior(4 * 404 / 804, 400 * 404 / 804, 2.0, 250.0, 11.0)
SURPRISE = jr.Arms(*np.array([[3000, 3000, 900], [30, 68, 9], [1500, 3750, 500.0]]))
WITH_ROOM = jr.Lift(0.1, 0.15, 0.1)
BY_ARM = jr.Prior(
    *np.outer(PRIOR, np.ones(3))
)  # As a posterior has it, so that both share a program.


@pytest.fixture(scope="module")
def mixed_draws():
    """The revenues under WITH_ROOM and their weights, by Bayes' rule on draws from both accounts."""
    rng, count = np.random.default_rng(0), 1_500_000
    before, usual, loose = (
        np.multiply(*draw(rng, arms, prior, count))
        for arms, prior in (
            (jr.Arms(*np.zeros((3, 3))), PRIOR),
            (SURPRISE, PRIOR),
            (SURPRISE, LOOSE),
        )
    )
    held = 0.9 * lift_ratio(usual, PRIOR, WITH_ROOM) / lift_ratio(before, PRIOR, WITH_ROOM).mean()
    free = 0.1 * np.exp(log_evidence(SURPRISE, LOOSE) - log_evidence(SURPRISE, PRIOR))
    assert 0.3 < free / (free + held.mean()) < 0.7
    return np.concatenate([usual, loose]), np.concatenate([held, np.full(count, free)])


def test_an_exception_is_weighed_by_its_evidence(x64, mixed_draws):
    revenue, weights = mixed_draws
    cost = np.array([0, 0.4, 0.05])
    decision = jr.decide(SURPRISE, BY_ARM, cost, lift=WITH_ROOM)
    assert_matches_draws(decision, revenue - cost, weights)
    simulate = optimised(partial(jr.decide_mc, num_samples=1_000_000))
    simulated = simulate(KEY, SURPRISE, PRIOR, cost, lift=WITH_ROOM)
    assert_matches_draws(simulated, revenue - cost, weights)

    campaign = as_campaign(SURPRISE, PRIOR, cost, 1, WITH_ROOM)
    assert_allclose(jax.jit(quick_profit)(campaign), decision.expected_profit, rtol=1e-4)
    assert (
        jr.decide(SURPRISE, BY_ARM, cost, lift=jr.Lift(0.1, 0.15, 1.5)).status
        == jr.Status.INVALID_PRIOR
    )


def test_a_rule_that_loses_the_usual_accounts_mass_is_not_sure_of_an_exception():
    # All of a small control bought, which a narrow lift can hardly explain.
    arms = jr.Arms([36, 3552], [36, 3476], [2885.4953, 278433.09])
    prior, cost = jr.Prior(1.59928, 0.04653, 76.851, 8.91576, 9.56481), [0, -1.59826]
    lift = jr.Lift(0.13333, 0.0035, 0.1)
    given = {"prior": prior._asdict(), "lift": lift._asdict(), "cost": cost, "margin": 1}
    expected = extended.solve(given | arms._asdict()).regret
    decision = jr.decide(arms, prior, cost, lift=lift)
    assert (decision.regret.dtype, decision.status) == (np.float32, jr.Status.IMPRECISE)
    assert np.abs(decision.regret - expected).max() < decision.error


def test_a_posterior_with_a_lift_has_its_draws_means_and_density(x64, mixed_draws):
    revenue, weights = mixed_draws
    post = jr.posterior(SURPRISE, PRIOR, lift=WITH_ROOM)
    given = {"prior": PRIOR._asdict(), "lift": WITH_ROOM._asdict(), "cost": [0] * 3, "margin": 1}
    mean = post.mean_revenue
    assert_allclose(mean, extended.solve(given | SURPRISE._asdict()).expected_profit, rtol=1e-7)
    # The weighted draws have a standard error of 0.12%.
    assert_allclose(mean, np.average(revenue, axis=0, weights=weights), rtol=4e-3)

    draws = jax.device_get(jr.sample(KEY, post, 40_000))
    found = np.multiply(*draws)
    for figure in (lambda r: r[:, 0], lambda r: r[:, 1] / r[:, 0], lambda r: r[:, 2] / r[:, 0]):
        levels, true = np.array([0.02, 0.2, 0.5, 0.8, 0.98]), figure(revenue)
        below = [weights @ (true < x) / weights.sum() for x in np.quantile(figure(found), levels)]
        assert_allclose(below, levels, atol=0.01)
    assert_allclose(jr.sample(KEY, jr.posterior(SURPRISE, PRIOR), 40_000, lift=WITH_ROOM), draws)

    # Any density over the true one has a mean of 1, which tests each rate and price as well.
    other = jr.posterior(SURPRISE, LOOSE)
    ratios = np.exp(other.log_density(*draws) - post.log_density(*draws))
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))


def test_draws_of_many_arms_with_few_buyers_keep_to_a_narrow_lift():
    # Weighting independent draws would leave one in ten million of any use.
    arms = jr.Arms([100] * 8, [0, 1, 2, 0, 1, 3, 0, 1], [0, 50, 70, 0, 20, 300, 0, 40])
    post = jr.posterior(arms, jr.Prior(1, 100, 1.2, 115, 2.2), lift=jr.Lift(0.1, 0.02))
    logs = np.log(np.multiply(*jr.sample(KEY, post, 4000)))
    lifts = logs[:, 1:] - logs[:, :1]
    assert_allclose(lifts.mean(axis=0), 0.1, atol=0.002)
    assert_allclose(lifts.std(axis=0), 0.02, rtol=0.05)
    assert len(np.unique(logs[:, 0])) > 3950
    assert np.isnan(jr.sample(KEY, post, 4000, lift=jr.Lift(0.1, -0.02))).all()


def test_week_by_week_equals_the_pooled_data(x64):
    first = jr.Arms(*np.array([[2000, 2000, 500], [12, 40, 5], [700, 2100, 300.0]]))
    second = jr.Arms(*np.subtract(SURPRISE, first))
    pooled = jr.decide(SURPRISE, BY_ARM, COST, lift=WITH_ROOM)
    plain, coupled = jr.posterior(first, PRIOR), jr.posterior(first, PRIOR, lift=WITH_ROOM)
    for found in (
        jr.decide(second, plain, COST, lift=WITH_ROOM),
        jr.decide(second, coupled, COST),
        jr.decide(jr.Arms(*np.zeros((3, 3))), jr.posterior(second, coupled), COST),
    ):
        assert_allclose(found.regret, pooled.regret, rtol=1e-9)
    many = as_campaigns(jr.Arms(*np.array(second)[:, None].repeat(3, axis=1)), coupled, COST, 1)
    assert_allclose(
        [*many.arms, *many.prior], [np.broadcast_to(x, (3, 3)) for x in (*SURPRISE, *PRIOR)]
    )

    impossible = second._replace(buyers=np.array([-1.0, 0, 0]))
    assert jr.decide(impossible, coupled, COST).status == jr.Status.INVALID_DATA
    with pytest.raises(jr.InputError, match="add up the tests' Arms"):
        jr.decide(second, jr.Posterior(*plain.own), COST, lift=WITH_ROOM)


@pytest.mark.parametrize("lift", [jr.Lift(-0.5, 100.0), jr.Lift(3.0, 1e6)])
def test_a_vague_lift_changes_nothing(x64, lift):
    strong = jr.Prior(200.0, 19_800.0, 2.0, 5000.0, 201.0)
    plain, vague = (jr.decide(THREE, strong, COST, lift=given) for given in (None, lift))
    assert vague.status == 0
    assert_allclose(vague.prob_best, plain.prob_best, atol=5e-4)
    assert_allclose(vague.regret, plain.regret, rtol=2e-3)


def test_derivatives_reach_the_chance_of_an_exception(x64):
    arms = jr.Arms(*np.array(SURPRISE)[:, :2])

    def regret(x):
        prior = PRIOR._replace(alpha=x[0], rate_shape=x[1])
        return jr.decide(arms, prior, [0, 0.4], lift=jr.Lift(*x[2:])).regret[1]

    both, at = jax.jit(jax.value_and_grad(regret)), np.array([4, 21, *WITH_ROOM])
    differences = [
        (both(at + step)[0] - both(at - step)[0]) / (2 * step.sum()) for step in np.diag(1e-3 * at)
    ]
    assert_allclose(both(at)[1], differences, rtol=1e-3)
