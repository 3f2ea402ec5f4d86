"""The curves that a report draws, for one NumPy campaign with a leading axis."""

import numpy as np

from jaxregret.analysis.intervals import chance_below
from jaxregret.analysis.methods import EXACT
from jaxregret.batch.campaigns import take
from jaxregret.model.arrays import HostArray
from jaxregret.model.outcome import Outcome
from jaxregret.model.records import Campaign

_POINTS = 120
_SPAN = 6  # Steps over which a density is taken. Over one, the lattice's would look ragged.


def gain_densities(campaigns: Campaign, intervals: HostArray) -> tuple[HostArray, HostArray]:
    """Gains, and each one's density, as `[arms - 1, points]`. `intervals` are the 95% ones."""
    low, high = intervals[1:].T
    edges = np.linspace(low - 0.4 * (high - low), high + 0.4 * (high - low), _POINTS + 1, axis=1)
    arms = np.repeat(np.arange(1, len(intervals)), _POINTS + 1)
    below = chance_below(take(campaigns, np.zeros_like(arms)), arms, edges.ravel(), EXACT).reshape(
        edges.shape
    )
    mass, width = (values[:, _SPAN:] - values[:, :-_SPAN] for values in (below, edges))
    return edges[:, :-_SPAN] + width / 2, np.maximum(mass, 0) / width


def regret_by_cost(campaigns: Campaign, outcome: Outcome) -> tuple[HostArray, HostArray]:
    """The contender's costs around its turning point and up to its present one, and the regrets there."""
    arm = outcome.contender
    reach = 0.6 * np.ptp(outcome.details.gain_interval[arm])
    turn, now = outcome.details.turning_cost[arm], outcome.campaign.cost[arm]
    lowest = min(turn - reach, now)
    costs = np.linspace(
        max(lowest, 0) if min(turn, now) >= 0 else lowest, max(turn + reach, now), _POINTS
    )
    repeated = take(campaigns, np.zeros(_POINTS, int))
    repeated.cost[:, arm] = costs
    return costs, EXACT.roughly(repeated).regret
