"""Decisions by Monte Carlo, a block of posterior draws at a time."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import gamma
from jaxregret.decision.arithmetic import stack
from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.exact.coupled import Mixture
from jaxregret.decision.losses import Noise, losses, terms_in_units
from jaxregret.decision.posterior import Posterior, as_campaign
from jaxregret.decision.resolutions import method_at
from jaxregret.decision.sampling import blocks_of
from jaxregret.decision.stand_in import with_same_means
from jaxregret.decision.verdict import Integrals, Integrator, Law, conclude, with_trust
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.offers import Terms
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior

_BLOCK = 4096  # Draws made at once. It is small, since vmap multiplies it by the campaigns.
_FEWEST_EFFECTIVE = 30  # With fewer draws' worth of weight, a standard error means nothing.


def _noise(key: Array, cost: Array, count: int) -> Noise:
    normal_key, boost_key, cost_key = jax.random.split(key, 3)
    shape = (len(cost), 3, count)
    return Noise(
        gamma.normals(normal_key, shape, cost.dtype),
        gamma.exponentials(boost_key, shape),
        gamma.normals(cost_key, (len(cost), count), cost.dtype),
    )


def _simulate(
    key: Array,
    num_samples: int,
    terms: Terms | None,
    belief: Law | Mixture,
    cost: Cost,
    best: Array,
) -> Integrals:
    blocks, size = blocks_of(num_samples, _BLOCK)
    longer = num_samples - blocks * (size - 1)  # The other blocks leave out their last draw.

    def block_means(index: Array) -> dict[str, Array]:
        noise = _noise(jax.random.fold_in(key, index), cost.mean, size)
        loss, winner, weight = losses(noise, belief, cost, terms, best)
        wins = [(winner == arm).astype(loss.dtype) for arm in range(1, len(cost.mean))]
        if weight is None:
            figures = {"linear": [loss, *wins], "square": [loss**2]}
        else:
            figures = {
                "linear": [weight * figure for figure in (loss, *wins)],
                "square": [weight**2 * figure for figure in (loss**2, loss, 1)],
                "weight": [weight],
            }
        counted = jnp.arange(size) < size - (index >= longer).astype(jnp.int32)
        return {
            name: stack([jnp.sum(jnp.where(counted, figure, 0)) for figure in group])
            * (blocks / num_samples)
            for name, group in figures.items()
        }

    @jax.checkpoint  # Reverse mode redraws a block instead of storing it.
    def add_block(index: Array, means: dict[str, Array]) -> dict[str, Array]:
        # A running mean, since a running sum would stop growing in float32.
        return jax.tree.map(
            lambda old, new: old + (new - old) / (index + 1).astype(old.dtype),
            means,
            block_means(index),
        )

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(block_means, jnp.int32(0)))
    means = lax.fori_loop(0, blocks, add_block, nothing)
    total = means["weight"][0] if "weight" in means else jnp.ones_like(cost.mean[0])
    linear, square = means["linear"] / total, lax.stop_gradient(means["square"] / total**2)
    mean = lax.stop_gradient(linear[0])
    cross, spread = (square[1], square[2]) if "weight" in means else (mean, jnp.ones_like(mean))
    variance = jnp.maximum(square[0] - 2 * mean * cross + mean**2 * spread, 0)
    starved = (spread > 1) & (spread * _FEWEST_EFFECTIVE > float(num_samples))
    error = jnp.where(starved, jnp.inf, jnp.sqrt(variance / float(max(num_samples - 1, 1))))
    prob_best = jnp.concatenate([1 - jnp.sum(linear[1:], keepdims=True), linear[1:]])
    return Integrals(linear[0], prob_best, error, jnp.zeros_like(error))


@partial(jax.jit, static_argnames="num_samples")
def simulate_campaign(key: Array, campaign: Campaign, num_samples: int) -> Decision:
    """`decide_mc` for inputs that are already cast and checked."""
    simulate = partial(_simulate, key, num_samples, terms_in_units(campaign))
    method = Integrator(method_at("fine").couple, simulate, with_same_means)
    return conclude(campaign, method, tolerance=None)


def decide_mc(
    key: Array,
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    num_samples: int = 100_000,
    *,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
    lift: Lift | None = None,
    active: ArrayLike | None = None,
) -> Decision[Array]:
    """`decide` by simulation from the posterior. Memory does not grow with `num_samples`.

    `best` and `expected_profit` are the closed forms, and `error` is the regrets' standard error.
    Under `vmap` with one key, all campaigns and priors share their random numbers.

    >>> arms = Arms([21306, 21387], [122, 189], [13908.33, 23038.11])
    >>> decision = decide_mc(jax.random.key(0), arms, Prior(1, 100, 1.2, 115), cost=[0, 0.3])
    >>> bool(abs(decision.regret[1] - 0.0125976) < 4 * decision.error)
    True
    """
    return _guarded_simulation(
        key,
        as_campaign(arms, prior, cost, margin, lift, active, order_cost),
        num_samples=num_samples,
    )


@entry
def _guarded_simulation(key: Array, campaign: Campaign, *, num_samples: int) -> Decision[Array]:
    return guarded(lambda *given: with_trust(simulate_campaign(*given, num_samples)), key, campaign)
