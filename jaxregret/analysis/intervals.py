"""The distribution of each action's gain over the control, for NumPy campaigns, by any method."""

import numpy as np

from jaxregret.analysis.methods import EXACT, Method
from jaxregret.batch.campaigns import take
from jaxregret.model import quantiles
from jaxregret.model.arrays import HostArray
from jaxregret.model.records import Campaign


def chance_below(campaigns: Campaign, arm: HostArray, gain: HostArray, method: Method) -> HostArray:
    """For each campaign, the chance that its `arm` gains less than `gain` over the control."""
    return method.roughly(quantiles.duels(campaigns, arm, gain)).prob_best[:, 0]


def prepare_intervals(campaigns: Campaign) -> None:
    """Compile the program for two arms, where the decision takes another."""
    if campaigns.lift is None and campaigns.cost.shape[1] > 2:
        chance_below(take(campaigns, slice(1)), np.ones(1, int), np.zeros(1), EXACT)


def gain_intervals(
    campaigns: Campaign, profit: HostArray, method: Method, level: float = 0.95
) -> HostArray:
    """The central interval of each action's profit less the control's, `[campaigns, arms, 2]`."""
    count, arms = profit.shape
    rows, treatment, side = (index.ravel() for index in np.indices((count, arms - 1, 2)))
    campaigns, arm, probability = take(campaigns, rows), treatment + 1, 0.5 + (side - 0.5) * level
    with np.errstate(all="ignore"):
        search = quantiles.start(campaigns, profit[rows], arm, probability)
        for step in range(quantiles.MOST_STEPS):
            if len(active := np.flatnonzero(~search.done)) == 0:
                break
            below = chance_below(take(campaigns, active), arm[active], search.gain[active], method)
            moved = quantiles.advance(
                take(search, active), below, probability[active], method.precision, step
            )
            for whole, part in zip(search, moved, strict=True):
                whole[active] = part
    ends = search.gain.reshape(count, arms - 1, 2)
    return np.concatenate([np.zeros((count, 1, 2)), ends], axis=1)
