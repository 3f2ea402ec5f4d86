"""Expected profits without any integral, for searches and simulations."""

from jax import Array

from jaxregret.decision.exceptions import exception_chance, exceptional_posterior
from jaxregret.decision.lift import campaign_kernel, coupled_means
from jaxregret.model.conjugate import expected_profit, mean_revenue, update
from jaxregret.model.records import Campaign


def quick_profit(campaign: Campaign) -> Array:
    """Each action's expected profit: exact without a lift, and quick but approximate with one."""
    if campaign.lift is None:
        return expected_profit(campaign)
    post = update(campaign.arms, campaign.prior)
    mean, log_mass = coupled_means(post, campaign_kernel(campaign))
    if campaign.lift.exceptions is not None:
        chance = exception_chance(campaign, log_mass)
        mean = (1 - chance) * mean + chance * mean_revenue(exceptional_posterior(campaign))
    return campaign.margin * mean - campaign.cost
