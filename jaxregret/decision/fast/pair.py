"""The quickest method of all: two independent arms at known costs.

The wider arm's expected excess over any level is a short Fourier series. It is smooth on the scale
of the narrower arm, so the trapezoid rule over that arm converges geometrically.

The loops run over terms and nodes, and their bodies are scalar. Under `vmap` each step is
therefore one vectorised pass over the campaigns, with no reduction and no transpose.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import phasor, polynomial, reciprocal, scale, stack
from jaxregret.decision.exact.moments import large_shape_moments, large_shape_slopes
from jaxregret.decision.fast import bells
from jaxregret.decision.verdict import Integrals, Law

T = TypeVar("T")

_HARMONICS = bells.harmonics(16)
_POSITIONS = bells.midpoints(24)
POINTS = len(_HARMONICS) + len(_POSITIONS)


class _Arm(NamedTuple):
    law: Law
    profit: Array
    centre: Array
    period: Array
    spread: Array
    tail_shape: Array


def _describe(law: Law, cost: Array) -> _Arm:
    centre, period, sd, tail_shape = bells.outline(law)
    return _Arm(law, law.mean - cost, centre, period, sd * lax.stop_gradient(law.mean), tail_shape)


def _split(law: Law, cost: Array) -> tuple[_Arm, _Arm, Array]:
    """The arm with the narrower profit, the other arm, and that other arm's index."""
    arms = _describe(law, cost)
    first_is_wide = arms.spread[0] > arms.spread[1]
    narrow = jax.tree.map(lambda field: jnp.where(first_is_wide, field[1], field[0]), arms)
    wide = jax.tree.map(lambda field: jnp.where(first_is_wide, field[0], field[1]), arms)
    return narrow, wide, jnp.where(first_is_wide, 0, 1).astype(jnp.int32)


def _by_term(arm: _Arm, term: Callable[..., T], *series: Array) -> T:
    """Loop `term(s, ...)` over the arm's frequencies."""

    def at(step: tuple[Array, ...]) -> T:
        return term(lax.complex(jnp.full_like(arm.period, 0.5), step[0] / arm.period), *step[1:])

    return lax.map(at, (_HARMONICS.astype(arm.period.dtype), *series))


@jax.jit
def _moments(arm: _Arm) -> Array:
    return _by_term(arm, lambda s: large_shape_moments(arm.law, s, arm.centre))


def _real_series(terms: Array, half_step: Array) -> Array:
    return (half_step * polynomial(list(terms), half_step * half_step)).real


