"""Gamma variables at a fixed cost, as a smooth function of the shape and of shared noise.

`jax.random.gamma` runs a rejection loop for each element. Here a normal draw goes through the
quantile map of `log G`, a polynomial whose coefficients depend on the shape alone. Under `vmap`
with one key the noise is drawn once, and gradients in the shape are plain pathwise derivatives.
"""

import math
from functools import cache
from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import chebyshev, legendre
from numpy.typing import NDArray

from jaxregret.decision.arithmetic import phasor, polynomial

# The map's degrees in the normal score and in 1 / sqrt(shape). They hold the distribution
# function within 1e-6 of the true one at shape 1, and 1e-8 from shape 2.
_SCORE_DEGREE, _SHAPE_DEGREE = 18, 12
_LARGEST_SCORE = 6.8  # What 32 random bits can reach.


def _quantile_curve(shape: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Normal scores, and the values of `sqrt(shape) * log(G / shape)` that have them."""
    root = math.sqrt(shape)
    edges = np.linspace(-10 - 40 / root, root * math.log1p(10 / root + 50 / shape), 401)
    points, weights = legendre.leggauss(8)
    z = (edges[:-1, None] + (edges[1] - edges[0]) * (points + 1) / 2) / root
    mass = np.exp(shape * (z - np.expm1(z))) @ weights
    below, above = np.cumsum(mass)[:-1], np.cumsum(mass[::-1])[::-1][1:]
    tail = np.minimum(below, above) / mass.sum()
    keep = tail > NormalDist().cdf(-_LARGEST_SCORE - 0.2)
    scores = np.array([NormalDist().inv_cdf(p) for p in tail[keep]])
    return np.where((below < above)[keep], scores, -scores), edges[1:-1][keep]


@cache
def _quantile_table() -> NDArray[np.floating]:
    """Coefficients by power of `2 / sqrt(shape) - 1` and of the scaled score, for shapes from 1."""
    nodes = chebyshev.chebpts1(_SHAPE_DEGREE + 1)
    rows = []
    for node in nodes:
        scores, values = _quantile_curve((2 / (node + 1)) ** 2)
        weight = np.exp(-(scores**2) / 4)  # Errors count where the probability is.
        fit = chebyshev.chebfit(scores / _LARGEST_SCORE, values, _SCORE_DEGREE, w=weight)
        rows.append(chebyshev.cheb2poly(fit))
    return np.linalg.solve(np.vander(nodes, increasing=True), rows)


def exponentials(key: Array, shape: tuple[int, ...]) -> Array:
    """Standard exponential draws. Float32's logarithm vectorises, and keeps the tail's digits."""
    bits = jax.random.bits(key, shape, jnp.uint32)
    return -jnp.log((bits.astype(jnp.float32) + 0.5) * 2.0**-32)


def normals(key: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Standard normal draws by Box and Muller's transform."""
    radius_key, angle_key = jax.random.split(key)
    half = (*shape[:-1], (shape[-1] + 1) // 2)
    radius = jnp.sqrt(2 * exponentials(radius_key, half)).astype(dtype)
    turn = phasor(
        jax.random.bits(angle_key, half, jnp.uint32).astype(dtype) * (math.tau * 2.0**-32)
    )
    return jnp.concatenate([radius * turn.real, radius * turn.imag], axis=-1)[..., : shape[-1]]


def _quantiles(shape: Array, normal: Array, exponential: Array) -> Array:
    """Only a shape below 1 uses the exponential draws: its `G` is that of `shape + 1` times a
    power of a uniform variable.
    """
    small = shape < 1
    width = lax.rsqrt(jnp.where(small, shape + 1, shape))
    table = jnp.asarray(_quantile_table(), shape.dtype)
    coefficients = width * polynomial(list(table), 2 * width - 1)
    shift, power = jnp.where(small, jnp.log1p(1 / shape), 0), jnp.where(small, 1 / shape, 0)
    boost = shift - power * exponential.astype(shape.dtype)
    return polynomial(list(coefficients), normal / _LARGEST_SCORE) + boost


@jax.custom_jvp
def log_ratio(shape: Array, normal: Array, exponential: Array) -> Array:
    """Turn fixed noise into draws of `log(G / shape)`, for `G` from Gamma(shape)."""
    return _quantiles(shape, normal, exponential)


@log_ratio.defjvp
def _log_ratio_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # Reverse mode then sums over the draws once, and not once for each coefficient.
    shape, *noise = primals
    value, slope = jax.jvp(lambda at: _quantiles(at, *noise), (shape,), (jnp.ones_like(shape),))
    return value, slope * tangents[0]


def parameters(shapes: Array, normal: Array, exponential: Array) -> tuple[Array, Array]:
    """One arm's log odds of buying, and the log of its price rate over that rate's mean."""
    buying, not_buying, rate = map(log_ratio, shapes, normal, exponential)
    return jnp.log(shapes[0] / shapes[1]) + (buying - not_buying), rate
