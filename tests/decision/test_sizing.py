"""The value of a further test, against plain NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxregret as jr
from jaxregret.analysis.allocation import plan_test_and_roll
from jaxregret.analysis.sizing import size_test
from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.decision.drift import comparable_sizes
from jaxregret.decision.preposterior import net_value, value_of_sample
from jaxregret.model.conjugate import mean_revenue, update
from jaxregret.model.offers import expected_profit
from tests.compiling import no_compiling
from tests.decision.plain import COST, PRIOR, THREE, draw, draws_of_three
from tests.reference.cases import HILLSTROM


def test_test_and_roll_reproduces_the_paper():
    sizes, profit = plan_test_and_roll(1e5, *np.array([[0.68] * 2, [0.03] * 2, [0.466476] * 2]))
    assert (sizes, round(profit)) == ((2284, 2284), 69536)
    sizes, profit = plan_test_and_roll(
        1e5, *np.array([[19.39, 29.26], [20.97, 13.48], [87.69, 179.36]])
    )
    assert_allclose(sizes, [588, 1884], atol=1)
    assert round(profit) == 3463250


def simulated_test(rng, arms, prior, cost, sizes, truths):
    """Test each true rate and price, and decide: the true gain of each rollout over acting now."""
    rate, price = truths
    count, buyers = len(rate), rng.binomial(sizes[:, None], rate.T).T
    revenue = rng.gamma(prior.alpha_price * buyers.T).T * price / prior.alpha_price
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


@pytest.fixture(scope="module", params=["ordinary", "sparse"])
def world(request):
    """Arms, their prior, and draws of the truth."""
    if request.param == "ordinary":
        return THREE, PRIOR, draws_of_three()[:, :1_500_000]
    arms = jr.Arms(*np.array([[300, 300, 200], [1, 2, 0], [40, 130, 0.0]]))
    prior = jr.Prior(0.5, 60.0, 2.0, 100.0, 5.0)
    return arms, prior, draw(np.random.default_rng(0), arms, prior, 1_500_000)


@pytest.mark.parametrize("sizes", [(2000, 5000, 3000), (0, 40, 150), (10**6, 10**6, 0)])
def test_the_value_without_drift_is_that_of_a_plain_simulation(x64, sizes, world):
    arms, prior, truths = world
    gains = simulated_test(np.random.default_rng(1), arms, prior, COST, np.array(sizes), truths)
    found = value_of_sample(one_campaign(arms, prior, COST), np.array(sizes, float))
    assert found == pytest.approx(gains.mean(), abs=3 * stats.sem(gains) + 5e-3 * gains.mean())


@pytest.mark.parametrize("shape", [1.00005, 1.001])
def test_a_mean_that_is_all_tail_does_not_blur_the_comparison(x64, shape):
    # The control's mean is in the thousands until someone buys. The rival's stays below 1.
    arms = jr.Arms(*np.array([[300, 300], [0, 1], [0, 50.0]]))
    prior, rng, sizes = jr.Prior(1, 100, shape, 115), np.random.default_rng(0), [16_000, 400]
    rate, price = draw(rng, arms, prior, 400_000)
    buyers = rng.binomial(sizes, rate)
    seen = sizes, buyers, rng.gamma(shape * buyers) * price / shape
    after = mean_revenue(update(jr.Arms(*map(np.add, arms, seen)), prior))
    gains = np.maximum(after[:, 1] - after[:, 0], 0)
    found = value_of_sample(one_campaign(arms, prior, np.zeros(2)), np.array(sizes, float))
    assert found == pytest.approx(gains.mean(), abs=3 * stats.sem(gains) + 0.01 * gains.mean())


def test_the_chosen_sizes_beat_their_neighbours_and_a_runaway_winner_needs_no_test(x64):
    campaign = one_campaign(THREE, PRIOR, COST)
    decision = jax.device_get(jr.decide(THREE, PRIOR, COST))
    sizing = size_test(campaign, decision, 200_000)
    assert (
        0
        < sizing.value_of_test
        < sizing.value_of_perfect_information
        == pytest.approx(200_000 * decision.regret.min())
    )
    for factors in np.exp(np.random.default_rng(0).normal(0, 0.4, (15, 3))):
        sizes = np.round(factors * (sizing.more_customers + 50))
        value = jr.value_of_test(THREE, PRIOR, COST, sizes, audience=200_000)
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


def test_no_arm_of_many_is_better_off_at_another_size():
    rng = np.random.default_rng(1)
    customers = np.round(rng.lognormal(9, 0.7, 8))
    buyers = rng.binomial(customers.astype(int), 0.02).astype(float)
    campaign = one_campaign(
        jr.Arms(customers, buyers, rng.gamma(2 * buyers, 25)), PRIOR, np.zeros(8)
    )
    profit = expected_profit(campaign)
    regret = profit.max() - profit + 0.1  # Only the bounds on a test's value need more than this.
    with no_compiling():
        sizing = size_test(campaign, jr.Decision(profit.argmax(), regret, None, profit, 0, 0), 1e6)
    sizes = sizing.more_customers
    assert np.count_nonzero(sizes) > 3
    for moved in (sizes / 2, 2 * sizes + 500):
        for design in np.round(np.where(np.eye(8), moved, sizes)):
            gain = value_of_sample(campaign, np.round(comparable_sizes(campaign, profit, design)))
            assert net_value(gain, profit, design, 1e6) <= sizing.value_of_test + sizing.error / 10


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
    def worth(sizes, cost):
        return jr.value_of_test(HILLSTROM.arms, HILLSTROM.prior, cost * np.arange(2), sizes)

    value = jax.jit(jax.value_and_grad(worth))
    for size in (1e8, 1e12):
        assert float(value(np.full(2, size), 0.3)[0]) == pytest.approx(0.01259755, rel=2e-3)
    slope = float(value(np.array([0, 1e5]), 0.42)[1][0])  # Near a tie, one buyer can turn it.
    with jax.enable_x64(True):
        none, one = (worth([size, 1e5], 0.42) for size in (0.1, 0.9))
        assert 0 < slope == pytest.approx(float(one - none) / 0.8, rel=0.1)
    assert np.isfinite(value(np.zeros(2), 0.3)[1]).all()


def simulated_drifting_test(rng, arms, cost, sizes, count):
    """The true gain of a rollout chosen by least squares in log revenues, with a free new level."""
    post = update(arms, PRIOR)
    rate, price = draw(rng, arms, PRIOR, count)
    buyers = rng.binomial(sizes, rate)
    old = 1 / np.log(rate * price).var(axis=0)
    new = sizes / (post.beta / post.alpha + (post.alpha + post.beta) / post.alpha / 2)
    with np.errstate(all="ignore"):
        # A logarithm falls short by half a variance.
        seen = np.log(rng.gamma(2 * buyers) * price / 2 / sizes) + 0.5 / new
    seen = np.where(sizes > 0, seen + rng.normal(0, 0.3, (count, 1)), 0)
    contrasts = np.diag(new) - np.outer(new, new) / new.sum()
    covariance = np.linalg.inv(np.diag(old) + contrasts)
    logs = (old * np.log(rate * price).mean(axis=0) + seen @ contrasts) @ covariance
    profit, chosen = (
        rate * price - cost,
        (np.exp(logs + np.diag(covariance) / 2) - cost).argmax(axis=1),
    )
    return profit[np.arange(count), chosen] - profit[:, profit.mean(axis=0).argmax()]


HOLDOUT = jr.Arms(*np.array([[5000, 95_000], [100, 2050], [5000, 102_500.0]]))
UNEVEN = jr.Arms(*np.array([[5000, 20_000, 10_000], [100, 440, 215], [5000, 22_000, 10_750.0]]))


@pytest.mark.parametrize("arms", [HOLDOUT, UNEVEN])
def test_the_proposed_test_is_worth_what_it_would_be_while_levels_drift(x64, arms):
    is_treated = np.arange(len(arms.buyers)) > 0
    cost, rng = 0.05 * is_treated, np.random.default_rng(0)
    decision = jax.device_get(jr.decide(arms, PRIOR, cost))
    sizing = size_test(one_campaign(arms, PRIOR, cost), decision, 1e6)
    sizes, forgone = (
        sizing.more_customers,
        decision.expected_profit.max() - decision.expected_profit,
    )
    assert sizes.min() > sizes.max() / 4
    gain = simulated_drifting_test(rng, arms, cost, sizes, 400_000).mean()
    assert sizing.value_of_test == pytest.approx(
        (1e6 - sizes.sum()) * gain - forgone @ sizes, rel=0.04
    )

    # Without drift, these are worth 29% more for HOLDOUT, and the control alone would be worth most.
    even = np.full(len(cost), 10_000)
    gain = simulated_drifting_test(rng, arms, cost, even, 400_000).mean()
    assert jr.value_of_test(arms, PRIOR, cost, even) == pytest.approx(gain, rel=0.05)
    assert jr.value_of_test(arms, PRIOR, cost, even * ~is_treated) < 1e-3 * gain