@partial(jax.jit, static_argnames="combine")
def _expectations(
    narrow: _Arm,
    wide: _Arm,
    wide_is_best: Array,
    series: Sequence[Array],
    combine: Callable[..., Array],
) -> Array:
    """The mean over the narrow arm of `combine(loss, the wide arm's chance to win)`."""
    narrow_moments, wide_moments = series

    def integrated(s: Array, moment: Array) -> tuple[Array, Array]:
        term = scale(moment, 2 / wide.period)
        return term * reciprocal(s), scale(term, 1 / (0.25 + s.imag**2))

    survival_terms, excess_terms = _by_term(wide, integrated, wide_moments)
    low, high = (jnp.expm1(wide.centre + side * wide.period) for side in (-0.5, 0.5))
    top = jnp.expm1(wide.period / 2)
    wrapped = 1 / (2 + top)

    def add_node(total: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
        position, waves = node
        growth = jnp.expm1(narrow.centre + narrow.period * position)
        tilted = sum((term * wave).real for term, wave in zip(narrow_moments, waves, strict=True))
        weight = tilted * lax.rsqrt(1 + growth)
        # The wide arm ties with this node when its revenue is `1 + level` times its mean.
        level = (narrow.law.mean * growth + (narrow.profit - wide.profit)) / wide.law.mean
        inside = jnp.clip(level, low, high)
        half_step = phasor((wide.centre - jnp.log1p(inside)) * (math.pi / wide.period))
        untilt = lax.rsqrt(1 + inside)
        survival = _real_series(survival_terms, half_step) * untilt + wrapped
        excess = (top - inside) * wrapped
        excess -= _real_series(excess_terms, half_step) * untilt * (1 + inside)
        beyond = jnp.where(level < low, low - level, 0)
        loss = excess + beyond + jnp.where(wide_is_best, level, 0)
        return total + combine(weight * wide.law.mean * loss, weight * survival), None

    waves = np.exp(-1j * np.outer(_POSITIONS, _HARMONICS)) * (2 / len(_POSITIONS))
    nodes = jnp.asarray(_POSITIONS, top.dtype), jnp.asarray(waves, wide_moments.dtype)
    return lax.scan(add_node, jnp.zeros_like(combine(top, top)), nodes)[0]


def _integrate(law: Law, cost: Array, best: Array) -> Integrals:
    narrow, wide, wide_index = _split(law, cost)
    series = _moments(narrow), _moments(wide)
    # One complex sum, since XLA would repeat the shared work for two real ones.
    both = _expectations(narrow, wide, best == wide_index, series, lax.complex)
    regret, wide_wins = both.real, both.imag
    prob_best = jnp.where(jnp.arange(2, dtype=jnp.int32) == wide_index, wide_wins, 1 - wide_wins)

    shape = jnp.minimum(narrow.tail_shape, wide.tail_shape)
    last = jnp.abs(series[0][-1]) + jnp.abs(series[1][-1])
    factors, tail = safety.FACTORS, (bells.LEAST_SHAPE / shape) ** 7
    base = jnp.where(tail > 1, jnp.inf, factors.pair_window + factors.pair_cut * last)
    size = jnp.maximum(wide.spread, jnp.abs(narrow.profit - wide.profit))
    errors = size * (base + factors.pair_tail * tail), base + factors.pair_tail_chance * tail
    return Integrals(regret, prob_best, *lax.stop_gradient(errors))


def _loss_alone(loss: Array, _: Array) -> Array:
    return loss


def _regret_slopes(law: Law, cost: Array, best: Array) -> tuple[Integrals, Law, Array]:
    """The integrals, and the regret's derivatives in the law and the cost.

    The regret is linear in each arm's moments, so a derivative is one more pass over the nodes
    with the moments' derivative in their place. Reverse mode would cost six times as much.
    """
    found = _integrate(law, cost, best)
    narrow, wide, wide_index = _split(law, cost)
    series = _moments(narrow), _moments(wide)

    def regret(*series: Array) -> Array:
        return _expectations(narrow, wide, best == wide_index, series, _loss_alone)

    def directions(arm: _Arm, values: Array) -> list[Array]:
        """The moments' derivatives in `a`, `b`, `k` and the log of the mean."""
        return _by_term(
            arm, lambda s, m: [m * by for by in (*large_shape_slopes(arm.law, s), s)], values
        )

    _, in_narrow = jax.linearize(lambda values: regret(values, series[1]), series[0])
    _, in_wide = jax.linearize(lambda values: regret(series[0], values), series[1])
    *of_narrow, by_narrow_scale = lax.map(in_narrow, stack(directions(narrow, series[0])))
    of_wide = lax.map(in_wide, stack(directions(wide, series[1])[:3]))

    arm = jnp.arange(2, dtype=jnp.int32)
    of_cost = (arm == best).astype(cost.dtype) - found.prob_best
    # Scaling all money scales the regret, which fixes the one derivative that is left.
    by_wide_scale = found.regret - by_narrow_scale - of_cost[1] * (cost[1] - cost[0])
    pairs = zip(
        (*of_wide, by_wide_scale / wide.law.mean),
        (*of_narrow, by_narrow_scale / narrow.law.mean),
        strict=True,
    )
    return found, Law(*(jnp.where(arm == wide_index, *pair) for pair in pairs)), of_cost


@jax.custom_jvp
def integrate(law: Law, cost: Array, best: Array) -> Integrals:
    """The regret of action `best`. The error estimates are infinite where the method does not hold."""
    return _integrate(law, cost, best)


@integrate.defjvp
def _integrate_jvp(
    primals: tuple[Law, Array, Array], tangents: tuple[Law, Array, Array]
) -> tuple[Integrals, Integrals]:
    found, of_law, of_cost = _regret_slopes(*primals)
    _, d_found = jax.jvp(partial(_integrate, best=primals[2]), primals[:2], tangents[:2])
    products = map(jnp.multiply, (*of_law, of_cost), (*tangents[0], tangents[1]))
    return found, d_found._replace(regret=jnp.sum(sum(products)))
