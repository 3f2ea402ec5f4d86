"""What a manager asks first: how many bought, for how much, and how far that is from the control."""

import math
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.records import Campaign
from jaxregret.model.rules import SDS_OF_95


class Metric(NamedTuple):
    """An arm's figure, its lift as a share of the control's, and the lift's 95% interval.

    The control has no lift, and neither has an arm where it or the control sold nothing.
    """

    value: float | None
    lift: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def direction(self) -> int:
        """1 or -1 where the interval lies on one side of 0, and else 0."""
        return 0 if self.interval is None else (self.interval[0] > 0) - (self.interval[1] < 0)


class Metrics(NamedTuple):
    """One arm's. The third is the product of the first two, and of a buyer's orders if they have several."""

    conversion_rate: Metric
    order_value: Metric
    revenue_per_customer: Metric
    orders_per_buyer: Metric | None = None

    @property
    def revenue_per_buyer(self) -> Metric:
        """The order value times a buyer's orders."""
        value, lift, interval = self.order_value
        orders = self.orders_per_buyer
        if orders is None or orders.lift is None or lift is None or interval is None:
            return self.order_value
        lift, low, high = ((1 + own) * (1 + orders.lift) - 1 for own in (lift, *interval))
        return Metric((value or 0) * (orders.value or 0), lift, (low, high))


def _by_arm(values: HostArray, log_variance: HostArray | None) -> list[Metric]:
    found = []
    for at, value in enumerate(values.tolist()):
        metric = Metric(value if math.isfinite(value) else None)
        if at and value > 0 and values[0] > 0:
            ratio = value / values[0].item()
            metric = metric._replace(lift=ratio - 1)
            if log_variance is not None:
                reach = math.exp(
                    min(SDS_OF_95 * math.sqrt(log_variance[at] + log_variance[0]), 100)
                )
                metric = metric._replace(interval=(ratio / reach - 1, ratio * reach - 1))
        found.append(metric)
    return found


def metrics_of(campaign: Campaign) -> list[Metrics]:
    """Each lift is normal in its logarithm. Of the priors, only the prices' spread plays a part."""
    (customers, buyers, revenue), orders = campaign.arms, campaign.orders
    with np.errstate(all="ignore"):
        # Half a customer stands in where everybody bought.
        of_rate = np.maximum(customers - buyers, 0.5) / customers / buyers
        of_price = 1 / (buyers * campaign.prior.alpha_price)
        columns = [
            _by_arm(buyers / customers, of_rate),
            _by_arm(revenue / buyers / (1 if orders is None else orders), of_price),
            _by_arm(revenue / customers, of_rate + of_price),
            *([] if orders is None else [_by_arm(orders, None)]),
        ]
    return [Metrics(*own) for own in zip(*columns, strict=True)]
