"""The general exact method: any number of arms and any shapes, by one integral on panels.

With `S_j` the survival function of arm `j`'s profit `Y_j`, and `y0` below the likely maximum:

    E[max] = y0 + sum_j E[(Y_j - y0)+] - integral_y0 (sum_j S_j - P(any Y_j > y)) dy

The sum carries the heavy tails. The integrand needs two arms above `y`, so it dies quickly.
"""

import math
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Legendre

from jaxregret.decision.exact import series as fourier
from jaxregret.decision.verdict import Integrals, Law

_POINTS = 9  # Lobatto points a panel. Its ends are among them, which the error estimate needs.
_FLOAT32_DEPTH = 14.0  # A deeper window would only hold rounding noise.
# Factors on two error estimates. With them no random hard case came within half of its bound.
_QUADRATURE_SAFETY, _WINDOW_SAFETY = 4, 10


class Grid(NamedTuple):
    """How finely to integrate. The windows leave out a mass of about `exp(-depth)`."""

    terms: int
    panels: int
    depth: float


class _Rule(NamedTuple):
    """Panel edges, and each node's offset in its panel and its weight, as `[points, panels]`."""

    edges: Array
    offsets: Array
    weights: Array


def _lobatto(dtype: np.dtype) -> tuple[Array, Array]:
    """Points and weights on [0, 1], as `[points, 1]`."""
    legendre = Legendre.basis(_POINTS - 1)
    x = np.concatenate([[-1.0], legendre.deriv().roots().real, [1.0]])[:, None]
    weights = 1 / (_POINTS * (_POINTS - 1) * legendre(x) ** 2)
    return jnp.asarray((x + 1) / 2, dtype), jnp.asarray(weights, dtype)


def _rule(cuts: Array, cost: Array) -> _Rule:
    """Merge every arm's cuts, from the highest of the lowest to the second highest of all.

    Distributions are smooth in log revenue, so nodes are spaced in the log revenue of the
    cheapest arm that reaches the panel.
    """
    start, tops = jnp.max(cuts[:, 0]), cuts[:, -1]
    end = jnp.max(jnp.where(jnp.arange(len(tops)) == jnp.argmax(tops), start, tops))
    edges = jnp.clip(jnp.sort(cuts.ravel())[len(cuts) - 1 : -1], start, end)
    reaches = tops[:, None] > edges[None, :-1]
    revenue = edges[:-1] + jnp.min(jnp.where(reaches, cost[:, None], jnp.max(cost)), axis=0)
    span = jnp.log1p(jnp.diff(edges) / revenue)[None]
    points, weights = _lobatto(cuts.dtype)
    offsets = revenue[None] * jnp.expm1(span * points)
    return _Rule(edges, offsets, (revenue[None] + offsets) * span * weights)


def _evaluate(series: fourier.Series, cost: Array, rule: _Rule) -> tuple[Array, Array, Array]:
    """One arm's survival function and probability mass at the nodes, and its `x` at the start."""
    mean, edges = series.law.mean, rule.edges[None, :-1]
    revenue, above_mean = edges + cost, edges - (mean - cost)
    # Two equal forms of log(revenue / mean). Each keeps its digits where the other does not.
    near = above_mean > -mean / 2
    edge_x = jnp.where(
        near, jnp.log1p(jnp.where(near, above_mean, 0) / mean), jnp.log(revenue / mean)
    )
    x = edge_x + jnp.log1p(rule.offsets / revenue)
    survival, density = fourier.survival_and_density(series, x.ravel())
    mass = density.reshape(x.shape) * rule.weights / (revenue + rule.offsets)
    return survival.reshape(x.shape), mass, edge_x[0, 0]


def _either(first: Array, second: Array) -> Array:
    return first + second - first * second


def _rivals(survival: Array) -> tuple[Array, Array]:
    """For each arm the chance that another is higher, and the integrand, without cancellation."""
    none = jnp.zeros_like(survival[0])
    earlier = jnp.stack(list(accumulate(survival[:-1], _either, initial=none)))
    later = jnp.stack(list(accumulate(survival[:0:-1], _either, initial=none))[::-1])
    return _either(earlier, later), jnp.sum(survival * earlier, axis=0)


