"""Masked arms, which let campaigns with different numbers of arms share one shape."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision.arithmetic import root
from jaxregret.model.conjugate import by_arm, mean_revenue, update
from jaxregret.model.records import Arms, Campaign, Prior

_BUYERS = 400  # Enough for every method.
_COST_REACH = 40  # Standard deviations that no cost exceeds.


def unless_masked(active: Array | None, values: Array, masked: Array | float) -> Array:
    """`values`, whose first axis is the arms, with another value for each masked arm."""
    if active is None:
        return values
    return jnp.where(lax.broadcast_in_dim(active != 0, values.shape, (0,)), values, masked)


def _shared_by_two(sd: Array, active: Array) -> Array:
    """Between two real arms only the sum of the variances matters, and the panels do best with halves."""
    is_shared = (active != 0) & (jnp.count_nonzero(active) == 2) & (jnp.min(sd) >= 0)
    return jnp.where(is_shared, root(jnp.sum(sd**2) / 2), sd)


def filled(campaign: Campaign) -> Campaign:
    """The campaign with a stand-in for each masked arm, whatever that arm held.

    A stand-in is easy to integrate, on the scale of the real arms, and costs more than it can earn.
    """
    if (active := campaign.active) is None:
        return campaign

    def highest(values: Array) -> Array:
        return jnp.max(unless_masked(active, jnp.where(jnp.isfinite(values), values, 0), -jnp.inf))

    fixed = lax.stop_gradient(campaign)
    revenue = highest(mean_revenue(update(fixed.arms, fixed.prior))) / 2
    revenue = jnp.where(revenue > 0, revenue, 1)
    buyers = jnp.maximum(highest(fixed.arms.buyers), _BUYERS)
    margin = highest(fixed.margin) if fixed.has_own_margins else fixed.margin
    cost = highest(fixed.cost) + 2 * revenue * margin
    if fixed.cost_sd is not None:
        cost += _COST_REACH * highest(fixed.cost_sd)

    real = campaign.arms, by_arm(campaign.arms, campaign.prior), campaign.cost
    stand_in = Arms(2 * buyers, buyers, 2 * revenue * buyers), Prior(1, 1, 1, 2 * revenue, 2), cost
    arms, prior, cost = jax.tree.map(lambda *both: unless_masked(active, *both), real, stand_in)
    cost_sd, lift, order_cost = campaign.cost_sd, campaign.lift, campaign.order_cost
    if cost_sd is not None:
        cost_sd = _shared_by_two(unless_masked(active, cost_sd, 0), active)
    if fixed.has_own_margins:
        campaign = campaign._replace(margin=unless_masked(active, campaign.margin, margin))
    return campaign._replace(
        arms=arms,
        prior=prior,
        cost=cost,
        cost_sd=cost_sd,
        order_cost=None if order_cost is None else unless_masked(active, order_cost, 0),
        lift=lift and lift._replace(mean=unless_masked(active, lift.mean, 0)),
    )
