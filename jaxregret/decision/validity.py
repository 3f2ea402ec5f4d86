"""Whether a campaign's inputs can be decided."""

from functools import reduce
from operator import and_

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.arithmetic import stack
from jaxregret.model.conjugate import is_possible, mean_revenue, update
from jaxregret.model.records import Campaign, Status


def validity(campaign: Campaign) -> Array:
    """The first rule that the inputs break, as a `Status`. Masked arms must be `filled`."""
    post = update(campaign.arms, campaign.prior)
    money = jnp.isfinite(campaign.cost) & _is_positive(campaign.margin)
    priors = reduce(and_, map(_is_positive, jax.tree.leaves(campaign.prior)))
    data = is_possible(campaign.arms)
    if campaign.active is not None:
        data &= ((campaign.active == 0) | (campaign.active == 1)) & (jnp.sum(campaign.active) >= 2)
    if campaign.cost_sd is not None:
        money &= (campaign.cost_sd >= 0) & (campaign.cost_sd < jnp.inf)
    if campaign.order_cost is not None:
        money &= jnp.isfinite(campaign.order_cost)
    if campaign.lift is not None:
        priors &= jnp.isfinite(campaign.lift.mean) & _is_positive(campaign.lift.sd)
        if (share := campaign.lift.exceptions) is not None:
            priors &= (share >= 0) & (share <= 1)
    rules = {
        Status.INVALID_DATA: data,
        Status.INVALID_PRIOR: priors,
        Status.INVALID_COST: money,
        Status.INFINITE_MEAN: post.rate_shape > 1,
        Status.OUT_OF_RANGE: _is_positive(campaign.margin * mean_revenue(post)),
    }
    by_rule = jnp.all(stack(jnp.broadcast_arrays(*rules.values())), axis=1)
    status = jnp.int32(Status.OK.value)
    for fault, holds in zip(reversed(rules), reversed(jnp.unstack(by_rule)), strict=True):
        status = jnp.where(holds, status, fault.value)
    return status


def is_believable(campaign: Campaign) -> Array:
    """Whether there is a posterior, which takes less than a decision does."""
    status = validity(campaign)
    return (status != Status.INVALID_DATA.value) & (status != Status.INVALID_PRIOR.value)


def _is_positive(values: Array) -> Array:
    return (values > 0) & (values < jnp.inf)
