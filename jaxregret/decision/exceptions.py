"""Room for a campaign that is unlike the others.

With the chance `lift.exceptions`, neither the lift nor the full weight of the priors applies. The
arms are then independent, and their priors keep their means but are worth only a few buyers. The
posterior mixes the two accounts by how well each foresaw the data.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision.arithmetic import stack_records
from jaxregret.decision.density import log_density
from jaxregret.decision.lift import Kernel, log_kernel_mean
from jaxregret.decision.masks import unless_masked
from jaxregret.model.conjugate import by_arm, mean_conversion_rate, update
from jaxregret.model.records import Arms, Campaign, Prior

# What an exception's priors are worth at most, in buyers. The first leaves a lift an sd of 0.7 or
# more, so a doubling is no surprise. Campaigns move prices less than they move sales.
_RATE_WEIGHT, _PRICE_WEIGHT = 4.0, 10.0
_SURE = 30.0  # Log odds beyond this change no figure, and could overflow float32.


def loosened(prior: Prior, active: Array | None = None) -> Prior:
    """An exception's priors, from usual ones whose fields are `[arms]`."""
    alpha, beta, shape, scale, rate_shape = prior
    # A price prior with hardly a mean would let an arm without buyers win by its tail alone.
    price_weight = jnp.maximum(rate_shape - 1, 1)
    scale = scale * (1 + price_weight) / rate_shape
    of_rate = 1 / (1 + alpha * beta / (alpha + beta) / _RATE_WEIGHT)
    of_price = 1 / (1 + price_weight / shape / _PRICE_WEIGHT)
    loose = Prior(
        of_rate * alpha, of_rate * beta, shape, of_price * scale, 1 + of_price * price_weight
    )
    return Prior(*(unless_masked(active, *both) for both in zip(loose, prior, strict=True)))


def _log_loose_evidence(arms: Arms, prior: Prior, loose: Prior) -> Array:
    """The log of how much likelier the `loose` priors make the data of independent arms.

    The evidence is likelihood times prior over posterior at any point. In a ratio the likelihood
    drops out, and with it the large terms that would cancel.
    """
    post = update(arms, prior)
    price = post.alpha_price * post.beta_price / post.rate_shape
    point = lax.stop_gradient((mean_conversion_rate(post), price))
    beliefs = stack_records(loose, prior, post, update(arms, loose))
    densities = jnp.unstack(log_density(beliefs, point[0][None], point[1][None]))
    return (densities[0] - densities[1]) + (densities[2] - densities[3])


def exception(
    campaign: Campaign, kernel: Kernel, log_mass: Array | None = None
) -> tuple[Array, Prior]:
    """The posterior chance that the campaign is an exception, and the arms' beliefs if it is.

    `log_mass` is the log of the kernel's posterior mean. Left out, it comes from the saddlepoint.
    """
    arms, prior = campaign.arms, by_arm(campaign.arms, campaign.prior)
    loose = loosened(prior, campaign.active)
    if log_mass is None:
        log_mass = log_kernel_mean(update(arms, prior), kernel)
    log_ratio = _log_loose_evidence(arms, prior, loose) - (
        log_mass - log_kernel_mean(prior, kernel)
    )
    share = campaign.lift.exceptions
    support = share * jnp.exp(jnp.clip(log_ratio, -_SURE, _SURE))
    return support / (support + (1 - share)), update(arms, loose)
