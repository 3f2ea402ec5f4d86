"""Bayesian linear regression with its exact posterior.

With standardised features `x`, and `s` the cost's sd:

    cost ~ Normal(intercept + coefficients . x, sigma)      intercept ~ Normal(mean cost, 2 s)
    coefficients ~ Normal(0, 2.5 s)                         sigma ~ HalfNormal(s)

Given `sigma` all is Gaussian, so the posterior is a mixture over a grid of `sigma`.

The algebra serves NumPy and JAX arrays alike. The command gives it NumPy's, since the number of
terms changes from file to file, and each would be compiled anew.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxregret.cost.triangle import triangle_of
from jaxregret.decision.boundary import entry
from jaxregret.decision.either import constant, namespace, product
from jaxregret.errors import InputError
from jaxregret.model.arrays import AnyArray, ArrayLike

_COEFFICIENT_SDS, _INTERCEPT_SDS = 2.5, 2.0
_NODES, _SCAN, _ZOOMS = 64, 192, 3
_DEPTH = 25.0  # The grid covers the log density down to this far below its peak.
_ROUNDINGS = 100  # A spread below this many roundings of the values is no spread.


class CostFit(NamedTuple):
    """The posterior. Along `basis`, the standardised coefficients are independent given `sigma`.

    Attributes:
        centre: The features' means, `[features]`.
        scale: Their sds.
        basis: `[directions, features]`.
        sigma: The noise's possible sds, `[nodes]`.
        weight: Their probabilities.
        mean: The coefficients' means along the basis, `[nodes, directions]`.
        variance: Their variances.
        mean_cost: The posterior mean of the cost at `centre`.
        centre_variance: Its variance, `[nodes]`.
    """

    centre: Array
    scale: Array
    basis: Array
    sigma: Array
    weight: Array
    mean: Array
    variance: Array
    mean_cost: Array
    centre_variance: Array

    @property
    def coefficients(self) -> Array:
        """The posterior mean of the cost of one unit of each feature."""
        return product(product(self.weight, self.mean), self.basis) / self.scale

    @property
    def intercept(self) -> Array:
        """The posterior mean of the cost where every feature is 0."""
        return self.mean_cost - product(self.coefficients, self.centre)


def as_float(values: ArrayLike) -> Array:
    """Floats keep their precision, and everything else gets JAX's default."""
    floating = jnp.issubdtype(getattr(values, "dtype", int), jnp.floating)
    return jnp.asarray(values, None if floating else float)


def absorb(triangle: AnyArray, features: AnyArray, cost: AnyArray, weights: AnyArray) -> AnyArray:
    """Add rows to the QR triangle of `[1, features, cost]`, which is all that the posterior needs."""
    xp = namespace(triangle)
    rows = xp.column_stack([xp.ones_like(cost), features, cost])
    counted = weights[:, None] != 0
    rows = xp.where(counted, rows, 0) * xp.sqrt(xp.where(counted, weights[:, None], 1))
    return triangle_of(xp.concatenate([triangle, rows]))


