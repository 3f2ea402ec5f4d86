"""The exact and the Monte Carlo method behind one interface, for NumPy campaigns."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxregret.batch.campaigns import take
from jaxregret.batch.ladder import climb
from jaxregret.decision.decide import decide_campaign
from jaxregret.decision.monte_carlo import simulate_campaign
from jaxregret.decision.sensitivity import campaign_sensitivity, differentiate
from jaxregret.model.records import Campaign, Decision, Sensitivity


class Method(NamedTuple):
    """`precision` is how closely it is worth solving for a probability."""

    decide: Callable[[Campaign], Decision]
    sensitivity: Callable[[Campaign], Sensitivity]
    precision: float


EXACT = Method(partial(climb, decide_campaign), partial(climb, campaign_sensitivity), 1e-8)


def monte_carlo(seed: int, num_samples: int) -> Method:
    """Every campaign sees the same random numbers."""

    def simulate(campaign: Campaign) -> Decision:
        decision: Decision = simulate_campaign(jax.random.key(seed), campaign, num_samples)
        return decision

    def each(function: Callable[[Campaign], Any], campaigns: Campaign) -> Any:
        with jax.enable_x64(True):
            results = [function(take(campaigns, at)) for at in range(len(campaigns.cost))]
            return jax.tree.map(lambda *leaves: np.stack(leaves), *results)

    slopes = jax.jit(partial(differentiate, simulate))
    precision = max(0.02 / math.sqrt(num_samples), 1 / num_samples)
    return Method(partial(each, simulate), partial(each, slopes), precision)
