"""The figures that explain a decision, for NumPy campaigns."""

import numpy as np

from jaxregret.analysis.intervals import gain_intervals
from jaxregret.analysis.methods import Method
from jaxregret.model.arrays import HostArray
from jaxregret.model.conjugate import update
from jaxregret.model.outcome import Details
from jaxregret.model.records import Campaign, Decision


def details_of(
    campaigns: Campaign, shape_follows: HostArray, decision: Decision, method: Method
) -> Details:
    """`shape_follows` is how far each campaign's `rate_shape` moves with its `alpha_price`."""
    profit, cost = decision.expected_profit, campaigns.cost
    others = np.where(np.eye(cost.shape[1], dtype=bool), -np.inf, profit[:, None, :])

    def tying(rival: HostArray) -> HostArray:
        tie = cost + profit - rival
        return np.where(np.abs(tie) <= 1e-14 * (np.abs(cost) + np.abs(profit)), 0, tie)

    found = method.sensitivity(campaigns)
    by_arm = found.prior._asdict()
    by_arm["alpha_price"] = (
        by_arm["alpha_price"] + shape_follows[:, None, None] * by_arm["rate_shape"]
    )
    values = campaigns.prior._asdict()
    slopes = {name: by.sum(axis=2) for name, by in by_arm.items()} | {"margin": found.margin}
    swings = {name: (by * values[name][:, None]).sum(axis=2) for name, by in by_arm.items()}
    swings["margin"] = found.margin * campaigns.margin[:, None]
    if found.lift is not None:
        slopes |= {"lift_mean": found.lift.mean[..., 1:].sum(axis=2), "lift_sd": found.lift.sd}
        swings["lift_mean"] = (found.lift.mean * campaigns.lift.mean[:, None]).sum(axis=2)
        swings["lift_sd"] = found.lift.sd * campaigns.lift.sd[:, None]
    return Details(
        gain_interval=gain_intervals(campaigns, profit, method),
        break_even_cost=tying(profit[:, :1]),
        turning_cost=tying(others.max(axis=2)),
        posterior=update(campaigns.arms, campaigns.prior),
        cost_slopes=found.cost,
        cost_sd_slopes=found.cost_sd,
        slopes=slopes,
        swings=swings,
    )
