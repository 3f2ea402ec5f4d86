"""What more customers in each arm would add to the best expected profit, per customer decided.

Seen from now, an arm's mean after the test is a random variable. With `y` new buyers, who are
beta-binomial, and `W` the ratio of a Gamma(y alpha_price) to a Gamma(k) variable, it is

    (a + y) / (a + b + n) * alpha_price * beta_price * (1 + W) / (k + y alpha_price - 1)

All of it serves NumPy and JAX arrays alike.
"""

from collections.abc import Callable

import numpy as np

from jaxregret.decision.arithmetic import STIRLING, STIRLING_SHIFT, polynomial
from jaxregret.decision.either import constant, for_each, namespace
from jaxregret.decision.exact.series import ratio_reach
from jaxregret.model.arrays import AnyArray
from jaxregret.model.conjugate import mean_revenue, update
from jaxregret.model.offers import expected_profit, margins
from jaxregret.model.records import Campaign, Prior

COUNTS = 160  # Numbers of new buyers. Where they can be more, they are thinned.
_SCORES = np.linspace(-5.5, 5.5, 64)
_HEAVY = 4.0  # Below this rate shape, the mean beyond the last node counts.


def _widths(nodes: AnyArray) -> AnyArray:
    return namespace(nodes).gradient(nodes, axis=-1)


def _rounded(x: AnyArray) -> AnyArray:
    """Whole numbers that move smoothly, so that a derivative in the test's size has no steps."""
    return constant(namespace(x).round(x)) + (x - constant(x))


def _log_growth(x: AnyArray, step: AnyArray, shape: AnyArray) -> AnyArray:
    """How much `log(Gamma(x + shape) / Gamma(x))` grows over `step`, by Stirling's formula.

    Its four log-gammas cancel on paper here. In float32 they would leave no digit.
    """
    xp = namespace(x)

    def log_cross_ratio(z: AnyArray) -> AnyArray:
        near = step / (z + step) * (shape / (z + shape))
        far = z / (z + shape) * ((z + step + shape) / (z + step))
        return xp.where(near < 0.5, xp.log1p(-xp.minimum(near, 0.5)), xp.log(far))

    z = x + STIRLING_SHIFT
    corners = ((z + step + shape, 1), (z + step, -1), (z + shape, -1), (z, 1))
    return (
        (z - 0.5) * log_cross_ratio(z)
        + step * xp.log1p(shape / (z + step))
        + shape * xp.log1p(step / (z + shape))
        + sum(sign * polynomial(STIRLING, at**-2) / at for at, sign in corners)
        - sum(log_cross_ratio(x + j) for j in range(STIRLING_SHIFT))
    )


