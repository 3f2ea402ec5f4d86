"""What a further test can teach when the level of sales drifts between tests.

All its arms share an unknown change of level, so only their comparison says anything. Arms that
grow in proportion to what is known of them lose nothing by that, and an arm tested alone loses all.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.arithmetic import pick
from jaxregret.model.conjugate import update
from jaxregret.model.records import Campaign

_HOPELESS = 20.0  # The log odds against an arm at which its weight stops falling.


@jax.jit
def comparable_sizes(campaign: Campaign, profit: Array, sizes: Array) -> Array:
    """The sizes that would teach as much about the arms' differences if nothing drifted.

    Log revenues are taken as normal. For two arms the variances then match exactly. Among more,
    they match on average over the pairs, each weighted by how near both are to being best.
    """
    a, b, shape, _, k = update(campaign.arms, campaign.prior)
    variance = b / (a * (a + b + 1)) + 1 / k
    known = (b + (a + b) / shape) / a / variance  # In customers.
    new, old = sizes / (sizes + known), known / (sizes + known)

    # For each pair: the variance that the test would remove from their difference without drift,
    # and the part of that which goes into finding the new level.
    level_precision = jnp.sum(new / variance)
    taught = (variance * new)[:, None] + (variance * new)[None]
    lost = (new[:, None] * old[None] - old[:, None] * new[None]) ** 2

    noise, best = variance * (profit + campaign.cost) ** 2, jnp.argmax(profit)
    behind = (profit - jnp.max(profit)) ** 2 / (noise + pick(noise, best))
    nearness = jnp.exp(-jnp.minimum(behind / 2, _HOPELESS))
    weights = nearness[:, None] * nearness[None] * (1 - jnp.eye(len(sizes), dtype=sizes.dtype))
    whole = level_precision * jnp.sum(weights * taught)
    loss = jnp.sum(weights * lost) / jnp.where(whole > 0, whole, 1)
    return sizes * (1 - loss) * old / (old + new * loss)
