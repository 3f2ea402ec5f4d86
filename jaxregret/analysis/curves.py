"""The curves that a report draws, for one NumPy campaign with a leading axis."""

import numpy as np

from jaxregret.analysis.intervals import chance_below
from jaxregret.analysis.methods import EXACT
from jaxregret.batch.campaigns import take
from jaxregret.model.records import Campaign, Numbers

_POINTS = 120


def gain_densities(campaigns: Campaign, intervals: Numbers) -> tuple[Numbers, Numbers]:
    """Gains, and each one's density, as `[arms - 1, points]`. `intervals` are the 95% ones."""
    low, high = intervals[1:].T
    edges = np.linspace(low - 0.4 * (high - low), high + 0.4 * (high - low), _POINTS + 1, axis=1)
    arms = np.repeat(np.arange(1, len(intervals)), _POINTS + 1)
    below = chance_below(take(campaigns, np.zeros_like(arms)), arms, edges.ravel(), EXACT).reshape(
        edges.shape
    )
    return (edges[:, 1:] + edges[:, :-1]) / 2, np.maximum(np.diff(below), 0) / np.diff(edges)


def regret_by_cost(
    campaigns: Campaign, arm: int, low: float, high: float
) -> tuple[Numbers, Numbers]:
    """Costs of one arm, and every action's regret at each."""
    costs = np.linspace(low, high, _POINTS)
    repeated = take(campaigns, np.zeros(_POINTS, int))
    repeated.cost[:, arm] = costs
    return costs, EXACT.decide(repeated).regret