def posterior_of(triangle: AnyArray, count: AnyArray, coefficient_sd: AnyArray = None) -> CostFit:
    """The posterior from the triangle of `count` rows."""
    xp = namespace(triangle)
    resolution = _ROUNDINGS * float(xp.finfo(triangle.dtype).eps)
    total, means, centred = triangle[0, 0] ** 2, triangle[0, 1:] / triangle[0, 0], triangle[1:, 1:]
    sds = xp.sqrt(xp.sum(centred**2, axis=0) / total)
    varies = sds[:-1] > resolution * xp.abs(means[:-1])
    scale = xp.where(varies, sds[:-1], 1)
    floor = resolution * (sds[-1] + xp.abs(means[-1])) + 1e-15
    spread = xp.maximum(sds[-1], 10 * floor)
    tau = _COEFFICIENT_SDS * spread if coefficient_sd is None else coefficient_sd

    left, singular, basis = xp.linalg.svd(centred[:-1, :-1] * (varies / scale)[None])
    singular = xp.where(singular > resolution * xp.sqrt(total), singular, 0)[None]
    effects = product(centred[:-1, -1], left)[None]
    # An exact fit would push sigma to 0. Rounding is the least noise that the data can have.
    residual = centred[-1, -1] ** 2 + count * floor**2

    def log_density(log_sigma: AnyArray) -> AnyArray:
        noise = xp.exp(2 * log_sigma)
        marginal = noise[:, None] + (tau * singular) ** 2
        misfit = xp.sum(xp.log(marginal) + effects**2 / marginal, axis=1) + residual / noise
        misfit += noise / spread**2 + xp.log(noise + total * (_INTERCEPT_SDS * spread) ** 2)
        return -misfit / 2 - (count - 2 - len(scale)) * log_sigma

    # All of log sigma is scanned, since it can have two modes, and the bulk is then zoomed into.
    low = xp.log(floor / 10)
    high = xp.log(spread) + math.log(8) + xp.maximum(xp.log(total / count), 0) / 2
    for _ in range(_ZOOMS):
        grid = constant(xp.linspace(low, high, _SCAN))
        density = log_density(grid)
        bulk, step = density > xp.max(density) - _DEPTH, grid[1] - grid[0]
        low = xp.min(xp.where(bulk, grid, xp.inf)) - step
        high = xp.max(xp.where(bulk, grid, -xp.inf)) + step
    grid = xp.linspace(low, high, _NODES)

    noise, density = xp.exp(2 * grid), log_density(grid)
    weight = xp.exp(density - xp.max(density))
    variance = 1 / (singular**2 / noise[:, None] + tau**-2)
    return CostFit(
        centre=means[:-1],
        scale=scale,
        basis=basis,
        sigma=xp.exp(grid),
        weight=weight / xp.sum(weight),
        mean=variance * singular * effects / noise[:, None],
        variance=variance,
        mean_cost=means[-1],
        centre_variance=1 / (total / noise + (_INTERCEPT_SDS * spread) ** -2),
    )


def fit_cost(
    features: ArrayLike,
    cost: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    coefficient_sd: ArrayLike | None = None,
) -> CostFit:
    """The exact posterior of a linear model of cost. It works under `jit` and `vmap`.

    Its derivatives need some noise, and features that neither repeat one another nor have equal
    singular values once they are standardised.

    Args:
        features: `[rows, features]`.
        cost: `[rows]`.
        weights: Each row's precision, so that its noise is `sigma / sqrt(weight)`. A weight of 0
            leaves a row out, which lets segments of different sizes share one array.
        coefficient_sd: The prior sd of a standardised coefficient. The default is 2.5 times the
            cost's sd, so that the currency does not matter.

    >>> fit = fit_cost([[0], [1], [2], [3], [4], [5]], [1, 3, 5, 7, 9, 11])
    >>> round(float(fit.coefficients[0]), 3), round(float(fit.intercept), 3)
    (2.0, 1.0)
    """
    features, cost = as_float(features), as_float(cost)
    weights = jnp.ones_like(cost) if weights is None else as_float(weights)
    if (
        features.ndim != 2
        or features.size == 0
        or not features.shape[:1] == cost.shape == weights.shape
    ):
        raise InputError(
            f"features, cost and weights have shapes {features.shape}, {cost.shape} and "
            f"{weights.shape}, but must be [rows, features], [rows] and [rows]."
        )
    return _fit(features, cost, weights, coefficient_sd)


@entry
def _fit(features: Array, cost: Array, weights: Array, coefficient_sd: Any) -> CostFit:
    dtype, size = jnp.result_type(features, cost), features.shape[1] + 2
    triangle = absorb(jnp.zeros((size, size), dtype), features, cost, weights.astype(dtype))
    return posterior_of(triangle, jnp.sum(weights > 0, dtype=dtype), coefficient_sd)