def _buyers(a: AnyArray, b: AnyArray, customers: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Beta-binomial counts and their probabilities, closest together near the nearer end."""
    xp = namespace(a, customers)
    few, many = xp.minimum(a, b), xp.maximum(a, b)
    scores = xp.array([-6.0, 6.0], a.dtype)
    logit = xp.log(few / many) + ratio_reach(few, many, scores)
    expected = customers * xp.exp(-xp.logaddexp(0, -logit))
    low, high = xp.clip(_rounded(expected + scores * xp.sqrt(expected + 2)), 0, customers)
    index = xp.arange(COUNTS, dtype=a.dtype)
    skipped = xp.maximum(high - low - COUNTS + 1, 0)
    counts = low + index + _rounded(skipped * (index / (COUNTS - 1)) ** 3)
    widths = xp.where(counts <= customers, _widths(counts), 0)
    counts = xp.minimum(counts, customers)
    steps = xp.diff(counts)
    rises = _log_growth(counts[:-1] + 1, steps, few - 1)
    falls = _log_growth(customers - counts[1:] + 1, steps, many - 1)
    log_mass = xp.pad(xp.cumsum(rises - falls), (1, 0))
    mass = widths * xp.exp(log_mass - xp.max(log_mass))
    return xp.where(a <= b, counts, customers - counts), mass / xp.sum(mass)


def future_means(belief: Prior, customers: AnyArray) -> tuple[AnyArray, AnyArray]:
    """One arm's possible mean revenues after the test, and their probabilities."""
    xp = namespace(belief, customers)
    a, b, alpha_price, beta_price, k = belief
    buyers, chances = (column[:, None] for column in _buyers(a, b, customers))
    shape = alpha_price * xp.maximum(buyers, 1)
    scores = xp.asarray(_SCORES, a.dtype)[None]
    from_mode = ratio_reach(shape, k, scores)
    # Measured by the smaller of the two shapes, the log density keeps its digits.
    least, away = xp.minimum(shape, k), xp.where(shape < k, from_mode, -from_mode)
    log_density = least * away - (shape + k) * xp.log1p(least / (shape + k) * xp.expm1(away))
    weights = xp.exp(log_density) * _widths(from_mode)
    weights /= xp.sum(weights, axis=1, keepdims=True)
    growth = 1 + xp.where(buyers > 0, shape / k * xp.exp(from_mode), 0)
    conversion_rate = (a + buyers) / (a + b + customers)
    means = conversion_rate * alpha_price * beta_price * growth / (k + buyers * alpha_price - 1)
    return means.ravel(), (chances * weights).ravel()


def net_value(gain: AnyArray, profit: AnyArray, sizes: AnyArray, audience: AnyArray) -> AnyArray:
    """A test's `gain` on each customer who is left, less what its own `[..., arms]` customers forgo."""
    return (audience - sizes.sum(-1)) * gain - ((profit.max() - profit) * sizes).sum(-1)


def _expected_upset(profits: AnyArray, chances: AnyArray, is_rival: AnyArray) -> AnyArray:
    """How far the best rival is expected to exceed the one other arm, from `[arms, points]`.

    Each tail is summed from its own end, or a far one would magnify a rounding. The rivals' product
    is a running sum of logarithms, so the work grows with the arms and not with their square.
    """
    xp = namespace(profits)
    rising = xp.argsort(profits, axis=1)
    profits, chances = (xp.take_along_axis(x, rising, axis=1) for x in (profits, chances))
    above = xp.minimum(xp.cumsum(chances[:, ::-1], axis=1), 1 - xp.finfo(chances.dtype).eps)
    drops = xp.diff(xp.log1p(-xp.pad(above, ((0, 0), (1, 0)))), axis=1)[:, ::-1]
    own, drops = xp.where(is_rival[:, None], 0, chances), xp.where(is_rival[:, None], drops, 0)
    merged = xp.argsort(profits.ravel(), stable=True)  # It only has to merge the sorted rows.
    profits, own, drops = (x.ravel()[merged] for x in (profits, own, drops))
    rival_above = -xp.expm1(xp.cumsum(drops[:0:-1])[::-1])
    return xp.sum(xp.diff(profits) * xp.cumsum(own[:-1]) * rival_above)


def value_of_sample(
    campaign: Campaign,
    customers: AnyArray,
    future: Callable[..., tuple[AnyArray, AnyArray]] = future_means,
) -> AnyArray:
    """For independent arms, by summing over each arm's `future`. The default one needs whole sizes."""
    xp = namespace(campaign, customers)
    post = Prior(*xp.broadcast_arrays(*update(campaign.arms, campaign.prior)))
    means, chances = for_each(future, post, customers)
    profit = expected_profit(campaign)
    is_rival = xp.arange(len(profit)) != xp.argmax(profit)
    profits = margins(campaign)[:, None] * means - campaign.cost[:, None]
    unseen = campaign.margin * (mean_revenue(post) - xp.sum(means * chances, axis=1))
    tails = xp.sum(xp.where(is_rival & (post.rate_shape < _HEAVY), xp.maximum(unseen, 0), 0))
    return _expected_upset(profits, chances, is_rival) + tails
