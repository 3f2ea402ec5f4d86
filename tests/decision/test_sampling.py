from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxregret as jr
from jaxregret.decision import gamma
from tests.compiling import optimised
from tests.reference import cases
from tests.reference.cases import HILLSTROM, PROB_SEND, REGRET

KEY = jax.random.key(0)
SHAPES = [0.01, 0.1, 0.5, 0.999, 1, 1.5, 3, 30, 1e3, 1e6, 1e9]


def test_the_quantile_map_is_scipys(x64):
    scores = np.linspace(-6, 6, 241)
    log_ratio = jax.jit(gamma.log_ratio)
    for shape in [1, 1.2, 2, 7, 100, 1e5]:
        draws = shape * np.exp(log_ratio(jnp.asarray(float(shape)), scores, np.zeros(241)))
        assert_allclose(special.gammainc(shape, draws), special.ndtr(scores), atol=1e-6)


@pytest.mark.parametrize("double", [True, False])
def test_log_gamma_draws_pass_kolmogorov_smirnov(double):
    @jax.jit
    def draw(shapes):
        noise, (first, second) = (len(SHAPES), 200_000), jax.random.split(KEY)
        normal = gamma.normals(first, noise, shapes.dtype)
        return jax.vmap(gamma.log_ratio)(shapes, normal, gamma.exponentials(second, noise))

    with jax.enable_x64(double):
        draws = draw(np.array(SHAPES))
    for shape, row in zip(SHAPES, np.asarray(draws, float), strict=True):
        assert stats.kstest(row + np.log(shape), stats.loggamma(shape).cdf).pvalue > 1e-3, shape


def test_samples_follow_the_posterior(x64):
    a, b, k = np.array([[0.05, 1, 123, 2e7], [3, 0.5, 21284, 1e9], [0.7, 1.05, 147.6, 4e7]])
    post = jr.Posterior(a, b, np.full(4, 2.0), 50 * k, k)
    draws = jax.device_get(jr.sample(KEY, post, num_samples=100_001))
    assert draws.conversion_rate.shape == draws.mean_price.shape == (100_001, 4)
    for arm in range(4):
        rate, price = draws.conversion_rate[:, arm], draws.mean_price[:, arm]
        assert stats.kstest(rate, stats.beta(a[arm], b[arm]).cdf).pvalue > 1e-3
        assert stats.kstest(price, stats.invgamma(k[arm], scale=100 * k[arm]).cdf).pvalue > 1e-3
    ranks = stats.spearmanr(np.hstack(draws)).statistic
    assert np.abs(ranks - np.eye(8)).max() < 0.015


def test_the_joint_log_density_is_scipys(x64):
    post = jr.posterior(jr.Arms([10, 21387], [0, 189], [0, 23038.11]), jr.Prior(0.5, 3, 1.2, 115))
    rate, price = np.array([[0.03, 0.009], [0.2, 0.008]]), np.array([[90.0, 120.0], [400.0, 110.0]])
    expected = stats.beta.logpdf(rate, [0.5, 189.5], [13, 21201])
    expected += stats.invgamma.logpdf(price, [1.2, 228], scale=[1.2 * 115, 1.2 * 23153.11])
    assert_allclose(post.log_density(rate, price), expected.sum(axis=1), atol=1e-9)
    assert post.log_density([1.5, 0.01], [90, 90]) == -np.inf


@pytest.mark.parametrize("double", [True, False])
def test_monte_carlo_agrees_with_the_reference(double):
    with jax.enable_x64(double):
        simulate = optimised(jax.vmap(partial(jr.decide_mc, KEY, num_samples=200_003)))
        decision = jax.device_get(simulate(*cases.two_arms()))
    assert (decision.status == 0).all()
    assert (decision.best == (REGRET[:, 1] < REGRET[:, 0] * (1 - 1e-9))).all()
    miss = np.abs(decision.regret - REGRET).max(axis=1)
    assert (miss <= 4 * decision.error + 1e-7 * REGRET.sum(axis=1)).all()
    assert np.median(decision.error / REGRET.sum(axis=1)) < 2e-3
    assert_allclose(decision.prob_best[:, 1], PROB_SEND, atol=0.005)


def test_a_heavy_tail_is_right_for_every_seed_and_the_standard_error_is_honest():
    heavy = jr.Arms([1000, 1000], [0, 10], [0, 1000]), jr.Prior(1, 1, 1.05, 100), [0, 0.01]
    simulate = optimised(jax.vmap(lambda key: jr.decide_mc(key, *heavy, 20_000)))
    decisions = jax.device_get(simulate(jax.random.split(KEY, 200)))
    assert (decisions.best == 0).all()
    scores = (decisions.regret[:, 1] - 1.855672) / decisions.error
    assert abs(scores.mean()) < 0.25
    assert 0.85 < scores.std() < 1.15


def test_monte_carlo_with_many_arms_and_heavy_tails(x64):
    case = cases.MANY_ARMS[4]
    decision = jr.decide_mc(KEY, *cases.many_arms(case), 400_000)
    assert_allclose(decision.regret, case["regret"], atol=4 * decision.error)
    assert_allclose(decision.prob_best, case["prob_best"], atol=0.004)


def test_memory_does_not_grow_with_the_samples():
    def temporary_bytes(count):
        program = jax.jit(lambda key: jr.decide_mc(key, *HILLSTROM, count)).lower(KEY).compile()
        return program.memory_analysis().temp_size_in_bytes

    # Both fill their blocks, whose size decides how a GPU lays them out.
    assert temporary_bytes(2**37) < 1.1 * temporary_bytes(2**20)


def test_gradients_pass_through_the_simulation_and_the_sampler(x64):
    [case] = [case for case in cases.TWO_ARMS if case["name"] == "jeffreys_01"]
    arms, prior, cost = cases.one(cases.two_arms([case]), 0)
    slopes = jax.grad(lambda *args: jr.decide_mc(KEY, arms, *args, 400_000).regret[1], (0, 1))
    by_prior, by_cost = jax.jit(slopes)(prior, cost)
    assert_allclose([by_cost[1], *by_prior[:4]], list(case["gradient"].values()), rtol=0.03)

    def mean_rate(alpha):
        post = jr.posterior(jr.Arms([10], [0], [0]), jr.Prior(alpha, 2, 2, 1))
        return jr.sample(KEY, post, num_samples=200_000).conversion_rate.mean()

    assert jax.jit(jax.grad(mean_rate))(0.5) == pytest.approx(12 / 12.5**2, rel=0.02)


def test_regret_from_any_draws():
    draws = np.random.default_rng(0).normal(size=(400_000, 2))
    assert_allclose(jr.regret(draws), 1 / np.sqrt(np.pi), atol=0.004)
    with pytest.raises(ValueError, match="samples, arms"):
        jr.regret(draws[:, 0])
