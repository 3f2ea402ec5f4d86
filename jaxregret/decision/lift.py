"""A normal prior on the log lift, and the saddlepoint formulas that it needs.

The arms' own priors are multiplied by a kernel that holds their log revenues `z_j` together:

    K(z) = integral prod_j Normal(z_j - offset_j - t, variance) dt

`t` is the campaign's level, and given it the arms are independent again. The kernel is chosen so
that the product has the `Lift`'s mean and sd, taking the arms' own log revenues as normal.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision.arithmetic import (
    STIRLING,
    STIRLING_SHIFT,
    digamma_gap,
    inverse,
    lowering,
    polynomial,
    stack,
)
from jaxregret.model.conjugate import by_arm, mean_conversion_rate, mean_revenue
from jaxregret.model.records import Campaign, Lift, Prior

LOOSEST = 0.99  # A lift's sd counts as at most this share of what the arms' own priors allow.
# A lift that is this many times wider still narrows the arms by 0.04%, as do all wider ones.
_FADED = 5.0
_NEWTON_STEPS = 11
_UNCOUPLED = 1e14  # The variance that leaves a masked arm out of the kernel.


class Kernel(NamedTuple):
    """Each arm's usual log revenue above the campaign's level, and the variance around that.

    The variance is one number, unless arms are masked.
    """

    offset: Array
    variance: Array


def is_coupled(variance: Array) -> Array:
    """Whether an arm with this variance in the kernel is part of it."""
    return variance < _UNCOUPLED


@jax.custom_jvp
@jax.jit
def log_rise(x: Array, step: Array) -> Array:
    """`log(Gamma(x + step) / Gamma(x))`, without the cancellation of two large log-gammas."""
    end = x + step
    first, last = 1 / (x + STIRLING_SHIFT), 1 / (end + STIRLING_SHIFT)  # Inverses, taken once.
    correction = polynomial(STIRLING, last**2) * last - polynomial(STIRLING, first**2) * first
    shift = lowering(end, last, STIRLING_SHIFT) / lowering(x, first, STIRLING_SHIFT)
    rise = (x - 0.5) * jnp.log1p(step * first) - step * (jnp.log(last) + 1)
    return rise + correction - jnp.log(shift)


@log_rise.defjvp
def _log_rise_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (x, step), (d_x, d_step) = primals, tangents
    start, end = _digamma(x), _digamma(x + step)
    return log_rise(x, step), (end - start) * d_x + end * d_step


@jax.jit
def _digamma(x: Array) -> Array:
    """For positive `x` only, which compiles much faster than JAX's own."""
    of_next = jnp.log(x + STIRLING_SHIFT) - digamma_gap(x + 1, STIRLING_SHIFT - 1)
    return (x * of_next - 1) / x  # Ending with a division, it is one kernel for all its consumers.


def _tilted_shapes(belief: Prior, tilt: Array | float) -> Array:
    """Those of buying, of all customers and of the price's rate. Stacked, the three compile as one."""
    shapes = belief.alpha + tilt, belief.alpha + belief.beta + tilt, belief.rate_shape - tilt
    return stack(jnp.broadcast_arrays(*shapes))


@jax.jit
def log_moments(belief: Prior, tilt: Array | float = 0.0) -> tuple[Array, Array]:
    """The mean and variance of log revenue, once the belief is weighted by `revenue**tilt`.

    Digamma and trigamma are taken to three digits or better, which is all that their users need.
    """
    shapes = _tilted_shapes(belief, tilt)
    plain, raised = inverse(shapes), inverse(shapes + 0.5)
    rest = jnp.unstack(raised**2 / 24 - plain)
    spread = jnp.unstack(plain**2 + raised - raised**3 / 12)
    buying, (_, total, rate) = belief.alpha + tilt + 0.5, jnp.unstack(raised)
    mean = jnp.log(belief.alpha_price * belief.beta_price * rate * (buying * total))
    return mean + rest[0] - rest[1] - rest[2], spread[0] - spread[1] + spread[2]


def higher_cumulants(belief: Prior, tilt: Array) -> tuple[Array, Array]:
    """The third and fourth cumulants of log revenue, more roughly than `log_moments`."""
    shapes = _tilted_shapes(belief, tilt)
    plain, raised = inverse(shapes), inverse(shapes + 0.5)
    third = jnp.unstack(2 * plain**3 + raised**2)
    fourth = jnp.unstack(6 * plain**4 + 2 * raised**3)
    return third[1] + third[2] - third[0], fourth[0] - fourth[1] + fourth[2]


def widest_sd(prior: Prior, active: Array | None = None) -> Array:
    """The sd of the log lift between independent arms, for fields that are `[arms]`."""
    return jnp.sqrt(
        2 * jnp.mean(log_moments(prior)[1], where=None if active is None else active != 0)
    )


def kernel_of(prior: Prior, lift: Lift, active: Array | None = None) -> Kernel:
    """The kernel that gives these priors this lift.

    No kernel can widen the arms. So a lift that is wider than they are fades with its variance.
    """
    own_mean, own_sd = log_moments(prior)[0], widest_sd(prior, active)
    width = lift.sd / own_sd
    share, excess = jnp.minimum(width, LOOSEST) ** 2, jnp.maximum(width, 1) ** 2
    weakening = jnp.minimum(excess, _FADED**2) / (1 - share)
    # Only differences count. Taking them here keeps rounding out of a shared prior's derivative.
    own_lift = own_mean - own_mean[0]
    offset = own_lift + (lift.mean - own_lift) * (weakening / excess)
    variance = own_sd**2 * share * weakening / 2
    return Kernel(offset, variance if active is None else jnp.where(active, variance, _UNCOUPLED))


