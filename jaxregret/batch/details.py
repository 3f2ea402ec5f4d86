"""The figures that explain a decision, for NumPy campaigns."""

import numpy as np

from jaxregret.batch.intervals import gain_intervals
from jaxregret.batch.methods import Method
from jaxregret.decision.conjugate import update
from jaxregret.decision.types import Campaign, Decision, Details, Numbers


def details_of(
    campaigns: Campaign, shape_follows: Numbers, decision: Decision, method: Method
) -> Details:
    """`shape_follows` marks the campaigns whose `rate_shape` moves with their `alpha_price`."""
    profit, cost = decision.expected_profit, campaigns.cost
    others = np.where(np.eye(cost.shape[1], dtype=bool), -np.inf, profit[:, None, :])
    found = method.sensitivity(campaigns)
    by_arm = found.prior._asdict()
    by_arm["alpha_price"] = (
        by_arm["alpha_price"] + shape_follows[:, None, None] * by_arm["rate_shape"]
    )
    values = campaigns.prior._asdict()
    return Details(
        gain_interval=gain_intervals(campaigns, method=method),
        break_even_cost=cost + profit - profit[:, :1],
        turning_cost=cost + profit - others.max(axis=2),
        posterior=update(campaigns.arms, campaigns.prior),
        cost_slopes=found.cost,
        slopes={name: slopes.sum(axis=2) for name, slopes in by_arm.items()}
        | {"margin": found.margin},
        swings={
            name: (slopes * values[name][:, None]).sum(axis=2) for name, slopes in by_arm.items()
        }
        | {"margin": found.margin * campaigns.margin[:, None]},
    )
