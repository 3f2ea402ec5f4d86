"""The general exact method: any number of independent arms and any shapes, on merged panels."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import each_in_turn, pick
from jaxregret.decision.exact import series as fourier
from jaxregret.decision.exact.rule import Quadrature, merged, race
from jaxregret.decision.verdict import Integrals, Law

_FLOAT32_DEPTH = 14.0  # A deeper window would only hold rounding noise.


class Grid(NamedTuple):
    """How finely to integrate. The windows leave out a mass of about `exp(-depth)`."""

    terms: int
    panels: int
    depth: float

    def depth_in(self, dtype: np.dtype) -> float:
        """The depth that the dtype can use."""
        return self.depth if dtype == jnp.float64 else min(self.depth, _FLOAT32_DEPTH)

    def scores(self, dtype: np.dtype) -> Array:
        """The normal scores at which each arm's window is cut."""
        return jnp.asarray(
            np.linspace(-1, 1, self.panels + 1) * math.sqrt(2 * self.depth_in(dtype)), dtype
        )


class Tabulation(NamedTuple):
    """Every arm's series, and the points of its `x` at which to cut panels."""

    series: fourier.Series
    marks: Array


def tabulate(grid: Grid, law: Law) -> Tabulation:
    """The arms' distributions, ready to evaluate."""
    marks = jax.vmap(fourier.landmarks, (0, None))(lax.stop_gradient(law), grid.scores(law.a.dtype))
    depth = grid.depth_in(law.a.dtype)
    expand = partial(fourier.expand, depth=depth, terms=grid.terms)
    series = each_in_turn(lambda arm: expand(*arm), (law, marks[:, 0], marks[:, -1]))
    return Tabulation(series, marks)


def with_series_errors(
    grid: Grid, series: fourier.Series, cost: Array, found: Integrals
) -> Integrals:
    """Add what the omitted terms, and the mass outside the windows, can do."""
    mean = series.law.mean
    reach = jnp.minimum(jnp.exp(series.ceiling), (jnp.sum(mean) + cost) / mean)
    omitted = jnp.sqrt(reach) * series.last / (math.pi * series.s[:, -1].imag)
    outside = (
        safety.FACTORS.panel_window
        * math.exp(-grid.depth_in(cost.dtype))
        * jnp.minimum(1, series.period / 10)
    )
    return found._replace(
        regret_error=lax.stop_gradient(found.regret_error + jnp.sum(mean * (omitted + outside))),
        prob_error=lax.stop_gradient(found.prob_error + jnp.sum(series.last)),
    )


def _evaluate(series: fourier.Series, cost: Array, rule: Quadrature) -> tuple[Array, Array, Array]:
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


def compare(grid: Grid, table: Tabulation, cost: Array, best: Array) -> Integrals:
    """The regret of action `best`, and each action's chance of being best, at known costs."""
    series, law = table.series, table.series.law
    rule = merged(
        *lax.stop_gradient((law.mean[:, None] * jnp.exp(table.marks) - cost[:, None], cost))
    )
    survival, mass, start_x = jax.vmap(_evaluate, (0, 0, None))(series, cost, rule)
    start = rule.edges[0]
    excess = jnp.sum(law.mean * jax.vmap(fourier.expected_excess)(series, start_x))
    found = race(rule, survival, mass, excess + (start - pick(law.mean - cost, best)))

    # Below the start only the cheapest arms compete, each by the power of its left tail.
    all_below = jnp.prod(1 - survival[:, 0, 0])
    powers = jnp.where(cost == 0, law.a, 0)
    in_power_law = (cost == 0) & (start_x < series.floor + grid.depth_in(cost.dtype) / 4)
    unsettled = jnp.any((cost < 1e3 * start) & ~in_power_law)
    found = found._replace(
        prob_best=found.prob_best + all_below * powers / jnp.sum(powers),
        prob_error=found.prob_error + jnp.where(unsettled, jnp.abs(all_below), 0),
    )
    return with_series_errors(grid, series, cost, found)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def integrate(grid: Grid, law: Law, cost: Array, best: Array) -> Integrals:
    """`compare` from the arms' laws."""
    return compare(grid, tabulate(grid, law), cost, best)


@integrate.defjvp
def _integrate_jvp(
    grid: Grid, primals: tuple[Law, Array, Array], tangents: tuple[Law, Array, Array]
) -> tuple[Integrals, Integrals]:
    # The derivative of E[max] in a cost is -P(best). Differentiating the quadrature instead would
    # miss the mass below the first node, which has no weight in a regret but some in its slope.
    (law, cost, best), (d_law, d_cost, _) = primals, tangents
    value, linear = jax.linearize(
        lambda law, cost: compare(grid, tabulate(grid, law), cost, best), law, cost
    )
    d_regret = linear(d_law, jnp.zeros_like(cost)).regret
    d_regret += pick(d_cost, best) - jnp.sum(value.prob_best * d_cost)
    return value, linear(d_law, d_cost)._replace(regret=d_regret)
