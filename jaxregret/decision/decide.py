"""The exact decision."""

from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp

from jaxregret.decision.exact import pair, panels
from jaxregret.decision.model import Posterior, as_campaign
from jaxregret.decision.types import Arms, Campaign, Decision, Numbers, Prior
from jaxregret.decision.verdict import Tolerance, conclude

Resolution = Literal["fast", "standard", "fine", "finest"]

_METHODS = {
    "fast": (pair.integrate, Tolerance(1e-7, 1e-6)),
    "standard": (partial(panels.integrate, panels.Grid(64, 7, 20.0)), Tolerance(1e-4, 1e-3)),
    "fine": (partial(panels.integrate, panels.Grid(256, 16, 26.0)), Tolerance(1e-6, 1e-3)),
    "finest": (partial(panels.integrate, panels.Grid(16384, 96, 28.0)), Tolerance(1e-6, 1e-3)),
}
_FLOAT32_TOLERANCE = Tolerance(1e-3, 1e-3)


def decide(
    arms: Arms,
    prior: Prior | Posterior,
    cost: Numbers,
    *,
    margin: Numbers = 1.0,
    resolution: Resolution = "standard",
) -> Decision:
    """The best action for one campaign and the regret of each, without sampling.

    With profit `Y_j = margin * revenue_j - cost_j` per customer, the regret of action `j` is
    `E[max_i Y_i] - E[Y_j]` under the posterior.

    Args:
        arms: The test's counts and revenues.
        prior: The priors.
        cost: What each action costs per customer, `[arms]`.
        margin: The share of revenue that is profit.
        resolution: `"fast"` serves two arms with about 30 buyers each or more. `"fine"` and
            `"finest"` serve where `"standard"` reports `Status.IMPRECISE`.

    >>> arms = Arms([21306, 21387], [122, 189], [13908.33, 23038.11])
    >>> decision = decide(arms, Prior(1, 100, 1.2, 115), cost=[0, 0.3])
    >>> int(decision.best), [round(regret, 4) for regret in decision.regret.tolist()]
    (1, [0.1353, 0.0126])
    """
    if resolution not in _METHODS:
        raise ValueError(f"resolution is {resolution!r}, but must be one of {list(_METHODS)}.")
    return decide_campaign(as_campaign(arms, prior, cost, margin), resolution)


@partial(jax.jit, static_argnames="resolution")
def decide_campaign(campaign: Campaign, resolution: Resolution) -> Decision:
    """`decide` for inputs that are already cast and checked."""
    integrate, tolerance = _METHODS[resolution]
    if campaign.cost.dtype == jnp.float32:
        tolerance = _FLOAT32_TOLERANCE
    return conclude(campaign, integrate, tolerance)
