"""The model's closed forms. They are plain arithmetic, so they serve NumPy and JAX arrays alike."""

from jaxregret.model.arrays import AnyArray
from jaxregret.model.records import Arms, Campaign, Prior


def update(arms: Arms, prior: Prior) -> Prior:
    """The posterior, which has the prior's form."""
    rate_shape = prior.alpha_price if prior.rate_shape is None else prior.rate_shape
    return Prior(
        alpha=prior.alpha + arms.buyers,
        beta=prior.beta + (arms.customers - arms.buyers),
        alpha_price=prior.alpha_price,
        beta_price=prior.beta_price + arms.revenue,
        rate_shape=rate_shape + arms.buyers * prior.alpha_price,
    )


def mean_conversion_rate(belief: Prior) -> AnyArray:
    """The expected share of customers who buy."""
    return belief.alpha / (belief.alpha + belief.beta)


def mean_price(belief: Prior) -> AnyArray:
    """The expected price. It exists only where `rate_shape` is above 1."""
    return belief.beta_price * (belief.alpha_price / (belief.rate_shape - 1))


def mean_revenue(belief: Prior) -> AnyArray:
    """The expected revenue per customer."""
    return mean_conversion_rate(belief) * mean_price(belief)


def expected_profit(campaign: Campaign) -> AnyArray:
    """One campaign's margin on each arm's mean revenue, less the arm's cost."""
    return campaign.margin * mean_revenue(update(campaign.arms, campaign.prior)) - campaign.cost
