"""A campaign with costs per order or cost columns, as one with only margins and costs per customer.

Such a profit can be negative, so it has no logarithm, on which the methods rest. A straight line in
revenue stands in for it. That is exact where nothing is paid per order and a sale still earns
something, and otherwise it has the profit's own mean and variance. `docs/method.md` has the errors.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import safety
from jaxregret.decision.arithmetic import root
from jaxregret.decision.either import namespace
from jaxregret.decision.quick import quick_means
from jaxregret.model.arrays import AnyArray
from jaxregret.model.conjugate import by_arm, mean_conversion_rate, mean_revenue, update
from jaxregret.model.offers import terms_of
from jaxregret.model.records import Arms, Campaign, Prior

_LIGHT_TAIL = 4.0  # A rate shape counts as at least this in the moments, which so stay finite.
_LEAST_SKEW, _MOST_SKEW = 0.1, 1.5  # A stand-in's, over that of revenue.
_REVERSAL = 5.0  # The skewness that does as much harm as a correlation of the wrong sign.
_LEAST_SLOPE = 1e-3  # Of the margin. The methods need one above 0.


class Misfit(NamedTuple):
    """The sd of each arm's profit, and about how far its stand-in's shape is off, as a skewness."""

    sd: Array
    shape: Array

    def error(self, prob_best: Array) -> Array:
        """What that can do to a regret. An arm that is sure to win or to lose does nothing."""
        in_doubt = jnp.clip(4 * prob_best * (1 - prob_best), 0, 1) ** 0.25
        return lax.stop_gradient(safety.FACTORS.stand_in * jnp.sum(self.sd * self.shape * in_doubt))


def _spreads(belief: Prior) -> tuple[AnyArray, AnyArray]:
    """The variances of the conversion rate and of the mean price, each over its squared mean."""
    a, b, k = belief.alpha, belief.beta, belief.rate_shape
    return b / (a + b + 1) / a, 1 / (namespace(k).maximum(k, _LIGHT_TAIL) - 2)


def _sd_and_skew(belief: Prior, gross: AnyArray, net: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Those of a profit whose mean is `gross` before the costs per order, and `net` after them."""
    a, b = belief.alpha, belief.beta
    of_rate, of_price = _spreads(belief)
    third_of_rate = 2 * of_rate * ((b - a) / (a + b + 2)) / a
    variance_of_sale, third_of_sale = (
        gross**2 * of_price,
        gross**3 * 4 * of_price**2 / (1 - of_price),
    )
    variance = (1 + of_rate) * variance_of_sale + of_rate * net**2
    third = (
        third_of_rate * (net**3 + 3 * net * variance_of_sale + third_of_sale)
        + third_of_sale * (1 + 3 * of_rate)
        + 6 * of_rate * variance_of_sale * net
    )
    sd = namespace(variance).sqrt(variance)
    return sd, third / variance / sd


def _sharpened(belief: Prior, factor: Array) -> Prior:
    """A belief with the same mean revenue, from about `factor` times the data."""
    a, b, shape, scale, k = belief
    more = (factor - 1) * jnp.maximum(k - _LIGHT_TAIL + 1, 0)
    return Prior(factor * a, factor * b, shape, scale * (1 + more / (k - 1)), k + more)


def _plain(campaign: Campaign, margin: AnyArray, cost: AnyArray, sd: AnyArray) -> Campaign:
    return Campaign(campaign.arms, campaign.prior, cost, margin, sd, campaign.lift, campaign.active)


def _of_independent(post: Prior, gross: Array, net: Array) -> tuple[Prior, Array, Array]:
    """A belief with the profit's skewness, the slope that gives its sd, and the skewness that is missed."""
    sd, skew = _sd_and_skew(post, gross, net)
    own_skew = _sd_and_skew(post, 1.0, 1.0)[1]
    # Skewness falls with the root of the data.
    ratio = skew / jnp.where(own_skew == 0, 1, own_skew)
    belief = _sharpened(post, jnp.clip(ratio, _LEAST_SKEW, _MOST_SKEW) ** -2)
    new_sd, new_skew = _sd_and_skew(belief, 1.0, 1.0)
    return belief, sd / new_sd, skew - new_skew


