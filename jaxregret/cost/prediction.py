"""Forecasts from the regression's posterior, each a mixture of normal laws."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.stats import norm

from jaxregret.cost.regression import CostFit, as_float
from jaxregret.decision.boundary import entry
from jaxregret.decision.either import product
from jaxregret.errors import InputError
from jaxregret.model.arrays import AnyArray, ArrayLike

_NEWTON_STEPS = 4  # They settle the interval of a Student law with two degrees of freedom.
_ROWS_AT_ONCE = 1024


class Forecast(NamedTuple):
    """A mean and sd, and the ends of the highest-density interval."""

    mean: Array
    sd: Array
    lower: Array
    upper: Array


class NormalMixture(NamedTuple):
    """Normal laws and their probabilities, each field `[nodes]`."""

    weight: AnyArray
    mean: AnyArray
    sd: AnyArray

    def below(self, x: Array) -> Array:
        """The distribution function."""
        return jnp.sum(self.weight * norm.cdf((x - self.mean) / self.sd))

    def summary(self, level: Array | float) -> Forecast:
        """Newton's method finds the interval that holds `level` and is equally dense at both ends."""
        mean = jnp.sum(self.weight * self.mean)
        sd = jnp.sqrt(jnp.sum(self.weight * (self.sd**2 + (self.mean - mean) ** 2)))
        offsets = self.mean - mean

        def improve(_: int, interval: tuple[Array, Array]) -> tuple[Array, Array]:
            middle, half = interval
            scores = [(middle + side * half - offsets) / self.sd for side in (-1, 1)]
            masses = [self.weight * norm.pdf(score) / self.sd for score in scores]
            held = jnp.sum(self.weight * (norm.cdf(scores[1]) - norm.cdf(scores[0])))
            widening = (level - held) / (half * jnp.sum(masses[0] + masses[1]))
            steepness = jnp.sum((masses[1] * scores[1] - masses[0] * scores[0]) / self.sd)
            shift = jnp.sum(masses[1] - masses[0]) / steepness
            return middle + jnp.clip(shift, -half / 3, half / 3), half * jnp.exp(
                jnp.clip(widening, -1, 1)
            )

        start = jnp.zeros_like(mean), sd * norm.ppf((1 + level) / 2).astype(sd.dtype)
        middle, half = lax.fori_loop(0, _NEWTON_STEPS, improve, start)
        return Forecast(mean, sd, mean + middle - half, mean + middle + half)


def combination(
    fit: CostFit, features: AnyArray, rows: Any = 1, noise: Any = 1, extra: Any = 0
) -> NormalMixture:
    """The law of `rows * intercept + coefficients . features`, plus independent noise.

    That noise has variance `noise * sigma**2 + extra`. So this is one row's cost, or with summed
    features a total, or with no rows and no noise a contrast of coefficients. In NumPy, `features`
    may be `[laws, features]`, with the other three `[laws, 1]`.
    """
    along = product((features - rows * fit.centre) / fit.scale, fit.basis.T)
    variance = (
        product(along**2, fit.variance.T)
        + rows**2 * fit.centre_variance
        + noise * fit.sigma**2
        + extra
    )
    mean = rows * fit.mean_cost + product(along, fit.mean.T)
    return NormalMixture(fit.weight, mean, variance**0.5)


@jax.jit
def summaries(laws: NormalMixture, level: AnyArray) -> Forecast:
    """The summary of each of `[laws, nodes]` mixtures that share their weights."""
    return jax.vmap(lambda *law: NormalMixture(laws.weight, *law).summary(level))(*laws[1:])


@entry
def _forecast(fit: CostFit, features: Array, noise: Array, level: AnyArray) -> Forecast:
    return lax.map(
        lambda row: combination(fit, row[0], 1, row[1]).summary(level),
        (features, noise),
        batch_size=_ROWS_AT_ONCE,
    )


def _rows_of(fit: CostFit, features: ArrayLike, weights: ArrayLike) -> tuple[Array, Array]:
    features = as_float(features).astype(fit.centre.dtype)
    if features.shape[1:] != fit.centre.shape:
        raise InputError(
            f"features has shape {features.shape}, but must be [rows, {len(fit.centre)}]."
        )
    return features, 1 / jnp.broadcast_to(jnp.asarray(weights, features.dtype), len(features))


def predict_cost(
    fit: CostFit, features: ArrayLike, *, weights: ArrayLike = 1.0, level: ArrayLike = 0.94
) -> Forecast:
    """Each new row's cost, `[rows]`. Infinite `weights` leave the noise out, giving the expected cost.

    >>> from jaxregret import fit_cost
    >>> fit = fit_cost([[0], [1], [2], [3], [4], [5]], [1, 3, 5, 7, 9, 11])
    >>> round(float(predict_cost(fit, [[10]]).mean[0]), 2)
    21.0
    """
    return _forecast(fit, *_rows_of(fit, features, weights), level)


@entry
def _sample(key: Array, fit: CostFit, features: Array, noise: Array, *, num_samples: int) -> Array:
    node_key, *keys = jax.random.split(key, 4)
    below = 1 - jax.random.uniform(node_key, (num_samples,), fit.weight.dtype)
    node = jnp.searchsorted(jnp.cumsum(fit.weight)[:-1], below, method="compare_all")
    slopes, level, scatter = (
        jax.random.normal(key, (num_samples, width), features.dtype)
        for key, width in zip(keys, (len(fit.centre), 1, len(features)), strict=True)
    )
    coefficients = product(fit.mean[node] + jnp.sqrt(fit.variance[node]) * slopes, fit.basis)
    expected = fit.mean_cost + jnp.sqrt(fit.centre_variance[node, None]) * level
    expected += product(coefficients, ((features - fit.centre[None]) / fit.scale[None]).T)
    return expected + fit.sigma[node, None] * jnp.sqrt(noise)[None] * scatter


def sample_cost(
    key: Array, fit: CostFit, features: ArrayLike, num_samples: int, *, weights: ArrayLike = 1.0
) -> Array:
    """Draws of new rows' costs, `[samples, rows]`. The rows of one draw share its parameters."""
    return _sample(key, fit, *_rows_of(fit, features, weights), num_samples=num_samples)
