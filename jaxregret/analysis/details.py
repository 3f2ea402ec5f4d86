"""The figures that explain a decision, for NumPy campaigns."""

import numpy as np

from jaxregret.analysis.intervals import gain_intervals
from jaxregret.analysis.methods import Method
from jaxregret.model.arrays import HostArray
from jaxregret.model.conjugate import update
from jaxregret.model.outcome import Details, Slopes
from jaxregret.model.records import Campaign, Decision


def details_of(campaigns: Campaign, decision: Decision, method: Method) -> Details:
    """The intervals, the costs at which the decision turns, and the posterior."""
    profit, cost = decision.expected_profit, campaigns.cost
    others = np.where(np.eye(cost.shape[1], dtype=bool), -np.inf, profit[:, None, :])

    def tying(rival: HostArray) -> HostArray:
        tie = cost + profit - rival
        return np.where(np.abs(tie) <= 1e-14 * (np.abs(cost) + np.abs(profit)), 0, tie)

    return Details(
        gain_interval=gain_intervals(campaigns, profit, method),
        break_even_cost=tying(profit[:, :1]),
        turning_cost=tying(others.max(axis=2)),
        posterior=update(campaigns.arms, campaigns.prior),
    )


def slopes_of(campaigns: Campaign, shape_follows: HostArray, method: Method) -> Slopes:
    """`shape_follows` is how far each campaign's `rate_shape` moves with its `alpha_price`."""
    found = method.sensitivity(campaigns)
    shared = {name: by_arm.sum(axis=2) for name, by_arm in found.prior._asdict().items()}
    shared["alpha_price"] += shape_follows[:, None] * shared["rate_shape"]
    shared["margin"] = found.margin
    if found.lift is not None:
        shared |= {"lift_mean": found.lift.mean[..., 1:].sum(axis=2), "lift_sd": found.lift.sd}
    return Slopes(found.cost, found.cost_sd, shared)
