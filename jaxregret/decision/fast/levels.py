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

_LEAST_MASS = 1e-12  # Far from its bulk an arm's series is noise, which must still be a law.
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


def couple(sizes: race.Sizes, law: Law, kernel: Kernel) -> Levels:
    """The coupled posterior."""
    tilted = tilt(law, kernel)
    make = partial(bells.of_law, terms=sizes.terms, skewed=sizes.skewed)
    own = make(lax.stop_gradient(tilted.law))
    middle, variance = tilted.centre - jnp.log(tilted.law.mean), tilted.variance
    dtype, points = middle.dtype, 2 * sizes.terms

    # Windows combine as the sds of normal laws do, each side on its own, which keeps their skew.
    fixed_middle, spread = lax.stop_gradient((middle, REACH**2 * variance))
    own_sd = bells.outline(tilted.law)[2]
    sides = [(end - fixed_middle) ** 2 for end in own.ends]
    down, up = (lax.rsqrt(jnp.sum(1 / (side + spread))) for side in sides)
    steps = (up - down) / 2 + (up + down) * bells.midpoints(sizes.levels).astype(dtype)
    # Under a derivative the levels spread with their law, so that their weights hardly change.
    stretch = tilted.level_sd / lax.stop_gradient(tilted.level_sd)
    below, above = (lax.rsqrt(1 / side + 1 / spread) for side in sides)
    pull = 1 / (1 + spread / (REACH * own_sd) ** 2)

    period = below + above
    slack = (own.period - period) / 2
    offsets = period[:, None] * bells.midpoints(points).astype(dtype)[None]
    growth = jnp.expm1(offsets)

    def given(step: Array) -> tuple[Array, Bell, Array]:
        centre = fixed_middle + pull * step + (above - below) / 2
        centre = jnp.clip(centre, own.centre - slack, own.centre + slack)
        density = jnp.maximum(
            bells.density_of(make, tilted.law, centre[:, None] + offsets), _LEAST_MASS
        )
        distance = (centre - middle - step * stretch)[:, None] + offsets
        masses = density * jnp.exp(
            distance**2 * jnp.broadcast_to(-0.5 / variance, middle.shape)[:, None]
        )
        total = jnp.sum(masses, axis=1)
        masses /= total[:, None]
        shift = jnp.log1p(jnp.sum(masses * growth, axis=1))
        edges = lax.stop_gradient(masses[:, 0] + masses[:, -1])
        bell = bells.of_masses(masses, -shift, period, safety.FACTORS.edge * edges)
        log_weight = jnp.sum(jnp.log(total * period * lax.rsqrt(variance) / points))
        return (
            log_weight - tilted.drift * step * stretch,
            bell,
            tilted.law.mean * jnp.exp(centre + shift),
        )

    log_weights, each, revenues = jax.vmap(given)(steps)
    top = lax.stop_gradient(jnp.max(log_weights))
    weights = jnp.exp(log_weights - top)
    total = jnp.sum(weights)
    weights /= total
    step = (up + down) * stretch / sizes.levels / math.sqrt(2 * math.pi)
    error = lax.stop_gradient(jnp.sum(own.error) + safety.FACTORS.edge * (weights[0] + weights[-1]))
    return Levels(
        tilted,
        weights,
        each,
        revenues,
        jnp.sum(weights[:, None] * revenues, axis=0),
        tilted.log_scale + top + jnp.log(total * step),
        error,
    )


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


def average(sizes: race.Sizes, levels: Levels, cost: Cost, best: Array) -> Integrals:
    """The mixture's integrals, from those of each level."""
    each = jax.vmap(partial(race.integrate, sizes, cost=cost, best=best))(
        levels.bells, levels.revenues
    )
    regret, prob_best, regret_error, prob_error = (
        jnp.sum(levels.weights * values.T, axis=-1) for values in each
    )
    size = 2 * jnp.abs(regret) + levels.tilted.spread_of(levels.mean - cost.mean)
    error = levels.mass_error + safety.FACTORS.levels * _roughness(levels, cost)
    return Integrals(
        regret, prob_best, *lax.stop_gradient((regret_error + size * error, prob_error + error))
    )
