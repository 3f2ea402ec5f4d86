"""The density of independent arms' conversion rates and mean prices."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from jaxregret.decision.arithmetic import STIRLING, polynomial
from jaxregret.model.records import Prior

_STIRLING_FROM = 8.0  # Five terms of Stirling's series are good to 2e-13 from here on.


def log_density(belief: Prior, conversion_rate: Array, mean_price: Array) -> Array:
    """The joint log density of all arms' parameters, each given as `[..., arms]`.

    Each factor is measured from its mode, so the result keeps its digits at any counts.
    """
    scale = belief.alpha_price * belief.beta_price
    rate, price, a, b, k, scale = jnp.broadcast_arrays(
        conversion_rate, mean_price, belief.alpha, belief.beta, belief.rate_shape, scale
    )
    of_rate = _log_gamma_density(a, rate * (a + b) / a) - jnp.log(rate)
    of_rate += _log_gamma_density(b, (1 - rate) * (a + b) / b) - jnp.log1p(-rate)
    of_rate -= _log_gamma_density(a + b, jnp.ones_like(a))
    of_price = _log_gamma_density(k, scale / k / price) - jnp.log(price)
    impossible = (rate <= 0) | (rate >= 1) | (price <= 0)
    return jnp.sum(jnp.where(impossible, -jnp.inf, of_rate + of_price), axis=-1)


def _log_gamma_density(shape: Array, ratio: Array) -> Array:
    """The log density of `log G` at `G = shape * ratio`, for `G` from Gamma(shape)."""
    large = jnp.maximum(shape, _STIRLING_FROM)
    series = jnp.log(large / (2 * math.pi)) / 2 - polynomial(STIRLING, large**-2) / large
    direct = shape * jnp.log(shape) - shape - gammaln(shape)
    peak = jnp.where(shape > _STIRLING_FROM, series, direct)
    return peak + shape * (jnp.log(ratio) - (ratio - 1))
