"""How the regrets move with the costs, the priors and the margins."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.arithmetic import pick
from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.decide import decide_campaign
from jaxregret.decision.masks import filled, unless_masked
from jaxregret.decision.posterior import Posterior, as_campaign
from jaxregret.decision.resolutions import Resolution
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.offers import expected_profit
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior, Sensitivity, Status

_FEW_ARMS = 3  # Up to here a pass for each action runs about as fast as the two of `differentiate`.


def sensitivity(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    *,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
    lift: Lift | None = None,
    active: ArrayLike | None = None,
    resolution: Resolution = "standard",
) -> Sensitivity[Array]:
    """`decide`, with the derivative of every action's regret in every cost and prior.

    The derivatives are NaN where the status is not `OK`, and 0 for a masked arm.

    >>> arms = Arms([21306, 21387], [122, 189], [13908.33, 23038.11])
    >>> found = sensitivity(arms, Prior(1, 100, 1.2, 115), cost=[0, 0.3])
    >>> round(float(found.cost[1, 1]), 4)  # 1 - P(sending is best)
    0.1777
    """
    campaign = as_campaign(arms, prior, cost, margin, lift, active, order_cost)
    return _guarded_sensitivity(campaign, resolution=resolution)


@entry
def _guarded_sensitivity(campaign: Campaign, *, resolution: Resolution) -> Sensitivity[Array]:
    def with_trust(campaign: Campaign) -> tuple[Sensitivity[Array], Array]:
        found = campaign_sensitivity(campaign, resolution)
        return found, found.decision.status == Status.OK.value

    return guarded(with_trust, campaign)


@partial(jax.jit, static_argnames="resolution")
def campaign_sensitivity(campaign: Campaign, resolution: Resolution) -> Sensitivity:
    """`sensitivity` for inputs that are already cast and checked."""
    solve = partial(decide_campaign, resolution=resolution)
    # Under a lift the profits need a pass of their own, which a few arms save in compiling.
    if campaign.lift is not None and len(campaign.cost) <= _FEW_ARMS and resolution != "fast":
        slopes, decision = jax.jacrev(partial(_regrets, solve), has_aux=True)(campaign)
        return _as_sensitivity(campaign, decision, slopes)
    return differentiate(solve, campaign)


def _regrets(solve: Callable[[Campaign], Decision], campaign: Campaign) -> tuple[Array, Decision]:
    decision = solve(campaign)
    return decision.regret, decision


def differentiate(solve: Callable[[Campaign], Decision], campaign: Campaign) -> Sensitivity:
    """One reverse pass serves all actions, since regrets differ by expected profits."""

    def least_regret(campaign: Campaign) -> tuple[Array, Decision]:
        decision = solve(campaign)
        return pick(decision.regret, decision.best), decision

    def profits(campaign: Campaign) -> Array:
        if campaign.lift is None:
            return expected_profit(filled(campaign))
        return solve(campaign).expected_profit

    def of_every_action(least: Array, profits: Array) -> Array:
        return least[None] + (pick(profits, decision.best)[None] - profits)

    of_best, decision = jax.grad(least_regret, has_aux=True)(campaign)
    slopes = jax.tree.map(of_every_action, of_best, jax.jacrev(profits)(campaign))
    return _as_sensitivity(campaign, decision, slopes)


def _as_sensitivity(campaign: Campaign, decision: Decision, slopes: Campaign) -> Sensitivity:
    """Each field of `slopes` has a leading axis of actions."""

    def trusted(field: Array) -> Array:
        field = unless_masked(campaign.active, field, 0)
        return jnp.where(decision.status == Status.OK.value, field, jnp.nan)

    slopes = jax.tree.map(trusted, slopes)
    return Sensitivity(
        decision,
        slopes.cost,
        slopes.prior,
        slopes.margin,
        slopes.cost_sd,
        slopes.lift,
        slopes.order_cost,
        slopes.outlays and slopes.outlays.price,
    )