def _of_coupled(post: Prior, gross: Array, net: Array, least: Array) -> tuple[Array, Array, Array]:
    """The profit's regression on revenue, the variance that it leaves, and the skewness that is missed.

    A lift says something of revenue alone, so it must leave the rest as it is.
    """
    of_rate, of_price = _spreads(post)
    own_sd, own_skew = _sd_and_skew(post, 1.0, 1.0)
    fitted = gross - (gross - net) * of_rate / own_sd**2
    slope = jnp.maximum(fitted, least)
    left = ((gross - net) / own_sd) ** 2 * of_rate * of_price * (1 + of_rate)
    # Where more revenue means less profit, that part can only be taken for noise.
    reversed_ = (jnp.minimum(fitted, 0) * own_sd) ** 2
    sd, skew = _sd_and_skew(post, gross, net)
    missed = jnp.abs(skew - own_skew * (slope * own_sd / sd) ** 3) + _REVERSAL * reversed_ / sd**2
    return slope, left + reversed_, missed


def stand_in(campaign: Campaign) -> tuple[Campaign, Misfit]:
    """For one campaign whose masked arms are `filled`."""
    terms, post = terms_of(campaign), by_arm(campaign.arms, update(campaign.arms, campaign.prior))
    revenue, rate = quick_means(campaign)
    # From here on, money is in units of each arm's mean revenue.
    gross, net = terms.share, terms.share - terms.per_buyer * rate / revenue
    least = _LEAST_SLOPE * campaign.margin
    gross = jnp.where(jnp.abs(gross) + jnp.abs(net) < least, least, gross)
    variance = terms.variance
    if campaign.lift is None:
        belief, slope, missed = _of_independent(post, gross, net)
        seen = Arms(*map(jnp.zeros_like, campaign.arms))
        plain = campaign._replace(arms=seen, prior=belief)
    else:
        slope, left, missed = _of_coupled(post, gross, net, least)
        plain, variance = campaign, variance + left * revenue**2
    cost = slope * revenue - terms.profit(revenue, rate)
    sd = root(variance) if campaign.has_uncertain_cost else None
    return _plain(plain, slope, cost, sd), _misfit(post, revenue, gross, net, missed)


def with_same_means(campaign: Campaign) -> tuple[Campaign, None]:
    """A stand-in for a method that draws the true profits itself, and needs only their means."""
    revenue, rate = quick_means(campaign)
    cost = campaign.margin * revenue - terms_of(campaign).profit(revenue, rate)
    return _plain(campaign, campaign.margin, cost, None), None


def _misfit(post: Prior, revenue: Array, gross: Array, net: Array, missed: Array) -> Misfit:
    """Beyond the skewness that is missed, the tails differ by more the fewer the buyers are."""
    sd = _sd_and_skew(post, gross, net)[0]
    paid = jnp.abs(gross - net) / (jnp.abs(gross) + jnp.abs(gross - net))
    tails = safety.FACTORS.stand_in_tails * paid * sum(_spreads(post))
    return Misfit(sd * revenue, jnp.abs(missed) + tails)


def for_further_tests(campaign: Campaign, revenue: AnyArray, profit: AnyArray) -> Campaign:
    """The line with the profit's mean and sd, on the arms' own beliefs. It serves NumPy and JAX alike.

    A test teaches as much of its cost columns as of its revenue, so their variance is part of it.
    """
    terms = terms_of(campaign._replace(cost_sd=None))
    post = update(campaign.arms, campaign.prior)
    net = terms.share - terms.per_buyer * mean_conversion_rate(post) / mean_revenue(post)
    of_rate, of_price = _spreads(post)
    of_sales = (1 + of_rate) * of_price
    variance = terms.share**2 * of_sales + net**2 * of_rate + terms.variance / revenue**2
    least = (_LEAST_SLOPE * campaign.margin) ** 2
    slope = namespace(variance).maximum(variance / (of_sales + of_rate), least) ** 0.5
    return _plain(campaign, slope, slope * revenue - profit, None)
