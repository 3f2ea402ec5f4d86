"""The exact decision."""

from functools import partial

import jax
from jax import Array

from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.losses import terms_in_units
from jaxregret.decision.posterior import Posterior, as_campaign
from jaxregret.decision.resolutions import LATTICE_SHIFTS, Resolution, method_at, tolerance_at
from jaxregret.decision.verdict import conclude, with_trust
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior


def decide(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    *,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
    lift: Lift | None = None,
    active: ArrayLike | None = None,
    resolution: Resolution = "standard",
) -> Decision[Array]:
    """The best action for one campaign and the regret of each, without sampling.

    With profit `Y_j = margin * revenue_j - cost_j` per customer, the regret of action `j` is
    `E[max_i Y_i] - E[Y_j]` under the posterior.

    Args:
        arms: The test's counts and revenues.
        prior: The priors.
        cost: What each action costs per customer, `[arms]`, or a `Cost` if that is uncertain.
        margin: The share of revenue that is profit: one number, or `[arms]` as for a discount.
        order_cost: What each action costs per order, `[arms]`, such as a voucher. The expected
            profits stay exact, and the regrets are as close as `error` says.
        lift: A prior on the lift, which couples the arms.
        active: Whether each arm is real, `[arms]`. The others may hold anything, and change no figure.
        resolution: `"fast"` serves arms with about 30 buyers each or more, and `"medium"` about 10.
            `"fine"` and `"finest"` serve where `"standard"` reports `Status.IMPRECISE`.
            `"lattice"` and `"fine_lattice"` serve where a cost per order leaves too large an `error`.

    Returns:
        A `Decision`. Unless its status is `OK`, derivatives through it are NaN, or 0 if masked.

    >>> arms = Arms([21306, 21387], [122, 189], [13908.33, 23038.11])
    >>> decision = decide(arms, Prior(1, 100, 1.2, 115), cost=[0, 0.3])
    >>> int(decision.best), [round(regret, 4) for regret in decision.regret.tolist()]
    (1, [0.1353, 0.0126])
    """
    campaign = as_campaign(arms, prior, cost, margin, lift, active, order_cost)
    return _guarded_decision(campaign, resolution=resolution)


@entry
def _guarded_decision(campaign: Campaign, *, resolution: Resolution) -> Decision[Array]:
    return guarded(lambda campaign: with_trust(decide_campaign(campaign, resolution)), campaign)


@partial(jax.jit, static_argnames="resolution")
def decide_campaign(campaign: Campaign, resolution: Resolution) -> Decision:
    """`decide` for inputs that are already cast and checked."""
    terms = terms_in_units(campaign) if resolution in LATTICE_SHIFTS else None
    return conclude(campaign, method_at(resolution, terms), tolerance_at(resolution, campaign))
