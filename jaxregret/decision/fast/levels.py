"""Bell-shaped arms that a lift prior couples: the trapezoid rule over the campaign's level.

Given the level, an arm's density is its own times a normal one, and the arms are independent.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import safety
from jaxregret.decision.exact.coupled import Tilted, tilt
from jaxregret.decision.fast import bells, race
from jaxregret.decision.fast.bells import REACH, Bell
from jaxregret.decision.lift import Kernel
from jaxregret.decision.verdict import Integrals, Law
from jaxregret.model.records import Cost

_LEAST_DENSITY = 1e-12  # Far from its bulk an arm's series is noise, which must still be a law.
_DECAY = 17.0  # It would be 2 pi**2 if the laws were normal.


class Levels(NamedTuple):
    """Each level's weight, and its arms' bells and mean revenues. The rest is as in `Mixture`."""

    tilted: Tilted
    weights: Array
    bells: Bell
    revenues: Array
    mean: Array
    log_mass: Array
    mass_error: Array


class _Windows(NamedTuple):
    """The levels and their spacing, and each arm's window at each: `[levels, arms]` and `[arms]`."""

    levels: Array
    spacing: Array
    centres: Array
    period: Array


def _windows(own: Bell, law: Law, middle: Array, variance: Array, count: int) -> _Windows:
    """Windows combine as the sds of normal laws do, each side on its own, which keeps their skew."""
    kernel, sides = REACH**2 * variance, [(end - middle) ** 2 for end in own.ends]
    down, up = (lax.rsqrt(jnp.sum(1 / (side + kernel))) for side in sides)
    levels = (up - down) / 2 + (up + down) * bells.midpoints(count).astype(middle.dtype)
    below, above = (lax.rsqrt(1 / side + 1 / kernel) for side in sides)
    pull = 1 / (1 + variance / bells.outline(law)[2] ** 2)
    slack = (own.period - below - above) / 2
    centres = (middle + (above - below) / 2)[None] + levels[:, None] * pull[None]
    centres = jnp.clip(centres, (own.centre - slack)[None], (own.centre + slack)[None])
    return _Windows(levels, (up + down) / count, centres, below + above)


def couple(sizes: race.Sizes, law: Law, kernel: Kernel) -> Levels:
    """The coupled posterior."""
    tilted, points = tilt(law, kernel), 2 * sizes.terms
    law, variance = tilted.law, jnp.broadcast_to(tilted.variance, law.a.shape)
    middle = tilted.centre - jnp.log(law.mean)
    make = partial(bells.of_law, terms=sizes.terms, skewed=sizes.skewed)
    own = make(lax.stop_gradient(law))
    windows = _windows(own, *lax.stop_gradient((law, middle, variance)), sizes.levels)
    offsets = windows.period[:, None] * bells.midpoints(points).astype(middle.dtype)[None]
    growth = jnp.expm1(offsets)

    def given(level: Array, centre: Array) -> tuple[Array, Bell, Array]:
        """The level's log weight, and the arms' bells and mean revenues there."""
        density = bells.density_of(make, law, own, centre[:, None] + offsets)
        distance = (centre - middle - level)[:, None] + offsets
        held = jnp.exp(distance**2 * (-0.5 / variance)[:, None])
        masses = jnp.maximum(density, _LEAST_DENSITY) * held
        total = jnp.sum(masses, axis=1)
        masses /= total[:, None]
        shift = jnp.log1p(jnp.sum(masses * growth, axis=1))
        edges = lax.stop_gradient(masses[:, 0] + masses[:, -1])
        bell = bells.of_masses(masses, -shift, windows.period, safety.FACTORS.edge * edges)
        log_weight = jnp.sum(jnp.log(total * windows.period * lax.rsqrt(variance) / points))
        return log_weight - tilted.drift * level, bell, law.mean * jnp.exp(centre + shift)

    # Under a derivative the levels spread with their law, so that their weights hardly change.
    stretch = tilted.level_sd / lax.stop_gradient(tilted.level_sd)
    log_weights, each, revenues = jax.vmap(given)(windows.levels * stretch, windows.centres)
    weights, step = jax.nn.softmax(log_weights), windows.spacing * stretch / math.sqrt(2 * math.pi)
    log_mass = tilted.log_scale + jax.nn.logsumexp(log_weights) + jnp.log(step)
    error = lax.stop_gradient(jnp.sum(own.error) + safety.FACTORS.edge * (weights[0] + weights[-1]))
    mean = jnp.sum(weights[:, None] * revenues, axis=0)
    return Levels(tilted, weights, each, revenues, mean, log_mass, error)


def _roughness(levels: Levels, cost: Cost) -> Array:
    """A sign of the rule's error: how far one step of the level moves a close race, in its sds."""
    sd = levels.revenues * levels.bells.period / (2 * REACH)
    variance = sd**2 if cost.sd is None else sd**2 + cost.sd[None] ** 2
    profit = levels.revenues - cost.mean[None]
    lead = profit[:, :, None] - profit[:, None]
    scores = lead * lax.rsqrt(variance[:, :, None] + variance[:, None])
    step = jnp.diff(scores, axis=0)
    distance = jnp.maximum(jnp.abs(scores[1:] + scores[:-1]) - jnp.abs(step), 0) / 2
    # The trapezoid rule's error for a normal distribution function under normal weights.
    exponent = _DECAY / (step**2 + (2 * REACH / len(profit)) ** 2) + distance**2 / 2
    weights = jnp.maximum(levels.weights[1:], levels.weights[:-1])
    return jnp.sum(weights * jnp.exp(-jnp.min(exponent, axis=(1, 2))))


def _races(sizes: race.Sizes, bell: Bell, revenues: Array, cost: Cost, best: Array) -> Integrals:
    return jax.vmap(partial(race.integrate, sizes, cost=cost, best=best))(bell, revenues)


def average(sizes: race.Sizes, levels: Levels, cost: Cost, best: Array) -> Integrals:
    """The mixture's integrals, from those of each level."""
    return _mixed(levels, _races(sizes, levels.bells, levels.revenues, cost, best), cost)


def average_beside(
    sizes: race.Sizes, levels: Levels, law: Law, cost: Cost, best: Array
) -> tuple[Integrals, Integrals]:
    """`average`, and the integrals of independent arms, which compile for free as one more level."""
    bell, revenues = jax.tree.map(
        lambda many, one: jnp.concatenate([many, one[None]]),
        (levels.bells, levels.revenues),
        (bells.of_law(law, sizes.terms, skewed=sizes.skewed), law.mean),
    )
    each = _races(sizes, bell, revenues, cost, best)
    usual, own = (Integrals(*(field[at] for field in each)) for at in (slice(-1), -1))
    return _mixed(levels, usual, cost), own


def _mixed(levels: Levels, each: Integrals, cost: Cost) -> Integrals:
    regret, prob_best, regret_error, prob_error = (
        jnp.sum(jax.vmap(jnp.multiply)(levels.weights, values), axis=0) for values in each
    )
    size = 2 * jnp.abs(regret) + levels.tilted.spread_of(levels.mean - cost.mean)
    error = levels.mass_error + safety.FACTORS.levels * _roughness(levels, cost)
    return Integrals(
        regret, prob_best, *lax.stop_gradient((regret_error + size * error, prob_error + error))
    )
