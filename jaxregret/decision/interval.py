"""The interval of each action's gain over the control."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.decide import decide_campaign
from jaxregret.decision.masks import filled, unless_masked
from jaxregret.decision.posterior import Posterior, as_campaign
from jaxregret.decision.quick import quick_profit
from jaxregret.decision.resolutions import LATTICE_SHIFTS, Resolution
from jaxregret.decision.validity import validity
from jaxregret.errors import InputError
from jaxregret.model import quantiles
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.quantiles import Search
from jaxregret.model.records import Arms, Campaign, Cost, Lift, Prior, Status

# How closely it is worth solving for a probability, by the bytes of a float.
_PRECISION = {4: 1e-5, 8: 1e-9}


def gain_interval(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    *,
    level: float | Array = 0.95,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
    lift: Lift | None = None,
    active: ArrayLike | None = None,
    resolution: Resolution = "standard",
) -> Array:
    """The central interval of each action's profit per customer, less the control's.

    The inputs are those of `decide`, and `level` is the probability that the interval holds.

    Returns:
        The lower and upper ends, `[arms, 2]`, with zeros for the control and NaN for a masked arm.
        All are NaN for bad inputs, a masked control, and where `resolution` is too coarse.
        Derivatives come from the implicit function theorem, not from the search's steps.

    >>> arms = Arms([21306, 21387], [122, 189], [13908.33, 23038.11])
    >>> ends = gain_interval(arms, Prior(1, 100, 1.2, 115), cost=[0, 0.3])
    >>> [round(end, 3) for end in ends[1].tolist()]
    [-0.136, 0.389]
    """
    campaign = as_campaign(arms, prior, cost, margin, lift, active, order_cost)
    if resolution in LATTICE_SHIFTS:
        raise InputError("An interval needs smooth chances, which a lattice does not give.")
    if shape := jnp.asarray(level).shape:
        raise InputError(
            f"level has shape {shape}, but must be one number. For several use jax.vmap."
        )
    return _guarded_interval(
        campaign, jnp.asarray(level, campaign.cost.dtype), resolution=resolution
    )


@entry
def _guarded_interval(campaign: Campaign, level: Array, *, resolution: Resolution) -> Array:
    return guarded(partial(_interval, resolution), campaign, level)


def _interval(resolution: Resolution, campaign: Campaign, level: Array) -> tuple[Array, Array]:
    campaign, active, count = filled(campaign), campaign.active, len(campaign.cost)
    arm, is_valid = jnp.arange(count), validity(campaign) == Status.OK.value
    if active is not None:
        # A masked arm has no interval to find, so it repeats a real one's search.
        arm = unless_masked(active, arm, jnp.argmax(active[1:] != 0) + 1)
        is_valid &= active[0] != 0
    arm = jnp.repeat(arm[1:], 2)
    probability = 0.5 + (jnp.arange(len(arm), dtype=level.dtype) % 2 - 0.5) * level

    def for_each_end(leaf: Array) -> Array:
        return jnp.broadcast_to(leaf, (len(arm), *leaf.shape))

    by_arm = jax.tree.map(partial(jnp.broadcast_to, shape=count), campaign.prior)
    campaigns = jax.tree.map(for_each_end, campaign._replace(prior=by_arm))
    profits = for_each_end(quick_profit(lax.stop_gradient(campaign)))
    first = lax.stop_gradient(quantiles.start(campaigns, profits, arm, probability))
    ends = _quantiles(resolution, campaigns, probability, arm, first).reshape(-1, 2)
    trusted = is_valid & (level > 0) & (level < 1) & jnp.isfinite(ends).all()
    ends = unless_masked(active, jnp.pad(ends, ((1, 0), (0, 0))), jnp.nan)
    return jnp.where(trusted, ends, jnp.nan), trusted


def _chance_below(resolution: Resolution, arm: Array, campaigns: Campaign, gain: Array) -> Array:
    duels = quantiles.duels(campaigns, arm, gain)
    found = jax.vmap(partial(decide_campaign, resolution=resolution))(duels)
    return jnp.where(found.status == Status.OK.value, found.prob_best[:, 0], jnp.nan)


# `lax.custom_root` would trace the derivative even where none is asked for.
@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _quantiles(
    resolution: Resolution, campaigns: Campaign, probability: Array, arm: Array, first: Search
) -> Array:
    def advance(state: tuple[Array, Search]) -> tuple[Array, Search]:
        step, search = state
        below = _chance_below(resolution, arm, campaigns, search.gain)
        precision = _PRECISION[probability.dtype.itemsize]
        return step + 1, quantiles.advance(search, below, probability, precision, step)

    def unfinished(state: tuple[Array, Search]) -> Array:
        return (state[0] < quantiles.MOST_STEPS) & ~jnp.all(state[1].done)

    return lax.while_loop(unfinished, advance, (jnp.zeros_like(probability[0]), first))[1].gain


@_quantiles.defjvp
def _quantiles_jvp(
    resolution: Resolution, primals: tuple[Any, ...], tangents: tuple[Any, ...]
) -> tuple[Array, Array]:
    (campaigns, _, arm, _), (d_campaigns, d_probability, _, _) = primals, tangents
    gain, chance = _quantiles(resolution, *primals), partial(_chance_below, resolution, arm)
    _, density = jax.jvp(partial(chance, campaigns), (gain,), (jnp.ones_like(gain),))
    _, d_chance = jax.jvp(partial(chance, gain=gain), (campaigns,), (d_campaigns,))
    return gain, (d_probability - d_chance) / density
