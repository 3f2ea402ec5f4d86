"""The density of independent arms' conversion rates and mean prices."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.arithmetic import STIRLING, polynomial, stack
from jaxregret.model.records import Prior

_SHIFT = 8  # Five terms of Stirling's series are good to 2e-13 for shapes raised by this much.


@jax.jit
def log_density(belief: Prior, conversion_rate: Array, mean_price: Array) -> Array:
    """The joint log density of all arms' parameters, each given as `[..., arms]`.

    Each factor is measured from its mode, so the result keeps its digits at any counts.
    """
    scale = belief.alpha_price * belief.beta_price
    rate, price, a, b, k, scale = jnp.broadcast_arrays(
        conversion_rate, mean_price, belief.alpha, belief.beta, belief.rate_shape, scale
    )
    ratios = [rate * (a + b) / a, (1 - rate) * (a + b) / b, jnp.ones_like(a), scale / k / price]
    # Stacked, the four compile as one.
    buying, passing, total, of_price = _log_gamma_density(stack([a, b, a + b, k]), stack(ratios))
    found = buying + passing - total + of_price - jnp.log(rate * (1 - rate) * price)
    impossible = (rate <= 0) | (rate >= 1) | (price <= 0)
    return jnp.sum(jnp.where(impossible, -jnp.inf, found), axis=-1)


def _log_gamma_density(shape: Array, ratio: Array) -> Array:
    """The log density of `log G` at `G = shape * ratio`, for `G` from Gamma(shape)."""
    raised = shape + _SHIFT
    lowering = jnp.log(math.prod((shape + j) / raised for j in range(_SHIFT)))
    peak = jnp.log(raised / (2 * math.pi)) / 2 - polynomial(STIRLING, raised**-2) / raised
    peak += lowering + _SHIFT - shape * jnp.log1p(_SHIFT / shape)
    return peak + shape * (jnp.log(ratio) - (ratio - 1))
