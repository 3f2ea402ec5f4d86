"""What reacting to each customer would be worth: the optimum of the Markov decision process."""

from typing import Any

import numpy as np

from jaxregret.decision.boundary import on_the_host
from jaxregret.planning.evaluation import best_policies
from jaxregret.planning.graph import ROUNDING, PlanModel, rounded_up

_PRICES_AT_ONCE, _ROUNDS = 16, 24


def _policies(model: PlanModel, prices: Any, max_steps: int) -> Any:
    """`[value or cost, prices, states]`."""
    # Repeats of the last edge, without its probability, fill up the shape.
    spare = (0, rounded_up(len(model.next)) - len(model.next))
    state, action, following = (np.pad(field, spare, "edge") for field in model[:3])
    model = model._replace(
        state=state, action=action, next=following, probability=np.pad(model.probability, spare)
    )
    with on_the_host():
        found = best_policies(model, np.resize(prices, _PRICES_AT_ONCE).astype(float), max_steps)
    return np.array(found)[:, : len(prices)]


def adaptive_utility(model: PlanModel, max_steps: int) -> Any:
    """The best expected utility less cost from each state."""
    value, cost = _policies(model, [1.0], max_steps)[:, 0]
    return value - cost


def adaptive_cost(
    model: PlanModel, starts: Any, threshold: float, max_steps: int
) -> tuple[Any, Any]:
    """For each start the least expected cost of the threshold, or NaN, and the highest success.

    Pricing cost against success gives the corners of the policies' frontier, and sending a share
    of the segment each way gives the lines between. The two corners around the threshold are
    refined by pricing at the slope between them. Any pair is achievable, so stopping early can
    only overstate the cost.
    """
    high = _policies(model, [0.0], max_steps)[:, 0, starts]
    low = np.stack([model.value[starts], np.zeros(len(starts))])
    highest, passes = high[0].copy(), low[0] >= threshold - ROUNDING
    target = np.minimum(threshold, highest)
    open_ = (highest >= threshold - ROUNDING) & ~passes

    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            slopes = (high[0] - low[0]) / (high[1] - low[1])
            open_ &= np.isfinite(slopes) & (slopes > 0)
            if len(distinct := np.unique(slopes[open_])) == 0:
                break
            prices = distinct[
                np.unique(np.linspace(0, len(distinct) - 1, _PRICES_AT_ONCE).astype(int))
            ]
            unchanged = np.isin(slopes, prices)
            for corner in np.moveaxis(_policies(model, prices, max_steps)[:, :, starts], 1, 0):
                slope = (high[0] - low[0]) / (high[1] - low[1])
                better = open_ & (corner[0] - low[0] - slope * (corner[1] - low[1]) > 1e-12)
                high = np.where(better & (corner[0] >= target), corner, high)
                low = np.where(better & (corner[0] < target), corner, low)
                unchanged &= ~better
            open_ &= ~unchanged
        cost = low[1] + (high[1] - low[1]) * (target - low[0]) / (high[0] - low[0])
    return np.where(passes, 0, np.where(highest >= threshold - ROUNDING, cost, np.nan)), highest
