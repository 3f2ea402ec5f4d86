"""The model's closed forms. They are plain arithmetic, so they serve NumPy and JAX arrays alike."""

import math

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


def by_arm(arms: Arms, prior: Prior) -> Prior:
    """The prior with a value for each of these arms in every field, `rate_shape` included."""
    zeros = arms.buyers.__array_namespace__().zeros_like(arms.buyers)
    rate_shape = prior.alpha_price if prior.rate_shape is None else prior.rate_shape
    return Prior(*(field + zeros for field in (*prior[:4], rate_shape)))


def seen_between(prior: Prior, posterior: Prior) -> Arms:
    """The data that `update` took in."""
    buyers = posterior.alpha - prior.alpha
    return Arms(
        buyers + (posterior.beta - prior.beta), buyers, posterior.beta_price - prior.beta_price
    )


def is_possible(arms: Arms) -> AnyArray:
    """For each arm, whether a test could have seen this."""
    customers, buyers, revenue = arms
    counted = (buyers >= 0) & (buyers <= customers) & (customers + revenue < math.inf)
    return counted & (revenue >= 0) & ((buyers > 0) | (revenue == 0))


def from_the_start(campaign: Campaign, first: Prior) -> Campaign:
    """The same beliefs, as all data since the `first` prior. Data that is impossible stays so."""
    earlier, is_sound = seen_between(first, campaign.prior), is_possible(campaign.arms)
    arms = Arms(*(new + old * is_sound for new, old in zip(campaign.arms, earlier, strict=True)))
    return campaign._replace(arms=arms, prior=first)


def mean_conversion_rate(belief: Prior) -> AnyArray:
    """The expected share of customers who buy."""
    return belief.alpha / (belief.alpha + belief.beta)


def mean_price(belief: Prior) -> AnyArray:
    """The expected price. It exists only where `rate_shape` is above 1."""
    return belief.beta_price * (belief.alpha_price / (belief.rate_shape - 1))


def mean_revenue(belief: Prior) -> AnyArray:
    """The expected revenue per customer."""
    return mean_conversion_rate(belief) * mean_price(belief)
