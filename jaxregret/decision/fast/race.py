"""Any number of independent arms on one grid, at a cost that grows with their number and no faster.

With `F_j` the distribution function of profit, the regret of the arm with the highest mean is

    integral of F_leader(y) (1 - prod_rivals F_j(y)) dy

The integrand is smooth and dies at both ends, so the midpoint rule converges geometrically.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import circle_moments, pick, scale, stack
from jaxregret.decision.fast import bells
from jaxregret.decision.fast.bells import REACH, Bell
from jaxregret.decision.verdict import Integrals
from jaxregret.model.records import Cost

_BULK = 0.45  # Nodes are evenly spaced within about this share of the narrowest window.
_LEAST_CHANCE = 1e-15
_MORE_TERMS = 3  # Revenue is more skewed than its log, whose series is this many times shorter.
ATOMS = 2 * _MORE_TERMS


class Sizes(NamedTuple):
    """An arm's terms, the grid's nodes for two arms, and the levels under a lift prior.

    `skewed` takes the formulas for few buyers.
    """

    terms: int
    nodes: int
    levels: int
    skewed: bool

    def nodes_for(self, arms: int) -> int:
        """The more arms there are, the sharper is the law of their maximum."""
        return 8 * round(self.nodes / 8 * (arms / 2) ** 0.2)


class _Profits(NamedTuple):
    """Each arm's bell of `log1p(excess / revenue)`, or without `revenue` of the excess itself.

    The excess is a profit less the arm's `mean` one.
    """

    bell: Bell
    mean: Array
    revenue: Array | None = None

    def profit(self, x: Array) -> Array:
        return self.mean + (x if self.revenue is None else self.revenue * jnp.expm1(x))

    def at(self, profit: Array) -> tuple[Array, Array]:
        """The distribution functions and densities at `[arms, points]`."""
        excess = profit - self.mean[:, None]
        if self.revenue is None:
            return bells.at(self.bell, excess)
        growth = jnp.maximum(excess / self.revenue[:, None], jnp.finfo(excess.dtype).eps - 1)
        below, density = bells.at(self.bell, jnp.log1p(growth))
        return below, density / (self.revenue[:, None] * (1 + growth))


def _less_normal(bell: Bell, revenue: Array, sd: Array) -> Bell:
    """The bells of revenue less its mean and a normal variable, whose transforms multiply."""
    terms = _MORE_TERMS * bell.waves.shape[-1]
    low, high = (lax.stop_gradient(revenue * jnp.expm1(end))[:, None] for end in bell.ends)
    excess = low + (high - low) * (bells.midpoints(2 * terms) + 0.5).astype(sd.dtype)[None]
    density = _Profits(bell, jnp.zeros_like(revenue), revenue).at(excess)[1]
    down, up = (jnp.hypot(end[:, 0], REACH * lax.stop_gradient(sd)) for end in (low, high))
    centre, period = (up - down) / 2, up + down
    angles = (excess - centre[:, None]) * (math.pi / period)[:, None]
    waves = circle_moments(density * ((high - low) / (2 * terms)), angles, terms)
    frequency = bells.harmonics(terms).astype(sd.dtype)[None] / period[:, None]
    waves = scale(waves, jnp.exp(-((frequency * sd[:, None]) ** 2) / 2))
    return bells.with_cut(Bell(waves, centre, period, bell.error))


def _grid(profits: _Profits, leads: Array, count: int) -> tuple[Array, Array, Array, Array]:
    """Nodes and weights from the leader's lowest profit to its rivals' highest, and where they crowd.

    Even steps through a sinh crowd the narrowest arm that can win, and still reach the widest.
    """
    low, high = map(profits.profit, profits.bell.ends)
    start = jnp.sum(jnp.where(leads, low, 0))
    end = jnp.max(jnp.where(leads, start, high))
    widths = jnp.where(high >= jnp.max(low), high - low, jnp.inf)
    narrowest = jnp.argmin(widths)
    middle, bulk = pick(profits.mean, narrowest), _BULK * pick(widths, narrowest)
    first, last = jnp.arcsinh((stack([start, end]) - middle) / bulk)
    growth = jnp.exp((first + last) / 2 + (last - first) * bells.midpoints(count).astype(low.dtype))
    weights = bulk * (last - first) / count * (growth + 1 / growth) / 2
    return middle + bulk * (growth - 1 / growth) / 2, weights, middle, bulk


@jax.custom_jvp
def _product(chances: Array) -> Array:
    return jnp.prod(chances, axis=0)


@_product.defjvp
def _product_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # JAX's own rule builds a tree of products, in case a factor is 0.
    product = _product(*primals)
    return product, product * jnp.sum(tangents[0] / primals[0], axis=0)


def integrate(sizes: Sizes, bell: Bell, revenue: Array, cost: Cost, best: Array) -> Integrals:
    """The regret of action `best`, from each arm's mean `revenue` and the bell of its log."""
    profit = revenue - cost.mean
    leader = jnp.argmax(profit)
    leads, behind = jnp.arange(len(profit)) == leader, profit - pick(profit, leader)
    if cost.sd is None:
        profits = _Profits(bell, behind, revenue)
    else:
        profits = _Profits(_less_normal(bell, revenue, cost.sd), behind)
    count = sizes.nodes_for(len(profit))
    nodes, weights, middle, bulk = _grid(lax.stop_gradient(profits), leads, count)
    below, density = profits.at(nodes[None])
    below = jnp.maximum(below, _LEAST_CHANCE)
    all_below = _product(below)
    beaten = pick(below, leader) - all_below
    regret = jnp.sum(weights * beaten)
    wins = density * (all_below[None] / below)
    upsets = jnp.where(leads, 0, jnp.sum(weights[None] * wins, axis=1))

    # The integrand's slope is known, which gives two tests of the rule.
    slope = weights * (pick(density, leader) - jnp.sum(wins, axis=0))
    missed, by_parts = jnp.sum(slope), jnp.sum((nodes - middle) * slope) + regret
    low, high = map(profits.profit, profits.bell.ends)
    sd = (high - low) / (2 * REACH)
    failure = jnp.abs(missed) + jnp.abs(by_parts) / bulk
    regret_error = jnp.sum(sd * profits.bell.error) + safety.FACTORS.grid * bulk * failure
    prob_error = jnp.sum(profits.bell.error) + safety.FACTORS.grid_chance * failure
    return Integrals(
        regret - pick(behind, best),
        jnp.where(leads, 1 - jnp.sum(upsets), upsets),
        *lax.stop_gradient((regret_error, prob_error)),
    )
