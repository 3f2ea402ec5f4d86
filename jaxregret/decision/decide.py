"""The exact decision."""

from functools import partial
from typing import get_args

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.exact import coupled, pair, panels, uncertain_cost
from jaxregret.decision.posterior import Posterior, as_campaign
from jaxregret.decision.resolutions import (
    FAST_TOLERANCE,
    FLOAT32_TOLERANCE,
    SETTINGS,
    Resolution,
    couple,
)
from jaxregret.decision.verdict import Integrals, Law, conclude, with_trust
from jaxregret.errors import InputError
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior


def decide(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    *,
    margin: ArrayLike = 1.0,
    lift: Lift | None = None,
    resolution: Resolution = "standard",
) -> Decision[Array]:
    """The best action for one campaign and the regret of each, without sampling.

    With profit `Y_j = margin * revenue_j - cost_j` per customer, the regret of action `j` is
    `E[max_i Y_i] - E[Y_j]` under the posterior.

    Args:
        arms: The test's counts and revenues.
        prior: The priors.
        cost: What each action costs per customer, `[arms]`, or a `Cost` if that is uncertain.
        margin: The share of revenue that is profit.
        lift: A prior on the lift, which couples the arms.
        resolution: `"fast"` serves two arms with about 30 buyers each or more. `"fine"` and
            `"finest"` serve where `"standard"` reports `Status.IMPRECISE`.

    Returns:
        A `Decision`. Unless its status is `OK`, derivatives through it are NaN, or 0 if masked.

    >>> arms = Arms([21306, 21387], [122, 189], [13908.33, 23038.11])
    >>> decision = decide(arms, Prior(1, 100, 1.2, 115), cost=[0, 0.3])
    >>> int(decision.best), [round(regret, 4) for regret in decision.regret.tolist()]
    (1, [0.1353, 0.0126])
    """
    return _guarded_decision(as_campaign(arms, prior, cost, margin, lift), resolution=resolution)


@entry
def _guarded_decision(campaign: Campaign, *, resolution: Resolution) -> Decision[Array]:
    return guarded(lambda campaign: with_trust(decide_campaign(campaign, resolution)), campaign)


def _integrate(
    resolution: Resolution, belief: Law | coupled.Mixture, cost: Cost, best: Array
) -> Integrals:
    if not isinstance(belief, Law):
        return coupled.average(SETTINGS[resolution].lift.conditional, belief, cost, best)
    if resolution == "fast":
        return pair.integrate(belief, cost.mean, best)
    if cost.sd is None:
        return panels.integrate(SETTINGS[resolution].known_cost, belief, cost.mean, best)
    grid = SETTINGS[resolution].uncertain_cost
    return uncertain_cost.compare(grid, panels.tabulate(grid, belief), cost, best)


def has_fast_method(campaign: Campaign) -> bool:
    """Whether `resolution="fast"` applies to this campaign, or to these many."""
    return campaign.cost.shape[-1] == 2 and campaign.cost_sd is None and campaign.lift is None


@partial(jax.jit, static_argnames="resolution")
def decide_campaign(campaign: Campaign, resolution: Resolution) -> Decision:
    """`decide` for inputs that are already cast and checked."""
    if resolution not in (known := get_args(Resolution)):
        raise InputError(f"resolution is {resolution!r}, but must be one of {list(known)}.")
    if resolution == "fast" and not has_fast_method(campaign):
        raise InputError('resolution="fast" takes two arms, known costs and no lift.')
    tolerance = FAST_TOLERANCE if resolution == "fast" else SETTINGS[resolution].tolerance
    if campaign.cost.dtype == jnp.float32:
        tolerance = FLOAT32_TOLERANCE
    return conclude(
        campaign, partial(couple, resolution), partial(_integrate, resolution), tolerance
    )
