"""Quantiles of an action's gain over the control.

The gain exceeds `x` exactly when the action still wins at a cost raised by `x`. So a quantile is a
root of `prob_best`, and needs no method of its own.
"""

import jax
import numpy as np

from jaxregret.analysis.methods import Method
from jaxregret.batch.campaigns import take
from jaxregret.model.conjugate import mean_revenue, update
from jaxregret.model.records import Campaign, Numbers

_MOST_STEPS = 80
_PROHIBITIVE = 1e4
_NARROWEST = 1e-9  # A bracket this small, as a share of the gain's spread, is a root.


def _score(probability: Numbers) -> Numbers:
    """Close to the normal score, so that the root search sees a nearly straight line."""
    return 4.91 * (probability**0.14 - (1 - probability) ** 0.14)


def chance_below(campaigns: Campaign, arms: Numbers, gains: Numbers, method: Method) -> Numbers:
    """For each campaign, the chance that its arm in `arms` gains less than `gains` over the control."""
    rows = np.arange(len(arms))
    if campaigns.lift is None:
        pairs = np.stack([np.zeros_like(arms), arms], axis=1)
        duel = jax.tree.map(
            lambda leaf: leaf[rows[:, None], pairs] if leaf.ndim == 2 else leaf, campaigns
        )
        return method.decide(duel._replace(cost=duel.cost + np.outer(gains, [0, 1]))).prob_best[
            :, 0
        ]
    # Coupled arms tell of one another, so the others stay, at a cost that they cannot earn.
    size = np.abs(campaigns.cost) + campaigns.margin[:, None] * mean_revenue(update(*campaigns[:2]))
    extra = np.outer(_PROHIBITIVE * size.sum(axis=1), np.arange(size.shape[1]) > 0)
    extra[rows, arms] = gains
    return method.decide(campaigns._replace(cost=campaigns.cost + extra)).prob_best[:, 0]


def _quantiles(
    campaigns: Campaign, profit: Numbers, arms: Numbers, levels: Numbers, method: Method
) -> Numbers:
    """The secant method, with bisection wherever it leaves the bracket or stalls."""

    def pair(values: Numbers) -> Numbers:
        return np.stack([values[:, 0], values[np.arange(len(arms)), arms]])

    post, cost, mean = update(*campaigns[:2]), pair(campaigns.cost), pair(profit + campaigns.cost)
    variance = pair(post.beta / (post.alpha * (post.alpha + post.beta)) + 1 / post.rate_shape)
    noise = 0 if campaigns.cost_sd is None else np.hypot(*pair(campaigns.cost_sd))
    spread = np.hypot(np.hypot(*(mean * np.sqrt(np.minimum(variance, 1)))), noise)
    # Markov's inequality brackets the root, whatever the tails.
    low = cost[0] - cost[1] - (mean[0] + noise) / levels
    high = cost[0] - cost[1] + (mean[1] + noise) / (1 - levels)
    last_x, last_miss = np.diff(pair(profit), axis=0)[0], -_score(levels)
    x = np.clip(last_x + spread * _score(levels), low, high)

    active = np.flatnonzero(np.isfinite(x))
    for step in range(_MOST_STEPS):
        if len(active) == 0:
            break
        at, level = x[active], levels[active]
        below = chance_below(take(campaigns, active), arms[active], at, method)
        low[active] = np.where(below < level, at, low[active])
        high[active] = np.where(below < level, high[active], at)
        miss = _score(below) - _score(level)
        secant = at - miss * (at - last_x[active]) / (miss - last_miss[active])
        usable = (secant > low[active]) & (secant < high[active]) & (step < 8 or step % 2 == 0)
        done = np.abs(below - level) <= method.precision
        done |= ~(high[active] - low[active] > _NARROWEST * spread[active]) | np.isnan(below)
        last_x[active], last_miss[active] = at, miss
        proposal = np.where(usable, secant, (low[active] + high[active]) / 2)
        x[active] = np.where(np.isnan(below), np.nan, np.where(done, at, proposal))
        active = active[~done]
    return x


def gain_intervals(
    campaigns: Campaign, profit: Numbers, method: Method, level: float = 0.95
) -> Numbers:
    """The central interval of each action's profit less the control's, `[campaigns, arms, 2]`."""
    count, arms = profit.shape
    rows, others, sides = (index.ravel() for index in np.indices((count, arms - 1, 2)))
    with np.errstate(all="ignore"):
        ends = _quantiles(
            *take((campaigns, profit), rows), others + 1, 0.5 + (sides - 0.5) * level, method
        )
    return np.concatenate([np.zeros((count, 1, 2)), ends.reshape(count, arms - 1, 2)], axis=1)
