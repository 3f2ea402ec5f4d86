"""What a further test can teach when the level of sales drifts between tests.

All its arms share an unknown change of level, so only their comparison says anything. Arms that
grow in proportion to what is known of them lose nothing by that, and an arm tested alone loses all.
This is plain arithmetic, so it serves NumPy and JAX arrays alike.
"""

from jaxregret.decision.either import namespace
from jaxregret.model.arrays import AnyArray
from jaxregret.model.conjugate import update
from jaxregret.model.records import Campaign, Prior

_HOPELESS = 20.0  # The log odds against an arm at which its weight stops falling.


def knowledge(belief: Prior) -> tuple[AnyArray, AnyArray]:
    """The variance of each arm's log revenue, and the number of customers that would halve it."""
    a, b, shape, _, k = belief
    variance = b / (a * (a + b + 1)) + 1 / k
    return variance, (b + (a + b) / shape) / a / variance


def comparable_sizes(campaign: Campaign, profit: AnyArray, sizes: AnyArray) -> AnyArray:
    """The `[..., arms]` sizes that would teach as much about the arms' differences without drift.

    Log revenues are taken as normal. For two arms the variances then match exactly. Among more,
    they match on average over the pairs, each weighted by how near both are to being best.
    """
    xp, arms = namespace(sizes, profit), len(profit)
    variance, known = knowledge(update(campaign.arms, campaign.prior))
    new, old = sizes / (sizes + known), known / (sizes + known)

    # For each pair: the variance that the test would remove from their difference without drift,
    # and the part of that which goes into finding the new level.
    level_precision = xp.sum(new / variance, axis=-1)
    taught = (variance * new)[..., None] + (variance * new)[..., None, :]
    lost = (new[..., None] * old[..., None, :] - old[..., None] * new[..., None, :]) ** 2

    noise, is_best = variance * (profit + campaign.cost) ** 2, xp.arange(arms) == xp.argmax(profit)
    behind = (profit - xp.max(profit)) ** 2 / (noise + xp.sum(xp.where(is_best, noise, 0)))
    nearness = xp.exp(-xp.minimum(behind / 2, _HOPELESS))
    weights = nearness[:, None] * nearness[None] * (1 - xp.eye(arms, dtype=sizes.dtype))
    whole = level_precision * xp.sum(weights * taught, axis=(-2, -1))
    loss = (xp.sum(weights * lost, axis=(-2, -1)) / xp.where(whole > 0, whole, 1))[..., None]
    return sizes * (1 - loss) * old / (old + new * loss)
