"""The density of independent arms' conversion rates and mean prices."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision.arithmetic import STIRLING, digamma_gap, lowering, polynomial, stack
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
    return _log_peak(shape) + shape * (jnp.log(ratio) - (ratio - 1))


@jax.custom_jvp
def _log_peak(shape: Array) -> Array:
    """`log(shape**shape / exp(shape) / Gamma(shape))`."""
    small = 1 / (shape + _SHIFT)
    lowered = lowering(shape, small, _SHIFT) * lax.rsqrt(2 * math.pi * small)
    peak = jnp.log(lowered) - polynomial(STIRLING, small**2) * small
    return peak + _SHIFT - shape * jnp.log1p(_SHIFT / shape)


@_log_peak.defjvp
def _log_peak_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The slope is `log(shape) - digamma(shape)`. Reverse mode would keep each factor of the product.
    (shape,), (step,) = primals, tangents
    return _log_peak(shape), (digamma_gap(shape, _SHIFT) - jnp.log1p(_SHIFT / shape)) * step
