"""Draws from the posterior, and regret from any draws."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import gamma
from jaxregret.decision.arithmetic import stack
from jaxregret.decision.boundary import entry
from jaxregret.decision.chain import coupled_draws
from jaxregret.decision.exceptions import exception
from jaxregret.decision.lift import campaign_kernel
from jaxregret.decision.posterior import Posterior, campaign_of
from jaxregret.decision.validity import is_believable
from jaxregret.errors import InputError
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.conjugate import update
from jaxregret.model.records import Campaign, Lift, Prior

_BLOCK = 32768  # Draws made at once.
_CHAINS = 1024  # Under a lift prior. Their states stay in a core's cache.
_MOST_SAMPLES = 8 * 10**12  # Blocks are counted in 32 bits.


class Draws(NamedTuple):
    """Posterior draws, each field `[samples, arms]`. Their product is revenue per customer."""

    conversion_rate: Array
    mean_price: Array


def blocks_of(num_samples: int, most: int) -> tuple[int, int]:
    """How many equal blocks of what size cover the draws."""
    if not 1 <= operator.index(num_samples) <= _MOST_SAMPLES:
        raise InputError(f"num_samples is {num_samples}, but must be from 1 to {_MOST_SAMPLES}.")
    blocks = -(-num_samples // most)
    return blocks, -(-num_samples // blocks)


def sample(
    key: Array, posterior: Posterior, num_samples: int, *, lift: Lift | None = None
) -> Draws:
    """Independent draws of every arm's conversion rate and mean price.

    The arms are coupled by `lift`, or else by the posterior's own.

    >>> from jaxregret import Arms, Prior, posterior
    >>> post = posterior(Arms([100, 100], [4, 9], [200, 450]), Prior(1, 1, 2, 100))
    >>> sample(jax.random.key(0), post, num_samples=1000).mean_price.shape
    (1000, 2)
    """
    if lift is None and posterior.lift is None:
        return _independent_draws(key, posterior.own, num_samples=num_samples)
    return coupled_sample(key, campaign_of(posterior, lift), num_samples=num_samples)


def _in_blocks(key: Array, blocks: int, count: int, block: Callable[[Array], Draws]) -> Draws:
    """The first `count` draws of blocks that are `[arms, size]`."""
    draws = lax.map(block, jax.random.split(key, blocks))
    return Draws(*(field.mT.reshape(-1, field.shape[1])[:count] for field in draws))


@entry
def coupled_sample(key: Array, campaign: Campaign, *, num_samples: int) -> Draws:
    """`sample` for a campaign with a lift prior."""
    usual_key, exception_key, choice_key = jax.random.split(key, 3)
    post, kernel = update(campaign.arms, campaign.prior), campaign_kernel(campaign)
    blocks, size = blocks_of(num_samples, _CHAINS)
    draws = _in_blocks(
        usual_key, blocks, num_samples, lambda key: Draws(*coupled_draws(key, post, kernel, size))
    )
    if campaign.lift.exceptions is not None:
        chance, loose = exception(campaign, kernel)
        others = _independent_draws(exception_key, loose, num_samples=num_samples)
        luck = jax.random.uniform(choice_key, (num_samples, 1), post.alpha.dtype)
        draws = jax.tree.map(partial(jnp.where, luck < chance), others, draws)
    return Draws(*(jnp.where(is_believable(campaign), field, jnp.nan) for field in draws))


@entry
def _independent_draws(key: Array, posterior: Prior, *, num_samples: int) -> Draws:
    a, b, alpha_price, beta_price, k = posterior
    blocks, size = blocks_of(num_samples, _BLOCK)

    shapes = stack([a, b, k], axis=1)
    noise = (*shapes.shape, size)

    def block(key: Array) -> Draws:
        normal_key, boost_key = jax.random.split(key)
        normal = gamma.normals(normal_key, noise, shapes.dtype)
        draw = partial(gamma.exponentials, boost_key, noise)
        if jax.sharding.get_abstract_mesh().empty:
            # Few posteriors have a shape below 1, and the others need only half of the random bits.
            exponential = lax.cond(
                jnp.any(shapes < 1), draw, partial(jnp.zeros, noise, jnp.float32)
            )
        else:
            exponential = draw()  # On a mesh, the two branches' types would differ.
        log_odds, log_rate = jax.vmap(gamma.parameters)(shapes, normal, exponential)
        price = (beta_price * (alpha_price / k))[:, None] * jnp.exp(-log_rate)
        return Draws(jax.nn.sigmoid(log_odds), price)

    return _in_blocks(key, blocks, num_samples, block)


def regret(profit_draws: ArrayLike) -> Array:
    """Each action's regret, `E[max_i Y_i] - E[Y_j]`, from any model's `[samples, arms]` profits.

    This is a plain average, so it is only as good as the draws' tails. For this package's own
    model, `decide_mc` is safe under heavy tails.

    >>> regret([[1.0, 3.0], [2.0, 1.0]]).tolist()
    [1.0, 0.5]
    """
    floating = jnp.issubdtype(getattr(profit_draws, "dtype", int), jnp.floating)
    draws = jnp.asarray(profit_draws, None if floating else float)
    if draws.ndim != 2 or draws.size == 0:
        raise InputError(f"profit_draws has shape {draws.shape}, but must be [samples, arms].")
    return jnp.mean(jnp.max(draws, axis=1, keepdims=True) - draws, axis=0)
