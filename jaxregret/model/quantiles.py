"""The search for a quantile of an action's gain over the control, in NumPy or JAX.

The gain exceeds `x` exactly when the action still wins at a cost raised by `x`. So a quantile is a
root of `prob_best`, and needs no method of its own. Each row is one campaign, arm and probability.
"""

from typing import NamedTuple

from jaxregret.model.arrays import AnyArray
from jaxregret.model.conjugate import mean_revenue, update
from jaxregret.model.records import Arms, Campaign, Prior

MOST_STEPS = 80
_PROHIBITIVE = 1e4  # A cost, as a multiple of all the money in a campaign.
_NARROWEST = 1e-9  # A bracket this small, as a share of the gain's spread, is a root.
_FREE_STEPS = 8  # After these, every other step bisects, so that a stalled secant still ends.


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
    """The control's and the arm's columns of `[rows, arms]` values."""
    if values is None or values.shape[1] == 2:
        return values
    xp = arm.__array_namespace__()
    return xp.take_along_axis(values, arm[:, None] * xp.arange(2)[None], axis=1)


def duels(campaigns: Campaign, arm: AnyArray, gain: AnyArray) -> Campaign:
    """Campaigns whose control is best exactly where the arm gains less than `gain` over it."""
    xp, cost = gain.__array_namespace__(), campaigns.cost
    if campaigns.lift is None:
        return Campaign(
            Arms(*(_with_control(field, arm) for field in campaigns.arms)),
            Prior(*(_with_control(field, arm) for field in campaigns.prior)),
            _with_control(cost, arm) + xp.where(xp.arange(2)[None] > 0, gain[:, None], 0),
            campaigns.margin,
            _with_control(campaigns.cost_sd, arm),
        )
    # Coupled arms tell of one another, so the others stay, at a cost that they cannot earn.
    revenue = campaigns.margin[:, None] * mean_revenue(update(campaigns.arms, campaigns.prior))
    prohibitive = _PROHIBITIVE * xp.sum(abs(cost) + revenue, axis=1, keepdims=True)
    arms = xp.arange(cost.shape[1])[None]
    extra = xp.where(arms == arm[:, None], gain[:, None], xp.where(arms > 0, prohibitive, 0))
    return campaigns._replace(cost=cost + extra)


def start(campaigns: Campaign, profit: AnyArray, arm: AnyArray, probability: AnyArray) -> Search:
    """A first guess from a normal law. Markov's inequality brackets the root, whatever the tails."""
    xp, post = profit.__array_namespace__(), update(campaigns.arms, campaigns.prior)
    relative_variance = post.beta / (post.alpha * (post.alpha + post.beta)) + 1 / post.rate_shape
    cost, mean, variance = (
        _with_control(values, arm).T
        for values in (campaigns.cost, profit + campaigns.cost, relative_variance)
    )
    noise = 0 if campaigns.cost_sd is None else xp.hypot(*_with_control(campaigns.cost_sd, arm).T)
    spread = xp.hypot(xp.hypot(*(mean * xp.sqrt(xp.minimum(variance, 1)))), noise)
    low = cost[0] - cost[1] - (mean[0] + noise) / probability
    high = cost[0] - cost[1] + (mean[1] + noise) / (1 - probability)
    expected = (mean[1] - cost[1]) - (mean[0] - cost[0])
    guess = xp.clip(expected + spread * _score(probability), low, high)
    miss = xp.zeros_like(guess) - _score(probability)
    return Search(guess, low, high, expected, miss, spread, ~xp.isfinite(guess))


def advance(
    search: Search, below: AnyArray, probability: AnyArray, precision: float, step: AnyArray
) -> Search:
    """One secant step, given the chance of a gain `below` the one tried. NaN ends the search."""
    xp, gain = below.__array_namespace__(), search.gain
    low = xp.where(below < probability, gain, search.low)
    high = xp.where(below < probability, search.high, gain)
    miss = _score(below) - _score(probability)
    secant = gain - miss * (gain - search.last_gain) / (miss - search.last_miss)
    usable = (secant > low) & (secant < high) & ((step < _FREE_STEPS) | (step % 2 == 0))
    proposal = xp.where(usable, secant, (low + high) / 2)
    done = search.done | xp.isnan(below) | (abs(below - probability) <= precision)
    done |= ~(high - low > _NARROWEST * search.spread) | (proposal == gain)
    following = xp.where(xp.isnan(below), xp.nan, xp.where(done, gain, proposal))
    return Search(following, low, high, gain, miss, search.spread, done)
