"""Expected profits without any integral, for searches and simulations."""

from jax import Array

from jaxregret.decision.exceptions import exception
from jaxregret.decision.lift import campaign_kernel, coupled_means
from jaxregret.model.conjugate import expected_profit, mean_revenue, update
from jaxregret.model.records import Campaign


def quick_profit(campaign: Campaign) -> Array:
    """Each action's expected profit: exact without a lift, and quick but approximate with one."""
    if campaign.lift is None:
        return expected_profit(campaign)
    kernel = campaign_kernel(campaign)
    mean, log_mass = coupled_means(update(campaign.arms, campaign.prior), kernel)
    if campaign.lift.exceptions is not None:
        chance, loose = exception(campaign, kernel, log_mass)
        mean = (1 - chance) * mean + chance * mean_revenue(loose)
    return campaign.margin * mean - campaign.cost
