"""Simulated campaigns of every kind, near the costs at which their arms break even."""

from typing import NamedTuple

import jax
import numpy as np

import jaxregret as jr
from jaxregret.batch.campaigns import as_campaigns
from jaxregret.decision.quick import quick_profit


class Kind(NamedTuple):
    arms: int = 2
    lift: bool = False
    exceptions: float | None = None
    uncertain: bool = False


def simulate(kind, count, *, awkward=False, seed=0):
    """Ordinary campaigns expect 60 to 30,000 buyers in the smallest arm, and a quarter have a 5% holdout.

    Awkward ones start at 3 buyers, and have arms of very different sizes and sales, rates near 1,
    prices that hardly vary, and lifts that are narrow, vague or far from the data.
    """
    rng, treated = np.random.default_rng(seed), np.arange(kind.arms) > 0

    def between(low, high, arms=1):
        return np.exp(rng.uniform(np.log(low), np.log(high), (count, arms)))

    def in_a_share(share, values, others):
        return np.where(rng.random((count, 1)) < share, values, others)

    sd = between(0.002, 2) if awkward else between(0.03, 0.3)
    lift = treated * rng.normal(0.05, 0.05, (count, 1))
    spread = between(0.01, 0.7) if awkward else sd / np.sqrt(2)
    odds = in_a_share(0.2 * awkward, between(0.3, 300), between(1e-3, 0.3))
    rate = 1 / (1 + np.exp(-lift - spread * rng.normal(size=lift.shape)) / odds)
    buyers = in_a_share(0.6 * awkward, between(3, 60), between(60, 3e4))
    holdout, uneven = (between(1, 200), 30) if awkward else (19 / (kind.arms - 1), 3)
    sizes = in_a_share(
        0.25, np.where(treated, np.maximum(holdout, 1), 1), between(1, uneven, kind.arms)
    )
    customers = np.ceil(buyers * sizes * (1 + 1 / odds))
    buyers = rng.binomial(customers.astype(int), rate).astype(float)
    shape = between(0.2, 1e4) if awkward else between(0.5, 20)
    arms = jr.Arms(customers, buyers, rng.gamma(buyers * shape) * 80 / shape)
    alpha, weight = between(1, 6), between(1, 20)
    prior = jr.Prior(alpha, alpha / odds, shape, 80 * weight / shape, 1 + weight)
    lift = jr.Lift(lift, sd[:, 0], kind.exceptions) if kind.lift else None
    campaigns = as_campaigns(arms, prior, 0 * treated, 1, lift)

    with jax.enable_x64(True):
        revenue = np.asarray(jax.jit(jax.vmap(quick_profit))(campaigns))
    relative = np.sqrt((1 - rate + 1 / shape) / (1 + buyers))
    noise = np.max(revenue * (np.minimum(relative, sd) if kind.lift else relative), axis=1)[:, None]
    cost = revenue - revenue[:, :1] + noise * between(0.1, 3) * rng.normal(size=revenue.shape)
    cost_sd = treated * noise * between(0.01, 30) * between(0.5, 2, kind.arms)
    return campaigns._replace(
        cost=in_a_share(0.2, 0, treated * cost), cost_sd=cost_sd if kind.uncertain else None
    )


def inputs(campaigns):
    """The keywords of `decide_batch`."""
    cost = jr.Cost(campaigns.cost, campaigns.cost_sd)
    return {
        "arms": campaigns.arms,
        "prior": campaigns.prior,
        "cost": cost.mean if cost.sd is None else cost,
        "lift": campaigns.lift,
    }
