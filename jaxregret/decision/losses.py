"""From noise to draws of the best action's loss, for random numbers and for a lattice alike."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.arithmetic import root, stack
from jaxregret.decision.exact.coupled import Mixture
from jaxregret.decision.gamma import parameters
from jaxregret.decision.masks import filled, unless_masked
from jaxregret.decision.verdict import Law, unit_of
from jaxregret.model.offers import Terms, terms_of
from jaxregret.model.records import Campaign, Cost

_UNDERFLOW = -60.0  # The log of a revenue that float32 still holds, and that no sum can feel.


class Noise(NamedTuple):
    """Standard draws: `[arms, 3, count]` for each arm's three Gammas, and `[arms, count]` for its cost."""

    normal: Array
    exponential: Array
    of_cost: Array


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


def losses(
    noise: Noise, belief: Law | Mixture, cost: Cost, terms: Terms | None, best: Array
) -> tuple[Array, Array, Array | None]:
    """Draws whose mean is the best action's regret, the winner of each, and any weights.

    Coupled arms are drawn from their tilted laws, and weighted by the kernel.
    """
    law = belief if isinstance(belief, Law) else belief.tilted.law
    arms, dtype = len(cost.mean), cost.mean.dtype
    rank, log_odds = jax.vmap(_ranked_revenue)(law, noise.normal, noise.exponential)
    revenue = jnp.maximum(rank, 0)
    share, profit = jnp.ones(arms, dtype), revenue - cost.mean[:, None]
    if terms is not None:
        share, cost = terms.share, Cost(terms.cost, root(terms.variance))
        profit = jax.vmap(Terms.profit)(terms, revenue, jax.nn.sigmoid(log_odds))
    if cost.sd is not None:
        profit -= cost.sd[:, None] * noise.of_cost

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


def terms_in_units(campaign: Campaign) -> Terms | None:
    """The terms on a `Law` of the margin on revenue, in the unit of its `Beliefs`, if it has offers."""
    if not campaign.has_offers:
        return None
    campaign = filled(campaign)
    unit = unit_of(campaign)
    share, per_buyer, cost, variance = terms_of(campaign)
    cost = unless_masked(campaign.active, cost, cost + jnp.sum(jnp.abs(per_buyer)))
    return Terms(share / campaign.margin, per_buyer / unit, cost / unit, variance / unit**2)
