"""What more customers in each arm would add to the best expected profit, per customer decided.

Seen from now, an arm's mean after the test is a random variable. With `y` new buyers, who are
beta-binomial, and `W` the ratio of a Gamma(y alpha_price) to a Gamma(k) variable, it is

    (a + y) / (a + b + n) * alpha_price * beta_price * (1 + W) / (k + y alpha_price - 1)
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxregret.decision import gamma
from jaxregret.decision.arithmetic import STIRLING, STIRLING_SHIFT, pick, polynomial, stack
from jaxregret.decision.exact.series import reach
from jaxregret.decision.quick import quick_profit
from jaxregret.decision.sampling import Draws
from jaxregret.model.arrays import AnyArray
from jaxregret.model.conjugate import expected_profit, mean_revenue, update
from jaxregret.model.records import Arms, Campaign, Prior

COUNTS = 160  # Numbers of new buyers. Where they can be more, they are thinned.
_SCORES = np.linspace(-5.5, 5.5, 64)
_HEAVY = 4.0  # Below this rate shape, the mean beyond the last node counts.


def _widths(nodes: Array) -> Array:
    return jnp.asarray(jnp.gradient(nodes, axis=-1))


def _rounded(x: Array) -> Array:
    """Whole numbers that move smoothly, so that a derivative in the test's size has no steps."""
    return lax.stop_gradient(jnp.round(x)) + (x - lax.stop_gradient(x))


def _log_growth(x: Array, step: Array, shape: Array) -> Array:
    """How much `log(Gamma(x + shape) / Gamma(x))` grows over `step`, by Stirling's formula.

    Its four log-gammas cancel on paper here. In float32 they would leave no digit.
    """

    def log_cross_ratio(z: Array) -> Array:
        near = step / (z + step) * (shape / (z + shape))
        far = z / (z + shape) * ((z + step + shape) / (z + step))
        return jnp.where(near < 0.5, jnp.log1p(-jnp.minimum(near, 0.5)), jnp.log(far))

    z = x + STIRLING_SHIFT
    corners = ((z + step + shape, 1), (z + step, -1), (z + shape, -1), (z, 1))
    return (
        (z - 0.5) * log_cross_ratio(z)
        + step * jnp.log1p(shape / (z + step))
        + shape * jnp.log1p(step / (z + shape))
        + sum(sign * polynomial(STIRLING, at**-2) / at for at, sign in corners)
        - sum(log_cross_ratio(x + j) for j in range(STIRLING_SHIFT))
    )


def _buyers(a: Array, b: Array, customers: Array) -> tuple[Array, Array]:
    """Beta-binomial counts and their probabilities, closest together near the nearer end."""
    few, many = jnp.minimum(a, b), jnp.maximum(a, b)
    scores = jnp.array([-6.0, 6.0], a.dtype)
    logit = jnp.log(few / many) + jnp.sign(scores) * jnp.hypot(
        reach(few, scores), reach(many, -scores)
    )
    expected = customers * jax.nn.sigmoid(logit)
    low, high = jnp.clip(_rounded(expected + scores * jnp.sqrt(expected + 2)), 0, customers)
    index = jnp.arange(COUNTS, dtype=a.dtype)
    skipped = jnp.maximum(high - low - COUNTS + 1, 0)
    counts = low + index + _rounded(skipped * (index / (COUNTS - 1)) ** 3)
    widths = jnp.where(counts <= customers, _widths(counts), 0)
    counts = jnp.minimum(counts, customers)
    steps = jnp.diff(counts)
    rises = _log_growth(counts[:-1] + 1, steps, few - 1)
    falls = _log_growth(customers - counts[1:] + 1, steps, many - 1)
    log_mass = jnp.pad(jnp.cumsum(rises - falls), (1, 0))
    mass = widths * jnp.exp(log_mass - jnp.max(log_mass))
    return jnp.where(a <= b, counts, customers - counts), mass / jnp.sum(mass)


