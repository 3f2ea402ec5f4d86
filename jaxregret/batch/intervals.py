"""Quantiles of an action's gain over the control.

The gain exceeds `x` exactly when the action still wins at a cost raised by `x`. So a quantile is a
root of `prob_best`, and needs no method of its own.
"""

import jax
import numpy as np

from jaxregret.batch.campaigns import take
from jaxregret.batch.methods import EXACT, Method
from jaxregret.decision.conjugate import mean_revenue, update
from jaxregret.decision.types import Campaign, Numbers

_MOST_STEPS = 80
_NARROWEST = 1e-9  # A bracket this small, as a share of the gain's spread, is a root.


def _score(probability: Numbers) -> Numbers:
    """Close to the normal score, so that the root search sees a nearly straight line."""
    return 4.91 * (probability**0.14 - (1 - probability) ** 0.14)


def _against_control(campaigns: Campaign, rows: Numbers, arms: Numbers) -> Campaign:
    pairs = np.stack([np.zeros_like(arms), arms], axis=1)
    paired: Campaign = jax.tree.map(
        lambda leaf: leaf[rows[:, None], pairs] if leaf.ndim == 2 else leaf[rows], campaigns
    )
    return paired


def _quantiles(pairs: Campaign, levels: Numbers, method: Method) -> Numbers:
    """The secant method, with bisection wherever it leaves the bracket or stalls."""
    post = update(pairs.arms, pairs.prior)
    mean = pairs.margin[:, None] * mean_revenue(post)
    variance = post.beta / (post.alpha * (post.alpha + post.beta)) + 1 / post.rate_shape
    spread = np.hypot(*(mean * np.sqrt(np.minimum(variance, 1))).T)
    extra_cost = pairs.cost[:, 1] - pairs.cost[:, 0]
    # Markov's inequality brackets the root, whatever the tails.
    low, high = -mean[:, 0] / levels - extra_cost, mean[:, 1] / (1 - levels) - extra_cost
    last_x, last_miss = mean[:, 1] - mean[:, 0] - extra_cost, -_score(levels)
    x = np.clip(last_x + spread * _score(levels), low, high)

    active = np.flatnonzero(np.isfinite(x))
    for step in range(_MOST_STEPS):
        if len(active) == 0:
            break
        trial, at, level = take(pairs, active), x[active], levels[active]
        below = method.decide(trial._replace(cost=trial.cost + np.outer(at, [0, 1]))).prob_best[
            :, 0
        ]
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


def gain_intervals(campaigns: Campaign, level: float = 0.95, method: Method = EXACT) -> Numbers:
    """The central interval of each action's profit less the control's, `[campaigns, arms, 2]`."""
    count, arms = campaigns.cost.shape
    rows, others, sides = (index.ravel() for index in np.indices((count, arms - 1, 2)))
    levels = 0.5 + (sides - 0.5) * level
    with np.errstate(all="ignore"):
        ends = _quantiles(_against_control(campaigns, rows, others + 1), levels, method)
    return np.concatenate([np.zeros((count, 1, 2)), ends.reshape(count, arms - 1, 2)], axis=1)
