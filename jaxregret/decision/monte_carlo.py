"""Decisions by Monte Carlo, a block of posterior draws at a time."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision import gamma
from jaxregret.decision.arithmetic import root, stack
from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.exact.coupled import Mixture
from jaxregret.decision.masks import filled, unless_masked
from jaxregret.decision.posterior import Posterior, as_campaign
from jaxregret.decision.resolutions import method_at
from jaxregret.decision.sampling import blocks_of, parameters
from jaxregret.decision.stand_in import with_same_means
from jaxregret.decision.verdict import Integrals, Integrator, Law, conclude, unit_of, with_trust
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.offers import Terms, terms_of
from jaxregret.model.records import Arms, Campaign, Cost, Decision, Lift, Prior

_BLOCK = 4096  # Draws made at once. It is small, since vmap multiplies it by the campaigns.
_UNDERFLOW = -60.0  # The log of a revenue that float32 still holds, and that no sum can feel.
_FEWEST_EFFECTIVE = 30  # With fewer draws' worth of weight, a standard error means nothing.


def _ranked_revenue(law: Law, normal: Array, exponential: Array) -> tuple[Array, Array]:
    """One arm's revenue draws, and its log odds of buying. Revenue near underflow is given as its log.

    With a tiny alpha most draws underflow, and which arm is best still depends on their order.
    """
    a, b, k, mean = law
    log_odds, log_rate = parameters(stack([a, b, k]), normal, exponential)
    unit = mean * (a + b) / a * (k - 1) / k
    logarithm = jnp.log(unit) + jnp.minimum(log_odds, 0) - log_rate
    numerator = jnp.where(logarithm < _UNDERFLOW, logarithm, jnp.exp(logarithm))
    # XLA does not repeat a division, so ending with one has the draws made once for all consumers.
    return numerator / jnp.where(
        logarithm < _UNDERFLOW, 1, 1 + jnp.exp(-jnp.abs(log_odds))
    ), log_odds


def _losses(
    key: Array, belief: Law | Mixture, cost: Cost, terms: Terms | None, best: Array, count: int
) -> tuple[Array, Array, Array | None]:
    """Draws whose mean is the best action's regret, the winner of each, and any weights.

    Coupled arms are drawn from their tilted laws, and weighted by the kernel.
    """
    law = belief if isinstance(belief, Law) else belief.tilted.law
    arms, dtype = len(cost.mean), cost.mean.dtype
    normal_key, boost_key, cost_key = jax.random.split(key, 3)
    noise = (arms, 3, count)
    rank, log_odds = jax.vmap(_ranked_revenue)(
        law, gamma.normals(normal_key, noise, dtype), gamma.exponentials(boost_key, noise)
    )
    revenue = jnp.maximum(rank, 0)
    share, profit = jnp.ones(arms, dtype), revenue - cost.mean[:, None]
    if terms is not None:
        share, cost = terms.share, Cost(terms.cost, root(terms.variance))
        profit = jax.vmap(Terms.profit)(terms, revenue, jax.nn.sigmoid(log_odds))
    if cost.sd is not None:
        profit -= cost.sd[:, None] * gamma.normals(cost_key, (arms, count), dtype)

    top, top_rank, chosen, winner = profit[0], rank[0], profit[0], jnp.zeros_like(profit[0])
    for arm in range(1, arms):
        wins = (profit[arm] > top) | ((profit[arm] == top) & (rank[arm] > top_rank))
        top, top_rank = jnp.where(wins, profit[arm], top), jnp.where(wins, rank[arm], top_rank)
        winner = jnp.where(wins, arm, winner)
        chosen = jnp.where(best == arm, profit[arm], chosen)

    # A rival whose sd exceeds its mean would swamp the average. Take its noise out, as a
    # control variate whose mean is known.
    a, b, k, _ = law
    rate_variance = b / (a * (a + b + 1))
    heavy = (k <= 2) | (rate_variance + (1 + rate_variance) / (k - 2) > 1)
    loss = top - chosen
    for arm in range(arms):
        surprise = jnp.maximum(share[arm], 0) * (revenue[arm] - belief.mean[arm])
        loss -= jnp.where(heavy[arm] & (best != arm), surprise, 0)
    if isinstance(belief, Law):
        return loss, winner, None
    log_revenue = jnp.where(rank > 0, jnp.log(jnp.where(rank > 0, rank, 1)), rank)
    return loss, winner, jnp.exp(belief.tilted.log_weight(log_revenue))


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
        loss, winner, weight = _losses(
            jax.random.fold_in(key, index), belief, cost, terms, best, size
        )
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


def _terms_in_units(campaign: Campaign) -> Terms:
    """The terms on a `Law` of the margin on revenue, in the unit of its `Beliefs`."""
    unit = unit_of(campaign)
    share, per_buyer, cost, variance = terms_of(campaign)
    cost = unless_masked(campaign.active, cost, cost + jnp.sum(jnp.abs(per_buyer)))
    return Terms(share / campaign.margin, per_buyer / unit, cost / unit, variance / unit**2)


@partial(jax.jit, static_argnames="num_samples")
def simulate_campaign(key: Array, campaign: Campaign, num_samples: int) -> Decision:
    """`decide_mc` for inputs that are already cast and checked."""
    terms = _terms_in_units(filled(campaign)) if campaign.has_offers else None
    simulate = partial(_simulate, key, num_samples, terms)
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
