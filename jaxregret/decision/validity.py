"""Whether a campaign's inputs can be decided."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.arithmetic import stack
from jaxregret.model.conjugate import is_possible, mean_revenue, update
from jaxregret.model.records import Campaign, Status


def validity(campaign: Campaign) -> Array:
    """The first rule that the inputs break, as a `Status`. Masked arms must be `filled`."""
    post = update(campaign.arms, campaign.prior)
    money = jnp.all(jnp.isfinite(campaign.cost)) & _all_positive([campaign.margin])
    priors = _all_positive(jax.tree.leaves(campaign.prior))
    data = jnp.all(is_possible(campaign.arms))
    if campaign.active is not None:
        data &= jnp.all((campaign.active == 0) | (campaign.active == 1))
        data &= jnp.sum(campaign.active) >= 2
    if campaign.cost_sd is not None:
        money &= jnp.all((campaign.cost_sd >= 0) & (campaign.cost_sd < jnp.inf))
    if campaign.order_cost is not None:
        money &= jnp.all(jnp.isfinite(campaign.order_cost))
    if campaign.lift is not None:
        priors &= jnp.all(jnp.isfinite(campaign.lift.mean)) & _all_positive([campaign.lift.sd])
        if (share := campaign.lift.exceptions) is not None:
            priors &= (share >= 0) & (share <= 1)
    rules = {
        Status.INVALID_DATA: data,
        Status.INVALID_PRIOR: priors,
        Status.INVALID_COST: money,
        Status.INFINITE_MEAN: jnp.all(post.rate_shape > 1),
        Status.OUT_OF_RANGE: _all_positive([campaign.margin * mean_revenue(post)]),
    }
    status = jnp.int32(Status.OK.value)
    for fault, holds in reversed(rules.items()):
        status = jnp.where(holds, status, fault.value)
    return status


def is_believable(campaign: Campaign) -> Array:
    """Whether there is a posterior, which takes less than a decision does."""
    status = validity(campaign)
    return (status != Status.INVALID_DATA.value) & (status != Status.INVALID_PRIOR.value)


def _all_positive(arrays: Iterable[Array]) -> Array:
    return stack([jnp.all((values > 0) & (values < jnp.inf)) for values in arrays]).all()
