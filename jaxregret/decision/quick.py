"""Expected profits without any integral, for searches and simulations."""

from jax import Array

from jaxregret.decision.exceptions import exception
from jaxregret.decision.lift import campaign_kernel, coupled_means
from jaxregret.model.conjugate import mean_conversion_rate, mean_revenue, update
from jaxregret.model.offers import terms_of
from jaxregret.model.records import Campaign


def quick_means(campaign: Campaign) -> tuple[Array, Array]:
    """Each arm's mean revenue and conversion rate. A lift moves the latter only where orders have a cost."""
    post = update(campaign.arms, campaign.prior)
    if campaign.lift is None:
        return mean_revenue(post), mean_conversion_rate(post)
    kernel = campaign_kernel(campaign)
    revenue, rate, log_mass = coupled_means(post, kernel, of_rate=campaign.order_cost is not None)
    if campaign.lift.exceptions is None:
        return revenue, rate
    chance, loose = exception(campaign, kernel, log_mass)
    return (
        (1 - chance) * revenue + chance * mean_revenue(loose),
        (1 - chance) * rate + chance * mean_conversion_rate(loose),
    )


def quick_profit(campaign: Campaign) -> Array:
    """Each action's expected profit: exact without a lift, and quick but approximate with one."""
    return terms_of(campaign).profit(*quick_means(campaign))
