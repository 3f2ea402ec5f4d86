"""Draws from the posterior, and decisions by Monte Carlo."""

import operator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import gamma
from jaxregret.decision.model import Posterior, as_campaign
from jaxregret.decision.types import Arms, Campaign, Decision, Numbers, Prior
from jaxregret.decision.verdict import Integrals, Law, conclude

# Draws made at once. A simulation's block is smaller, since vmap multiplies it by the campaigns.
_SAMPLE_BLOCK, _BLOCK = 32768, 4096
_UNDERFLOW = -60.0  # The log of a revenue that float32 still holds, and that no sum can feel.
_MOST_SAMPLES = _BLOCK * (2**31 - 1)  # Blocks are counted in 32 bits.


class Draws(NamedTuple):
    """Posterior draws, each field `[samples, arms]`. Their product is revenue per customer."""

    conversion_rate: Array
    mean_price: Array


def _blocks(num_samples: int, most: int) -> tuple[int, int]:
    """How many equal blocks of what size cover the draws."""
    if not 1 <= operator.index(num_samples) <= _MOST_SAMPLES:
        raise ValueError(f"num_samples is {num_samples}, but must be from 1 to {_MOST_SAMPLES}.")
    blocks = -(-num_samples // most)
    return blocks, -(-num_samples // blocks)


def _parameters(shapes: Array, normal: Array, exponential: Array) -> tuple[Array, Array]:
    """One arm's log odds of buying, and the log of its price rate over that rate's mean."""
    buying, not_buying, rate = map(gamma.log_ratio, shapes, normal, exponential)
    return jnp.log(shapes[0] / shapes[1]) + (buying - not_buying), rate


@partial(jax.jit, static_argnames="num_samples")
def sample(key: Array, posterior: Posterior, num_samples: int) -> Draws:
    """Independent draws of every arm's conversion rate and mean price.

    >>> from jaxregret import posterior
    >>> post = posterior(Arms([100, 100], [4, 9], [200, 450]), Prior(1, 1, 2, 100))
    >>> sample(jax.random.key(0), post, num_samples=1000).mean_price.shape
    (1000, 2)
    """
    a, b, alpha_price, beta_price, k = posterior
    blocks, size = _blocks(num_samples, _SAMPLE_BLOCK)

    shapes = jnp.stack([a, b, k], axis=1)
    noise = (*shapes.shape, size)

    def block(key: Array) -> Draws:
        normal_key, boost_key = jax.random.split(key)
        # Few posteriors have a shape below 1, and the others need only half of the random bits.
        exponential = lax.cond(
            jnp.any(shapes < 1),
            partial(gamma.exponentials, boost_key, noise),
            partial(jnp.zeros, noise, jnp.float32),
        )
        normal = gamma.normals(normal_key, noise, shapes.dtype)
        log_odds, log_rate = jax.vmap(_parameters)(shapes, normal, exponential)
        price = (beta_price * (alpha_price / k))[:, None] * jnp.exp(-log_rate)
        return Draws(jax.nn.sigmoid(log_odds), price)

    draws = lax.map(block, jax.random.split(key, blocks))
    return Draws(*(field.mT.reshape(-1, len(a))[:num_samples] for field in draws))


def regret(profit_draws: Numbers) -> Array:
    """Each action's regret, `E[max_i Y_i] - E[Y_j]`, from any model's `[samples, arms]` profits.

    This is a plain average, so it is only as good as the draws' tails. For this package's own
    model, `decide_mc` is safe under heavy tails.

    >>> regret([[1.0, 3.0], [2.0, 1.0]]).tolist()
    [1.0, 0.5]
    """
    floating = jnp.issubdtype(getattr(profit_draws, "dtype", int), jnp.floating)
    draws = jnp.asarray(profit_draws, None if floating else float)
    if draws.ndim != 2 or draws.size == 0:
        raise ValueError(f"profit_draws has shape {draws.shape}, but must be [samples, arms].")
    return jnp.mean(jnp.max(draws, axis=1, keepdims=True) - draws, axis=0)


def _ranked_revenue(law: Law, normal: Array, exponential: Array) -> Array:
    """One arm's revenue draws. Those near underflow are given as their logarithm, below 0.

    With a tiny alpha most draws underflow, and which arm is best still depends on their order.
    """
    a, b, k, mean = law
    log_odds, log_rate = _parameters(jnp.stack([a, b, k]), normal, exponential)
    unit = mean * (a + b) / a * (k - 1) / k
    logarithm = jnp.log(unit) + jnp.minimum(log_odds, 0) - log_rate
    numerator = jnp.where(logarithm < _UNDERFLOW, logarithm, jnp.exp(logarithm))
    # XLA does not repeat a division, so ending with one has the draws made once for all consumers.
    return numerator / jnp.where(logarithm < _UNDERFLOW, 1, 1 + jnp.exp(-jnp.abs(log_odds)))


def _losses(key: Array, law: Law, cost: Array, best: Array, count: int) -> tuple[Array, Array]:
    """Draws whose mean is the best action's regret, and the winner of each."""
    a, b, k, mean = law
    normal_key, boost_key = jax.random.split(key)
    noise = (len(cost), 3, count)
    normal, exponential = (
        gamma.normals(normal_key, noise, cost.dtype),
        gamma.exponentials(boost_key, noise),
    )
    rank = jax.vmap(_ranked_revenue)(law, normal, exponential)
    revenue = jnp.maximum(rank, 0)
    profit = revenue - cost[:, None]

    top, top_rank, chosen, winner = profit[0], rank[0], profit[0], jnp.zeros_like(profit[0])
    for arm in range(1, len(cost)):
        wins = (profit[arm] > top) | ((profit[arm] == top) & (rank[arm] > top_rank))
        top, top_rank = jnp.where(wins, profit[arm], top), jnp.where(wins, rank[arm], top_rank)
        winner = jnp.where(wins, arm, winner)
        chosen = jnp.where(best == arm, profit[arm], chosen)

    # A rival whose sd exceeds its mean would swamp the average. Take its noise out, as a
    # control variate whose mean is known.
    rate_variance = b / (a * (a + b + 1))
    heavy = (k <= 2) | (rate_variance + (1 + rate_variance) / (k - 2) > 1)
    loss = top - chosen
    for arm in range(len(cost)):
        loss -= jnp.where(heavy[arm] & (best != arm), revenue[arm] - mean[arm], 0)
    return loss, winner


def _simulate(key: Array, num_samples: int, law: Law, cost: Array, best: Array) -> Integrals:
    blocks, size = _blocks(num_samples, _BLOCK)
    longer = num_samples - blocks * (size - 1)  # The other blocks leave out their last draw.

    @jax.checkpoint  # Reverse mode redraws a block instead of storing it.
    def add_block(index: Array, means: Array) -> Array:
        loss, winner = _losses(jax.random.fold_in(key, index), law, cost, best, size)
        counted = jnp.arange(size) < size - (index >= longer).astype(jnp.int32)
        figures = [
            loss,
            loss**2,
            *((winner == arm).astype(loss.dtype) for arm in range(1, len(cost))),
        ]
        sums = jnp.stack([jnp.sum(jnp.where(counted, figure, 0)) for figure in figures])
        # A running mean, since a running sum would stop growing in float32.
        return means + (sums * (blocks / num_samples) - means) / (index + 1).astype(sums.dtype)

    means = lax.fori_loop(0, blocks, add_block, jnp.zeros(1 + len(cost), cost.dtype))
    variance = lax.stop_gradient(jnp.maximum(means[1] - means[0] ** 2, 0))
    error = jnp.sqrt(variance / float(max(num_samples - 1, 1)))
    prob_best = jnp.concatenate([1 - jnp.sum(means[2:], keepdims=True), means[2:]])
    return Integrals(means[0], prob_best, error, jnp.zeros_like(error))


@partial(jax.jit, static_argnames="num_samples")
def simulate_campaign(key: Array, campaign: Campaign, num_samples: int) -> Decision:
    """`decide_mc` for inputs that are already cast and checked."""
    return conclude(campaign, partial(_simulate, key, num_samples), tolerance=None)


def decide_mc(
    key: Array,
    arms: Arms,
    prior: Prior | Posterior,
    cost: Numbers,
    num_samples: int = 100_000,
    *,
    margin: Numbers = 1.0,
) -> Decision:
    """`decide` by simulation from the posterior. Memory does not grow with `num_samples`.

    `best` and `expected_profit` are the closed forms, and `error` is the regrets' standard error.
    Under `vmap` with one key, all campaigns and priors share their random numbers.

    >>> arms = Arms([21306, 21387], [122, 189], [13908.33, 23038.11])
    >>> decision = decide_mc(jax.random.key(0), arms, Prior(1, 100, 1.2, 115), cost=[0, 0.3])
    >>> bool(abs(decision.regret[1] - 0.0125976) < 4 * decision.error)
    True
    """
    return simulate_campaign(key, as_campaign(arms, prior, cost, margin), num_samples)
