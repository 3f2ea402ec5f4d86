import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxregret as jr


def table(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.gamma(2, 3, (rows, width))
    return features, 3 + features @ rng.random(width) + rng.normal(0, 2, rows)


def by_dense_algebra(features, cost, new):
    """The predictive mixture of one row, from the joint normal law of all rows at 2,000 sigmas."""
    standard = (np.vstack([features, new]) - features.mean(axis=0)) / features.std(axis=0)
    kernel, centred = cost.var() * (4 + 2.5**2 * standard @ standard.T), cost - cost.mean()
    sigmas, parts = np.geomspace(1e-4, 7, 2000) * cost.std(), []
    for sigma in sigmas:
        covariance = kernel[:-1, :-1] + sigma**2 * np.eye(len(cost))
        solved = np.linalg.solve(covariance, np.c_[centred, kernel[-1, :-1]])
        density = (
            np.log(sigma)
            - (np.linalg.slogdet(covariance)[1] + centred @ solved[:, 0] + sigma**2 / cost.var())
            / 2
        )
        mean, explained = kernel[-1, :-1] @ solved
        parts.append((density, cost.mean() + mean, np.sqrt(kernel[-1, -1] - explained + sigma**2)))
    density, mean, sd = np.array(parts).T
    weight = np.exp(density - density.max())
    return weight / weight.sum(), stats.norm(mean, sd), sigmas


@pytest.mark.parametrize(("rows", "width"), [(60, 3), (6, 3), (6, 10)])
def test_the_posterior_is_exact(x64, rows, width):
    features, cost = table(rows, width)
    new = features.max(axis=0)[None]
    weight, laws, sigmas = by_dense_algebra(features, cost, new)
    fit = jr.fit_cost(features, cost)
    mean, sd, lower, upper = (float(field[0]) for field in jr.predict_cost(fit, new))
    assert fit.weight @ fit.sigma == pytest.approx(weight @ sigmas, rel=1e-3)
    assert mean == pytest.approx(weight @ laws.mean(), rel=1e-4)
    assert sd**2 == pytest.approx(weight @ (laws.var() + (laws.mean() - mean) ** 2), rel=1e-3)
    assert weight @ (laws.cdf(upper) - laws.cdf(lower)) == pytest.approx(0.94, abs=1e-3)
    assert weight @ laws.pdf(upper) == pytest.approx(weight @ laws.pdf(lower), rel=1e-2)


def test_one_fit_a_segment_in_float32_with_rows_masked():
    features, cost = table(60, 3)
    masks = np.array([np.ones(60), np.arange(60) < 40])
    spoilt = np.where(masks, cost, np.nan)
    fits = jax.jit(jax.vmap(lambda cost, mask: jr.fit_cost(features, cost, weights=mask)))(
        spoilt, masks
    )
    forecasts = jax.vmap(jr.predict_cost, (0, None))(fits, features[:1])
    for segment, rows in enumerate((60, 40)):
        weight, laws, _ = by_dense_algebra(features[:rows], cost[:rows], features[:1])
        upper = optimize.brentq(lambda x, w=weight, laws=laws: w @ laws.cdf(x) - 0.97, -99, 99)
        assert forecasts.upper[segment, 0] == pytest.approx(upper, rel=1e-3)


def test_draws_share_their_parameters(x64):
    features, cost = table(60, 3)
    fit, new = jr.fit_cost(features, cost), np.tile(3 * features.max(axis=0), (2, 1))
    draws = np.asarray(jr.sample_cost(jax.random.key(0), fit, new, 200_000))
    single, expected = jr.predict_cost(fit, new[:1]), jr.predict_cost(fit, new[:1], weights=np.inf)
    assert_allclose(draws.mean(axis=0), single.mean[0], rtol=1e-3)
    assert_allclose(np.cov(draws.T)[0], [single.sd[0] ** 2, expected.sd[0] ** 2], rtol=0.02)


def test_an_exact_cost_with_constant_and_repeated_columns(x64):
    features, _ = table(60, 3)
    features[:, 1], features[:, 2] = 7, features[:, 0]
    fit = jr.fit_cost(features, 5 * features[:, 0])
    assert_allclose(fit.coefficients, [2.5, 0, 2.5], atol=1e-8)
    assert_allclose(jr.predict_cost(fit, features[:1])[2:], 5 * features[0, 0], atol=1e-6)


def test_a_forecasts_derivative_in_the_history_is_that_of_its_differences(x64):
    features, cost = table(60, 3)
    steps, weights = table(60, 3, seed=1), np.arange(60.0) % 3

    def upper(moved):
        history = features + moved * steps[0], cost + moved * steps[1]
        fit = jr.fit_cost(*history, weights=weights * (1 + moved))
        return jr.predict_cost(fit, features[:1]).upper[0]

    slope = jax.jit(jax.grad(upper))(0.0)
    assert_allclose(slope, (upper(1e-5) - upper(-1e-5)) / 2e-5, rtol=1e-5)
