"""Quadrature on panels, and the race between arms that is integrated with it."""

from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import Legendre

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import stack
from jaxregret.decision.verdict import Integrals

POINTS = 9  # Lobatto points a panel. Its ends are among them, which the error estimate needs.


class Quadrature(NamedTuple):
    """Panel edges, each panel's distance from its origin, and `[points, panels]` nodes."""

    edges: Array
    distances: Array
    offsets: Array
    weights: Array


def log_spaced(edges: Array, distances: Array) -> Quadrature:
    """Lobatto's rule on each panel, in the logarithm of the distance from the panel's origin."""
    legendre = Legendre.basis(POINTS - 1)
    roots = np.concatenate([[-1.0], legendre.deriv().roots().real, [1.0]])[:, None]
    points = jnp.asarray((roots + 1) / 2, edges.dtype)
    weights = jnp.asarray(1 / (POINTS * (POINTS - 1) * legendre(roots) ** 2), edges.dtype)
    span = jnp.log1p(jnp.diff(edges) / distances)[None]
    offsets = distances[None] * jnp.expm1(span * points)
    return Quadrature(edges, distances, offsets, (distances[None] + offsets) * span * weights)


def merged(cuts: Array, cost: Array) -> Quadrature:
    """Merge every arm's cuts, from the highest of the lowest to the second highest of all.

    Distributions are smooth in log revenue, so nodes are spaced in the log revenue of the
    cheapest arm that reaches the panel.
    """
    start, tops = jnp.max(cuts[:, 0]), cuts[:, -1]
    end = jnp.max(jnp.where(jnp.arange(len(tops)) == jnp.argmax(tops), start, tops))
    edges = jnp.clip(jnp.sort(cuts.ravel())[len(cuts) - 1 : -1], start, end)
    reaches = tops[:, None] > edges[None, :-1]
    cheapest = jnp.min(jnp.where(reaches, cost[:, None], jnp.max(cost)), axis=0)
    return log_spaced(edges, edges[:-1] + cheapest)


def _either(first: Any, second: Any) -> Any:
    return first + second - first * second


def race(rule: Quadrature, survival: Array, mass: Array, lead: Array) -> Integrals:
    """Integrate from each arm's survival function and probability mass at the nodes.

    With `S_j` the survival function of profit `Y_j`, and `y0` the first edge:

        E[max] = y0 + sum_j E[(Y_j - y0)+] - integral_y0 (sum_j S_j - P(any Y_j > y)) dy

    `lead` is the first two terms, less the best action's mean. They carry the heavy tails. The
    integrand needs two arms above `y`, so it dies quickly. `prob_best` counts wins above `y0`.
    """
    # Running unions give the integrand, and the chance that another arm is higher, without the
    # cancellation that the formula has far out in the tails.
    none, arms = jnp.zeros_like(survival[0]), [survival[arm] for arm in range(len(survival))]
    unions = partial(accumulate, func=_either, initial=none)
    earlier = stack(list(unions(arms[:-1])))
    later = stack(list(unions(arms[:0:-1]))[::-1])
    integrand, lost = jnp.sum(survival * earlier, axis=0), mass * _either(earlier, later)

    # The lost mass is the integrand's decline, which gives two tests of the rule on each panel.
    widths, decline = jnp.diff(rule.edges), jnp.sum(lost, axis=0)
    missed = jnp.abs(jnp.sum(decline, axis=0) - (integrand[0] - integrand[-1]))
    by_parts = widths * integrand[-1] + jnp.sum(
        rule.offsets * decline - rule.weights * integrand, axis=0
    )
    return Integrals(
        regret=lead - jnp.sum(rule.weights * integrand),
        prob_best=survival[:, 0, 0] - jnp.sum(lost, axis=(1, 2)),
        regret_error=jnp.sum(
            safety.FACTORS.panel_rule * jnp.abs(by_parts)
            + missed * jnp.minimum(widths, rule.distances)
        ),
        prob_error=jnp.sum(missed),
    )