def campaign_kernel(campaign: Campaign) -> Kernel:
    """One campaign's kernel, for revenue in the data's own units."""
    return kernel_of(by_arm(campaign.arms, campaign.prior), campaign.lift, campaign.active)


def _levels(belief: Prior, kernel: Kernel, tilt: Array) -> tuple[Array, Array]:
    """The campaign's level by each tilted arm, and the inverse of that level's slope in its tilt."""
    mean, variance = log_moments(belief, tilt)
    return mean + kernel.variance * tilt - kernel.offset, 1 / (variance + kernel.variance)


def _evening_out(level: Array, weight: Array) -> Array:
    """The steps of the tilts, adding up to 0, that make the levels equal."""
    return weight * (jnp.sum(weight * level) / jnp.sum(weight) - level)


@jax.custom_jvp
@jax.jit
def saddlepoint(belief: Prior, kernel: Kernel) -> Array:
    """The tilts, adding up to 0, that move the arms' log revenues to where the kernel holds them."""

    def newton(_: int, tilt: Array) -> Array:
        step = _evening_out(*_levels(belief, kernel, tilt))
        room = jnp.where(step < 0, belief.alpha + tilt, belief.rate_shape - tilt)
        return tilt + step / jnp.maximum(1, 1.5 * jnp.max(jnp.abs(step) / room))

    return lax.fori_loop(0, _NEWTON_STEPS, newton, jnp.zeros_like(belief.alpha))


@saddlepoint.defjvp
def _saddlepoint_jvp(
    primals: tuple[Prior, Kernel], tangents: tuple[Prior, Kernel]
) -> tuple[Array, Array]:
    tilt = saddlepoint(*primals)
    _, d_level, weight = jax.jvp(partial(_levels, tilt=tilt), primals, tangents, has_aux=True)
    return tilt, _evening_out(d_level, weight)


def log_kernel(kernel: Kernel, log_revenue: Array) -> Array:
    """`log K(z)` for `[..., arms]`. Here and below, the powers of 2 pi are left out of `K`."""
    arms = len(kernel.offset)
    distance = log_revenue - jnp.broadcast_to(kernel.offset, log_revenue.shape)
    spread = arms * jnp.var(distance, axis=-1) / kernel.variance
    return -(spread + (arms - 1) * jnp.log(kernel.variance) + math.log(arms)) / 2


def log_tilt_factor(belief: Prior, kernel: Kernel, tilt: Array) -> Array:
    """The log of the constant that comes out of `E[K(z)]` when each arm is tilted."""
    shapes = stack([belief.alpha, belief.alpha + belief.beta, belief.rate_shape])
    buying, total, rate = log_rise(shapes, stack([tilt, tilt, -tilt]))
    cumulant = buying - total + rate + tilt * jnp.log(belief.alpha_price * belief.beta_price)
    return jnp.sum(cumulant - tilt * kernel.offset + kernel.variance * tilt**2 / 2)


def _second_order(belief: Prior, tilt: Array, weight: Array) -> Array:
    """What the arms' skewness and kurtosis add to `log E[K(z)]`. It grows with the number of arms."""
    third, fourth = higher_cumulants(belief, tilt)
    # Each arm's cumulants in units of its sd, and its share of what is known of the level.
    skew, kurtosis = third * weight**1.5, fourth * weight**2
    share = weight / jnp.sum(weight)
    free, root = 1 - share, jnp.sqrt(share)
    paired = jnp.sum((skew * free) ** 2) - jnp.sum(skew * free * root) ** 2
    tripled = jnp.sum(skew**2 * (free**3 + share**3)) - jnp.sum(skew * root**3) ** 2
    return (jnp.sum(kurtosis * free**2) - paired) / 8 - tripled / 12


@jax.jit
def log_kernel_mean(belief: Prior, kernel: Kernel) -> Array:
    """`log E[K(z)]` under independent arms, by the saddlepoint approximation."""
    tilt = saddlepoint(belief, kernel)
    weight = 1 / (log_moments(belief, tilt)[1] + kernel.variance)
    width = (jnp.sum(jnp.log(weight)) - jnp.log(jnp.sum(weight))) / 2
    return log_tilt_factor(belief, kernel, tilt) + width + _second_order(belief, tilt, weight)


def coupled_means(belief: Prior, kernel: Kernel, *, of_rate: bool) -> tuple[Array, Array, Array]:
    """Each arm's mean revenue and conversion rate under the kernel, and `log_kernel_mean`.

    All are by the saddlepoint. Unless `of_rate`, the rate is left as the arm's own.
    """
    revenue, rate = mean_revenue(belief), mean_conversion_rate(belief)
    arms = len(revenue)

    def weighted(by_rate: Array, by_price: Array) -> Array:
        alpha, rate_shape = belief.alpha + by_rate, belief.rate_shape - by_price
        return log_kernel_mean(belief._replace(alpha=alpha, rate_shape=rate_shape), kernel)

    by_price = jnp.eye((1 + of_rate) * arms + 1, arms, dtype=revenue.dtype)
    by_rate = by_price + jnp.eye(len(by_price), arms, -arms, dtype=revenue.dtype) * int(of_rate)
    masses = jax.vmap(weighted)(by_rate, by_price)
    factors = jnp.exp(masses[:-1] - masses[-1])
    return revenue * factors[:arms], rate * factors[arms:] if of_rate else rate, masses[-1]
