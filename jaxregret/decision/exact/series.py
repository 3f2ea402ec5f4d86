"""One arm's distribution as a Fourier series in `x = log(revenue / mean)`.

The series is that of the density tilted by `exp(x / 2)`, which decays on both sides for every
law with a finite mean. Beyond the series' window both tails are known power laws.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.decision.arithmetic import circle_polynomial, phasor, reciprocal, scale
from jaxregret.decision.either import namespace
from jaxregret.decision.exact.moments import moments
from jaxregret.decision.verdict import Law
from jaxregret.model.arrays import AnyArray

# Ways to share a normal score between the conversion rate and the price.
_SHARES = np.radians([12.0, 45.0, 78.0])
_MOST_NOISE = 1e-3  # However poor the series, the power law starts well below the bulk.


class Series(NamedTuple):
    """The coefficients at the points `s`, and the range of `x` in which to use them.

    `last` is the size of the moment function at the highest frequency. It only falls beyond.
    """

    law: Law
    s: Array
    coefficients: Array
    period: Array
    floor: Array
    ceiling: Array
    last: Array


@jax.jit
def landmarks(law: Law, scores: Array) -> Array:
    """Roughly the tilted law's quantiles of `x` at these normal scores."""
    a, b, k = law.a + 0.5, law.b, law.k - 0.5
    for_rate, for_price = (
        jnp.outer(share(_SHARES).astype(scores.dtype), scores) for share in (np.cos, np.sin)
    )
    logit = ratio_reach(a, b, for_rate)
    rate = -jnp.log1p(b / (a + b) * jnp.expm1(-logit))
    distance = jnp.max(jnp.abs(rate - reach(k, -for_price)), axis=0)
    return _centre(law) + jnp.sign(scores) * distance


def reach(shape: AnyArray, score: AnyArray) -> AnyArray:
    """How far from its mode the log of a Gamma variable has fallen by `exp(-score**2 / 2)`."""
    xp = namespace(shape, score)
    step = xp.abs(score) / xp.sqrt(shape)
    return xp.where(score < 0, -step - 0.375 * step**2, xp.log1p(step + 0.4 * step**2))


def ratio_reach(above: AnyArray, below: AnyArray, score: AnyArray) -> AnyArray:
    """About the same for the ratio of Gamma variables of these two shapes."""
    xp = namespace(above, below, score)
    return xp.sign(score) * xp.hypot(reach(above, score), reach(below, -score))


def _centre(law: Law) -> Array:
    return jnp.log1p(0.5 * law.b / (law.a + law.b + 0.5) / law.a) - jnp.log1p(0.5 / (law.k - 1))


def expand(law: Law, low: Array, high: Array, depth: float, terms: int) -> Series:
    """The series on the window `[low, high]`, outside which the tilted mass is `exp(-depth)`."""
    s = _points(high - low, terms)
    return _series(law, s, moments(law, s), low, high - low, _centre(law), depth)


def from_grid(law: Law, transform: Array, low: Array, period: Array, depth: float) -> Series:
    """The series of any law, from the discrete transform of its tilted masses on the window."""
    s = _points(period, len(transform))
    return _series(
        law, s, transform * phasor(s.imag * low), low, period, jnp.zeros_like(low), depth
    )


def _points(period: Array, terms: int) -> Array:
    frequency = (jnp.arange(terms, dtype=period.dtype) + 0.5) * (2 * math.pi / period)
    return lax.complex(jnp.full_like(frequency, 0.5), frequency)


def _series(
    law: Law, s: Array, values: Array, low: Array, period: Array, centre: Array, depth: float
) -> Series:
    last = jnp.abs(lax.stop_gradient(values[-1]))
    # Undoing the tilt magnifies the series' noise leftwards. Here it meets the power law's error.
    noise = jnp.clip(last, math.exp(-depth), _MOST_NOISE)
    floor = jnp.maximum(low, lax.stop_gradient(centre) + 2 / 3 * jnp.log(noise))
    return Series(law, s, scale(values, 2 / period), period, floor, low + period, last)


def _clip(series: Series, x: Array) -> Array:
    return jnp.where(x < series.floor, series.floor, jnp.minimum(x, series.ceiling))


def _wrapped(series: Series) -> Array:
    """The weight with which the neighbouring periods leak into the window."""
    return 1 / (1 + jnp.exp(series.period / 2))


@jax.jit
def survival_and_density(series: Series, x: Array) -> tuple[Array, Array]:
    """The chance of exceeding each of the points `x`, and the density there."""
    inside = _clip(series, x)
    half_step = phasor(-math.pi * inside / series.period)

    def total(coefficients: Array) -> Array:
        waves = half_step * circle_polynomial(coefficients, half_step * half_step)
        return waves.real * jnp.exp(-inside / 2)

    survival = total(series.coefficients * reciprocal(series.s)) + _wrapped(series)
    below, above = x < series.floor, x > series.ceiling
    left_tail = (1 - survival) * jnp.exp(series.law.a * jnp.where(below, x - inside, 0))
    return (
        jnp.where(below, 1 - left_tail, jnp.where(above, 0, survival)),
        jnp.where(below, series.law.a * left_tail, jnp.where(above, 0, total(series.coefficients))),
    )


@jax.jit
def expected_excess(series: Series, x: Array) -> Array:
    """`E[max(revenue / mean - exp(x), 0)]` at one point."""
    inside, frequency = _clip(series, x), series.s.imag
    waves = (series.coefficients * phasor(-frequency * inside)).real
    total = jnp.sum(waves / (0.25 + frequency**2)) * jnp.exp(inside / 2)
    excess = (jnp.expm1(series.period / 2) - jnp.expm1(inside)) * _wrapped(series) - total
    below = x < series.floor
    decay = jnp.exp(jnp.where(below, series.law.a + 1, 1 - series.law.k) * (x - inside))
    shortfall = (excess + jnp.expm1(inside)) * decay
    return jnp.where(below, shortfall - jnp.expm1(jnp.minimum(x, inside)), excess * decay)
