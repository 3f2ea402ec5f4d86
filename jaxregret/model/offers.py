"""What a campaign's money makes of each arm's sales. Plain arithmetic, for NumPy and JAX arrays alike.

All of it serves one campaign, or many with a leading axis.
"""

from typing import NamedTuple

from jaxregret.model.arrays import AnyArray
from jaxregret.model.conjugate import mean_conversion_rate, mean_revenue, update
from jaxregret.model.records import Campaign


class Terms(NamedTuple):
    """Profit per customer is `share * revenue - per_buyer * conversion rate - cost`, in each arm.

    The cost is normal, with this `variance`, and independent of the rest.
    """

    share: AnyArray
    per_buyer: AnyArray
    cost: AnyArray
    variance: AnyArray

    def profit(self, revenue: AnyArray, conversion_rate: AnyArray) -> AnyArray:
        """The expected profit per customer."""
        return self.share * revenue - self.per_buyer * conversion_rate - self.cost


def margins(campaign: Campaign) -> AnyArray:
    """The margin, in a shape that broadcasts against the arms."""
    return campaign.margin if campaign.has_own_margins else campaign.margin[..., None]


def terms_of(campaign: Campaign) -> Terms:
    """The margins and every kind of cost, gathered."""
    nothing = campaign.cost.__array_namespace__().zeros_like(campaign.cost)
    share, per_buyer, cost = margins(campaign) + nothing, nothing, campaign.cost
    variance = nothing if campaign.cost_sd is None else campaign.cost_sd**2
    if campaign.order_cost is not None:
        per_buyer = campaign.order_cost * (1 if campaign.orders is None else campaign.orders)
    if (outlays := campaign.outlays) is not None:
        price = outlays.price[..., None, :]
        share = share - (price * outlays.slope).sum(axis=-1)
        cost = cost + (price * outlays.base).sum(axis=-1)
        pairs = price[..., None] * outlays.covariance * price[..., None, :]
        variance = variance + pairs.sum(axis=(-2, -1))
    return Terms(share, per_buyer, cost, variance)


def expected_profit(campaign: Campaign) -> AnyArray:
    """Each arm's expected profit per customer, where no lift couples the arms."""
    post = update(campaign.arms, campaign.prior)
    if not campaign.has_offers:
        return campaign.margin * mean_revenue(post) - campaign.cost
    return terms_of(campaign).profit(mean_revenue(post), mean_conversion_rate(post))
