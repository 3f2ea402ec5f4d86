"""The distribution of each action's gain over the control, for NumPy campaigns, by any method."""

import numpy as np

from jaxregret.analysis.methods import EXACT, FEW, Method
from jaxregret.batch.campaigns import take
from jaxregret.batch.suitability import has_buyers, needs_stand_in, suits_lattice
from jaxregret.model import quantiles
from jaxregret.model.arrays import HostArray
from jaxregret.model.records import Campaign

_FEW_ARMS = 5
# Under a lift the stand-in for a cost per order and the lattice are about this rough, and each step is dear.
_NEAR_A_STAND_IN = 1e-3


def chance_below(campaigns: Campaign, arm: HostArray, gain: HostArray, method: Method) -> HostArray:
    """For each campaign, the chance that its `arm` gains less than `gain` over the control."""
    keep_arms = method is EXACT and _own_program_serves(campaigns)
    duels = quantiles.duels(campaigns, arm, gain, keep_arms=keep_arms)
    return method.roughly(duels).prob_best[:, 0]


def _own_program_serves(campaigns: Campaign) -> bool:
    """Whether the decision's own program would be done before one for two arms is compiled."""
    count, arms = campaigns.cost.shape
    is_small = count <= FEW and 2 < arms <= _FEW_ARMS and not campaigns.has_uncertain_cost
    return is_small and bool(has_buyers(campaigns).all())


def gain_intervals(
    campaigns: Campaign, profit: HostArray, method: Method, level: float = 0.95
) -> HostArray:
    """The central interval of each action's profit less the control's, `[campaigns, arms, 2]`."""
    count, arms = profit.shape
    rows, treatment, side = (index.ravel() for index in np.indices((count, arms - 1, 2)))
    campaigns, arm, probability = take(campaigns, rows), treatment + 1, 0.5 + (side - 0.5) * level
    near = np.full(len(rows), method.precision)
    if method is EXACT and campaigns.lift is not None and campaigns.has_offers:
        stands_in = needs_stand_in(campaigns)
        is_rough = stands_in[:, 0] | stands_in[np.arange(len(rows)), arm] | suits_lattice(campaigns)
        near[is_rough] = _NEAR_A_STAND_IN
    with np.errstate(all="ignore"):
        search = quantiles.start(campaigns, profit[rows], arm, probability)
        for step in range(quantiles.MOST_STEPS):
            if len(active := np.flatnonzero(~search.done)) == 0:
                break
            below = chance_below(take(campaigns, active), arm[active], search.gain[active], method)
            moved = quantiles.advance(
                take(search, active), below, probability[active], near[active], step
            )
            for whole, part in zip(search, moved, strict=True):
                whole[active] = part
    ends = search.gain.reshape(count, arms - 1, 2)
    return np.concatenate([np.zeros((count, 1, 2)), ends], axis=1)