def _quadrature_errors(rule: _Rule, integrand: Array, decline: Array) -> tuple[Array, Array]:
    """Test the rule on each panel, where the integrand's derivative gives two identities."""
    widths = jnp.diff(rule.edges)
    missed = jnp.abs(jnp.sum(decline, axis=0) - (integrand[0] - integrand[-1]))
    by_parts = widths * integrand[-1] + jnp.sum(
        rule.offsets * decline - rule.weights * integrand, axis=0
    )
    in_money = _QUADRATURE_SAFETY * jnp.abs(by_parts) + missed * jnp.minimum(
        widths, rule.edges[:-1]
    )
    return jnp.sum(in_money), jnp.sum(missed)


def _series_error(series: fourier.Series, cost: Array, depth: float) -> Array:
    """What the omitted terms and the mass outside the windows can add to a regret."""
    mean = series.law.mean
    reach = jnp.minimum(jnp.exp(series.ceiling), (jnp.sum(mean) + cost) / mean)
    omitted = jnp.sqrt(reach) * series.last / (math.pi * series.s[:, -1].imag)
    outside = _WINDOW_SAFETY * math.exp(-depth) * jnp.minimum(1, series.period / 10)
    return jnp.sum(mean * (omitted + outside))


def _integrate(grid: Grid, law: Law, cost: Array, best: Array) -> Integrals:
    depth = grid.depth if cost.dtype == jnp.float64 else min(grid.depth, _FLOAT32_DEPTH)
    scores = jnp.asarray(np.linspace(-1, 1, grid.panels + 1) * math.sqrt(2 * depth), cost.dtype)
    marks = jax.vmap(fourier.landmarks, (0, None))(lax.stop_gradient(law), scores)
    # A loop, not vmap: XLA would recompute the coefficients inside each of their consumers.
    series = lax.map(
        lambda arm: fourier.expand(*arm, depth, grid.terms), (law, marks[:, 0], marks[:, -1])
    )
    rule = _rule(*lax.stop_gradient((law.mean[:, None] * jnp.exp(marks) - cost[:, None], cost)))
    survival, mass, start_x = jax.vmap(_evaluate, (0, 0, None))(series, cost, rule)
    beaten, integrand = _rivals(survival)

    start = rule.edges[0]
    excess = jnp.sum(law.mean * jax.vmap(fourier.expected_excess)(series, start_x))
    regret = excess + (start - (law.mean - cost)[best]) - jnp.sum(rule.weights * integrand)

    # Below the start only the cheapest arms compete, each by the power of its left tail.
    above_start, lost = survival[:, 0, 0], mass * beaten
    all_below = jnp.prod(1 - above_start)
    powers = jnp.where(cost == 0, law.a, 0)
    prob_best = above_start - jnp.sum(lost, axis=(1, 2)) + all_below * powers / jnp.sum(powers)
    in_power_law = (cost == 0) & (start_x < series.floor + depth / 4)
    unsettled = jnp.any((cost < 1e3 * start) & ~in_power_law)

    regret_error, prob_error = _quadrature_errors(rule, integrand, jnp.sum(lost, axis=0))
    regret_error += _series_error(series, cost, depth)
    prob_error += jnp.sum(series.last) + jnp.where(unsettled, all_below, 0)
    return Integrals(regret, prob_best, *lax.stop_gradient((regret_error, prob_error)))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def integrate(grid: Grid, law: Law, cost: Array, best: Array) -> Integrals:
    """The regret of action `best`, and each action's chance of being best."""
    return _integrate(grid, law, cost, best)


@integrate.defjvp
def _integrate_jvp(
    grid: Grid, primals: tuple[Law, Array, Array], tangents: tuple[Law, Array, Array]
) -> tuple[Integrals, Integrals]:
    # The derivative of E[max] in a cost is -P(best). Differentiating the quadrature instead would
    # miss the mass below the first node, which has no weight in a regret but some in its slope.
    (law, cost, best), (d_law, d_cost, _) = primals, tangents
    value, linear = jax.linearize(lambda *args: _integrate(grid, *args, best), law, cost)
    d_regret = linear(d_law, jnp.zeros_like(cost)).regret
    d_regret += d_cost[best] - jnp.sum(value.prob_best * d_cost)
    return value, linear(d_law, d_cost)._replace(regret=d_regret)
