"""A bell-shaped distribution as a short Fourier series on a window that holds it.

The frequencies are odd multiples of `pi / period`. The series then changes sign from one period to
the next, and integrates to the distribution function with no linear term.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import each_in_turn, horner, phasor, scale, stack
from jaxregret.decision.exact.moments import large_shape_moments, moments
from jaxregret.decision.exact.series import landmarks
from jaxregret.decision.verdict import Law

REACH = 6.25  # Half a normal law's window, in standard deviations.
# What skew adds to the window's width and centre.
_SKEW_WIDTH, _SKEW_SHIFT = 10.0, 5.0
# The tail shapes below which the formulas for many buyers, and those for few, do not hold.
LEAST_SHAPE, LEAST_SKEWED_SHAPE = 12.0, 3.0
_SKEWED_ROUNDINGS = 150  # What those for few lose of a probability, in units of epsilon.


class Bell(NamedTuple):
    """Each arm's distribution of some `x`, on the window `centre +- period / 2`.

    `waves` is `[arms, terms]`: the characteristic function of `x - centre` at the harmonics.
    `error` is about how wrong a probability may be.
    """

    waves: Array
    centre: Array
    period: Array
    error: Array

    @property
    def ends(self) -> tuple[Array, Array]:
        """The window's lower and upper end."""
        return self.centre - self.period / 2, self.centre + self.period / 2


def harmonics(terms: int) -> np.ndarray:
    """The frequencies for a period of 1."""
    return 2 * math.pi * (np.arange(terms) + 0.5)


def midpoints(count: int) -> np.ndarray:
    """The nodes of the midpoint rule from -1/2 to 1/2."""
    return (np.arange(count) + 0.5) / count - 0.5


def outline(law: Law) -> tuple[Array, Array, Array, Array]:
    """The centre and period of a window for `log(revenue / mean)`, its sd, and its tail shape.

    The tails are no heavier than those of a Gamma law of that shape.
    """
    a, b, k, _ = lax.stop_gradient(law)
    variance = b / (a + b) / a + 1 / k
    third_cumulant = 1 / k**2 - 1 / a**2 + 1 / (a + b) ** 2
    least = jnp.minimum(a, k)
    tail_shape, sd = least * jnp.minimum(least * variance, 1), jnp.sqrt(variance)
    period = sd * (2 * REACH + _SKEW_WIDTH / tail_shape)
    return _SKEW_SHIFT * third_cumulant / variance, period, sd, tail_shape


def of_law(law: Law, terms: int, *, skewed: bool) -> Bell:
    """The bells of `log(revenue / mean)`. `skewed` takes the dearer formulas that few buyers need."""
    centre, period, _, shape = outline(law)
    if skewed:
        scores = jnp.array([-1, 1], period.dtype) * (REACH + 0.25)
        untilted = lax.stop_gradient(law._replace(a=jnp.maximum(law.a - 0.5, 0.5)))
        low, high = jax.vmap(landmarks, (0, None), 1)(untilted, scores)
        centre, period = (low + high) / 2, high - low

    def of_arm(arm: tuple[Law, Array, Array]) -> Array:
        law, centre, period = arm
        frequency = harmonics(terms).astype(period.dtype) / period
        s = lax.complex(jnp.zeros_like(frequency), frequency)
        if skewed:
            return moments(law, s) * phasor(-frequency * centre)
        return large_shape_moments(law, s, centre)

    waves = each_in_turn(of_arm, (law, centre, period))
    least = LEAST_SKEWED_SHAPE if skewed else LEAST_SHAPE
    error = safety.FACTORS.window + safety.FACTORS.tail * (least / shape) ** 4
    if skewed:
        error += _SKEWED_ROUNDINGS * float(jnp.finfo(period.dtype).eps)
    return with_cut(Bell(waves, centre, period, jnp.where(shape < least, jnp.inf, error)))


def of_masses(masses: Array, centre: Array, period: Array, error: Array) -> Bell:
    """The bells that have these `[arms, points]` masses at their windows' midpoints."""
    points = masses.shape[-1]
    angles = np.outer(midpoints(points), harmonics(points // 2))
    basis = np.hstack([np.cos(angles), np.sin(angles)]).astype(masses.dtype)
    waves = lax.complex(*jnp.split(jnp.matmul(masses, basis, precision="highest"), 2, axis=-1))
    return with_cut(Bell(waves, centre, period, error))


def with_cut(bell: Bell) -> Bell:
    """Add the error of the terms that are left out."""
    last = lax.stop_gradient(bell.waves[:, -1])
    return bell._replace(
        error=bell.error + safety.FACTORS.cut * (jnp.abs(last.real) + jnp.abs(last.imag))
    )


def at(bell: Bell, x: Array) -> tuple[Array, Array]:
    """The distribution function and the density at `[arms, points]`."""
    position = (x - bell.centre[:, None]) * (1 / bell.period)[:, None]
    below, density = _series(bell.waves, position)
    return below, density * (1 / bell.period)[:, None]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def density_of(make: Callable[[Law], Bell], law: Law, bell: Bell, x: Array) -> Array:
    """The density of `bell`, which is `make(law)`, at so many fixed points that a rule pays."""
    return at(bell, x)[1]


@density_of.defjvp
def _density_of_jvp(
    make: Callable[[Law], Bell], primals: tuple[Law, Bell, Array], tangents: tuple[Law, Bell, Array]
) -> tuple[Array, Array]:
    # An arm has only three shapes. A series for each is quicker than one transposed series.
    (law, bell, x), d_law = primals, tangents[0]
    _, linear = jax.linearize(make, law)

    def by_shape(direction: Array) -> Array:
        step = Law(*(jnp.full_like(law.a, part) for part in direction))
        return at(bell._replace(waves=linear(step).waves), x)[1]

    slopes = each_in_turn(by_shape, jnp.eye(3, len(law), dtype=x.dtype))
    return at(bell, x)[1], jnp.sum(slopes * stack(d_law[:3])[:, :, None], axis=0)


def _sum(waves: Array, position: Array, *, integrated: bool, unroll: bool = True) -> Array:
    """The series, or its integral less a half. It is 0 outside the window."""
    if integrated:
        waves = scale(1j * waves, 1 / harmonics(waves.shape[-1]).astype(position.dtype)[None])
    half_step = phasor(-math.pi * position)
    total = (half_step * horner(waves, half_step * half_step, unroll=unroll)).real
    # XLA repeats a sum inside each of its consumers, unless it ends with a division.
    return total / jnp.where(jnp.abs(position) < 0.5, 0.5, jnp.inf)


@jax.custom_jvp
@jax.jit
def _series(waves: Array, position: Array) -> tuple[Array, Array]:
    flat = jnp.where(jnp.abs(position) < 0.5, 0.5, (position > 0).astype(position.dtype))
    return flat + _sum(waves, position, integrated=True), _sum(waves, position, integrated=False)


@_series.defjvp
def _series_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (waves, position), (d_waves, d_position) = primals, tangents
    below, density = _series(waves, position)
    frequency = harmonics(waves.shape[-1]).astype(position.dtype)[None]
    slope = _series(scale(-1j * waves, frequency), position)[1]
    change = partial(_sum, d_waves, position, unroll=False)
    return (below, density), (
        change(integrated=True) + density * d_position,
        change(integrated=False) + slope * d_position,
    )
