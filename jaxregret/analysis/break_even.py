"""What each arm earns and spends, and the money at which it would tie. For NumPy campaigns.

An expected profit is a straight line in every margin and cost, so one step gives each slope.
"""

from typing import Any

import numpy as np

from jaxregret.analysis.methods import EXACT
from jaxregret.model.arrays import HostArray
from jaxregret.model.offers import expected_profit, margins
from jaxregret.model.records import Campaign


def _rise(campaigns: Campaign, **raised: Any) -> HostArray:
    """Both profits come from one method, as the methods' last digits differ under a lift."""
    before, after = (
        expected_profit(own) if own.lift is None else EXACT.roughly(own).expected_profit
        for own in (campaigns, campaigns._replace(**raised))
    )
    return np.where(np.abs(after - before) > 1e-12 * np.abs(before), after - before, 0)


def revenue_of(campaigns: Campaign, profit: HostArray) -> HostArray:
    """Each arm's expected revenue per customer, under a lift too."""
    if campaigns.has_offers:
        return _rise(campaigns, margin=2 * campaigns.margin) / margins(campaigns)
    return (profit + campaigns.cost) / margins(campaigns)


def spend_of(campaigns: Campaign, profit: HostArray) -> HostArray:
    """Each arm's spend per customer beyond the control's: all costs, and any margin that it gives up."""
    spend, margin = campaigns.cost, margins(campaigns)
    if campaigns.has_offers or campaigns.has_own_margins:
        spend = np.maximum(margin, margin[:, :1]) * revenue_of(campaigns, profit) - profit
    return spend - spend[:, :1]


def tying_cost(cost: HostArray, profit: HostArray, rival: HostArray) -> HostArray:
    """The cost per customer at which each arm's profit would be the `rival` one."""
    tie = cost + profit - rival
    return np.where(np.abs(tie) <= 1e-14 * (np.abs(cost) + np.abs(profit)), 0, tie)


def tying_order_cost(campaigns: Campaign, profit: HostArray) -> HostArray:
    """The cost per order at which each arm would tie with the control."""
    slope = _rise(campaigns, order_cost=campaigns.order_cost + 1)
    return campaigns.order_cost - (profit - profit[:, :1]) / slope


def tying_prices(campaigns: Campaign, profit: HostArray, revenue: HostArray) -> list[HostArray]:
    """The same for each cost column's price, which all arms share. NaN where it costs both the same."""
    if (outlays := campaigns.outlays) is None:
        return []
    amounts = outlays.base + outlays.slope * revenue[..., None]
    extra, gain = amounts - amounts[:, :1], profit - profit[:, :1]
    ties = outlays.price[:, None] + gain[..., None] / np.where(extra == 0, np.nan, extra)
    return list(np.moveaxis(ties, -1, 0))