def future_means(belief: Prior, customers: Array) -> tuple[Array, Array]:
    """One arm's possible mean revenues after the test, and their probabilities."""
    a, b, alpha_price, beta_price, k = belief
    buyers, chances = (column[:, None] for column in _buyers(a, b, customers))
    shape = alpha_price * jnp.maximum(buyers, 1)
    scores = jnp.asarray(_SCORES, a.dtype)[None]
    from_mode = jnp.sign(scores) * jnp.hypot(reach(shape, scores), reach(k, -scores))
    # Measured by the smaller of the two shapes, the log density keeps its digits.
    least, away = jnp.minimum(shape, k), jnp.where(shape < k, from_mode, -from_mode)
    log_density = least * away - (shape + k) * jnp.log1p(least / (shape + k) * jnp.expm1(away))
    weights = jax.nn.softmax(log_density + jnp.log(_widths(from_mode)), axis=1)
    growth = 1 + jnp.where(buyers > 0, shape / k * jnp.exp(from_mode), 0)
    conversion_rate = (a + buyers) / (a + b + customers)
    means = conversion_rate * alpha_price * beta_price * growth / (k + buyers * alpha_price - 1)
    return means.ravel(), (chances * weights).ravel()


def net_value(gain: AnyArray, profit: AnyArray, sizes: AnyArray, audience: AnyArray) -> AnyArray:
    """A test's `gain` on each customer who is left, less what its own customers forgo."""
    return (audience - sizes.sum()) * gain - ((profit.max() - profit) * sizes).sum()


@partial(jax.jit, static_argnames="future")
def value_of_sample(
    campaign: Campaign, customers: Array, future: Callable[..., tuple[Array, Array]] = future_means
) -> Array:
    """For independent arms, by summing over each arm's `future`. The default one needs whole sizes."""
    post = update(campaign.arms, campaign.prior)
    post = Prior(*jnp.broadcast_arrays(*post))
    means, chances = jax.vmap(future)(post, customers)
    arms, best = jnp.arange(len(customers)), jnp.argmax(expected_profit(campaign))
    profits = (campaign.margin * means - campaign.cost[:, None]).ravel()
    order = jnp.argsort(profits)
    profits, ordered = stack([profits, chances.ravel()])[:, order]
    own = arms[:, None] == (order // means.shape[1])[None]
    below = jnp.cumsum(jnp.where(own, ordered[None], 0), axis=1)
    below = below[:, :-1] / below[:, -1:]
    rival_above = 1 - jnp.prod(jnp.where((arms == best)[:, None], 1, below), axis=0)
    unseen = campaign.margin * (mean_revenue(post) - jnp.sum(means * chances, axis=1))
    tails = jnp.sum(
        jnp.where((arms != best) & (post.rate_shape < _HEAVY), jnp.maximum(unseen, 0), 0)
    )
    # Sums that should be exactly 1 fall short by a rounding, which a far tail would magnify.
    rival_above = jnp.where(rival_above > 1e-13, rival_above, 0)
    return jnp.sum(jnp.diff(profits) * pick(below, best) * rival_above) + tails


@jax.jit
def simulated_gains(key: Array, campaign: Campaign, truths: Draws, customers: Array) -> Array:
    """For coupled arms: for each truth, what deciding after a simulated test gains over acting now."""
    (rates, prices), shape = truths, campaign.prior.alpha_price[None]
    buyers_key, normal_key, boost_key = jax.random.split(key, 3)
    buyers = jax.random.binomial(buyers_key, customers[None], rates)
    noise = (
        gamma.normals(normal_key, rates.shape, rates.dtype),
        gamma.exponentials(boost_key, rates.shape),
    )
    log_ratio = jax.vmap(jax.vmap(gamma.log_ratio))(shape * jnp.maximum(buyers, 1), *noise)
    revenue = buyers * prices * jnp.exp(log_ratio)

    def profit_after(buyers: Array, revenue: Array) -> Array:
        seen = jax.tree.map(jnp.add, campaign.arms, Arms(customers, buyers, revenue))
        return quick_profit(campaign._replace(arms=seen))

    profits = jax.vmap(profit_after)(buyers, revenue)
    return jnp.max(profits, axis=1) - profits[:, jnp.argmax(quick_profit(campaign))]
