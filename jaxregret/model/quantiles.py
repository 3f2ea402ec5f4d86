"""The search for a quantile of an action's gain over the control, in NumPy or JAX.

The gain exceeds `x` exactly when the action still wins at a cost raised by `x`. So a quantile is a
root of `prob_best`, and needs no method of its own. Each row is one campaign, arm and probability.
"""

from functools import partial
from typing import NamedTuple

from jaxregret.model.arrays import AnyArray
from jaxregret.model.conjugate import mean_conversion_rate, mean_revenue, update
from jaxregret.model.offers import terms_of
from jaxregret.model.records import Arms, Campaign, Outlays, Prior

MOST_STEPS = 80
_PROHIBITIVE = 1e4  # A cost, as a multiple of all the money in a campaign.
_NARROWEST = 1e-9  # A bracket this small, as a share of the gain's spread, is a root.
_FREE_STEPS = 8  # After these, every other step bisects, so that a stalled secant still ends.
_POLISHABLE = 0.05  # In normal scores. A near chance that misses by more is noise in a far tail.


class Search(NamedTuple):
    """The gain to try next, the bracket around the root, and the try before."""

    gain: AnyArray
    low: AnyArray
    high: AnyArray
    last_gain: AnyArray
    last_miss: AnyArray
    spread: AnyArray
    done: AnyArray


def _score(probability: AnyArray) -> AnyArray:
    """Close to the normal score, so that the search sees a nearly straight line."""
    return 4.91 * (probability**0.14 - (1 - probability) ** 0.14)


def _with_control(values: AnyArray, arm: AnyArray) -> AnyArray:
    """The control's and the arm's columns of `[rows, arms, ...]` values."""
    if values is None or values.shape[1] == 2:
        return values
    xp = arm.__array_namespace__()
    pairs = arm[:, None] * xp.arange(2)[None]
    return xp.take_along_axis(values, pairs.reshape(*pairs.shape, *[1] * (values.ndim - 2)), axis=1)


def duels(
    campaigns: Campaign, arm: AnyArray, gain: AnyArray, *, keep_arms: bool = False
) -> Campaign:
    """Campaigns whose control is best exactly where the arm gains less than `gain` over it.

    They have two arms, unless the others are to be kept, or a lift lets them tell of these two.
    """
    xp, cost = gain.__array_namespace__(), campaigns.cost
    if campaigns.lift is None and not keep_arms:
        outlays, has_own_margins = campaigns.outlays, campaigns.has_own_margins
        pair = partial(_with_control, arm=arm)
        return Campaign(
            Arms(*map(pair, campaigns.arms)),
            Prior(*map(pair, campaigns.prior)),
            pair(cost) + xp.where(xp.arange(2)[None] > 0, gain[:, None], 0),
            pair(campaigns.margin) if has_own_margins else campaigns.margin,
            pair(campaigns.cost_sd),
            order_cost=pair(campaigns.order_cost),
            orders=pair(campaigns.orders),
            outlays=outlays and Outlays(outlays.price, *map(pair, outlays[1:])),
        )
    # The others stay at a cost that they cannot earn.
    terms, revenue = terms_of(campaigns), mean_revenue(update(campaigns.arms, campaigns.prior))
    money = abs(terms.cost) + abs(terms.share) * revenue + abs(terms.per_buyer)
    prohibitive = _PROHIBITIVE * xp.sum(money, axis=1, keepdims=True)
    arms = xp.arange(cost.shape[1])[None]
    extra = xp.where(arms == arm[:, None], gain[:, None], xp.where(arms > 0, prohibitive, 0))
    return campaigns._replace(cost=cost + extra)


def start(campaigns: Campaign, profit: AnyArray, arm: AnyArray, probability: AnyArray) -> Search:
    """A first guess from a normal law. Markov's inequality brackets the root, whatever the tails."""
    xp, post = profit.__array_namespace__(), update(campaigns.arms, campaigns.prior)
    relative_variance = post.beta / (post.alpha * (post.alpha + post.beta)) + 1 / post.rate_shape
    terms = terms_of(campaigns)
    # At least the mean absolute value of a profit before its cost per customer.
    size = abs(profit + terms.cost) + 2 * abs(terms.per_buyer) * mean_conversion_rate(post)
    cost, mean, size, variance, noise = (
        _with_control(values, arm).T
        for values in (terms.cost, profit, size, relative_variance, terms.variance)
    )
    noise = xp.sqrt(abs(noise[0] + noise[1]))
    spread = xp.hypot(xp.hypot(*(size * xp.sqrt(xp.minimum(variance, 1)))), noise)
    low = cost[0] - cost[1] - (size[0] + size[1] + noise) / probability
    high = cost[0] - cost[1] + (size[0] + size[1] + noise) / (1 - probability)
    expected = mean[1] - mean[0]
    guess = xp.clip(expected + spread * _score(probability), low, high)
    miss = xp.zeros_like(guess) - _score(probability)
    return Search(guess, low, high, expected, miss, spread, ~xp.isfinite(guess))


def advance(
    search: Search, below: AnyArray, probability: AnyArray, near: float | AnyArray, step: AnyArray
) -> Search:
    """One secant step, given the chance of a gain `below` the one tried. NaN ends the search.

    The step from a chance this `near` is the last. It leaves a small part of that miss.
    """
    xp, gain = below.__array_namespace__(), search.gain
    low = xp.where(below < probability, gain, search.low)
    high = xp.where(below < probability, search.high, gain)
    miss = _score(below) - _score(probability)
    secant = gain - miss * (gain - search.last_gain) / (miss - search.last_miss)
    usable = (secant > low) & (secant < high) & ((step < _FREE_STEPS) | (step % 2 == 0))
    proposal = xp.where(usable, secant, (low + high) / 2)
    is_near = abs(below - probability) <= near
    would_polish = usable & (abs(miss) < _POLISHABLE)
    stays = search.done | (is_near & ~would_polish) | ~(high - low > _NARROWEST * search.spread)
    done = stays | is_near | xp.isnan(below) | (proposal == gain)
    following = xp.where(xp.isnan(below), xp.nan, xp.where(stays, gain, proposal))
    return Search(following, low, high, gain, miss, search.spread, done)
