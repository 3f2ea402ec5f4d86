"""The figures that explain a decision, for NumPy campaigns."""

from functools import partial

import numpy as np

from jaxregret.analysis import break_even
from jaxregret.analysis.intervals import gain_intervals
from jaxregret.analysis.methods import EXACT, FEW, Method
from jaxregret.caller import meanwhile
from jaxregret.model.arrays import HostArray
from jaxregret.model.conjugate import update
from jaxregret.model.offers import margins
from jaxregret.model.outcome import Details, Slopes
from jaxregret.model.records import Campaign, Decision


def details_of(campaigns: Campaign, decision: Decision, method: Method) -> Details:
    """The intervals, the costs at which the decision turns, and the posterior."""
    profit, cost = decision.expected_profit, campaigns.cost
    others = np.where(np.eye(cost.shape[1], dtype=bool), -np.inf, profit[:, None, :])

    with np.errstate(all="ignore"):
        revenue = break_even.revenue_of(campaigns, profit)
        return Details(
            gain_interval=gain_intervals(campaigns, profit, method),
            revenue=revenue,
            break_even_cost=break_even.tying_cost(cost, profit, profit[:, :1]),
            turning_cost=break_even.tying_cost(cost, profit, others.max(axis=2)),
            break_even_margin=margins(campaigns) - (profit - profit[:, :1]) / revenue,
            break_even_order_cost=None
            if campaigns.order_cost is None
            else break_even.tying_order_cost(campaigns, profit),
            break_even_prices=break_even.tying_prices(campaigns, profit, revenue),
            posterior=update(campaigns.arms, campaigns.prior),
        )


def details_and_slopes(
    campaigns: Campaign, shape_follows: HostArray, decision: Decision
) -> tuple[Details, Slopes]:
    """Both by the exact method. For a few campaigns, the slopes compile during the intervals' search."""
    slopes = partial(slopes_of, campaigns, shape_follows, EXACT)
    if len(decision.best) > FEW:
        return details_of(campaigns, decision, EXACT), slopes()
    with meanwhile(slopes) as coming:
        return details_of(campaigns, decision, EXACT), coming.result()


def slopes_of(campaigns: Campaign, shape_follows: HostArray, method: Method) -> Slopes:
    """`shape_follows` is how far each campaign's `rate_shape` moves with its `alpha_price`."""
    found = method.sensitivity_of_decided(campaigns)
    shared = {name: own.sum(axis=2) for name, own in found.prior._asdict().items()}
    shared["alpha_price"] += shape_follows[:, None] * shared["rate_shape"]
    by_arm = {"cost": found.cost, "cost_sd": found.cost_sd, "order_cost": found.order_cost}
    shared["margin"] = found.margin
    if campaigns.has_own_margins:
        by_arm["margin"], shared["margin"] = found.margin, found.margin.sum(axis=2)
    if found.lift is not None:
        shared |= {"lift_mean": found.lift.mean[..., 1:].sum(axis=2), "lift_sd": found.lift.sd}
    return Slopes(
        {name: own for name, own in by_arm.items() if own is not None},
        shared,
        [] if found.cost_column is None else list(np.moveaxis(found.cost_column, -1, 0)),
    )
