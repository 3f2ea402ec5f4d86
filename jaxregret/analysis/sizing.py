"""Whether more testing pays, and how much of it."""

import math
from functools import lru_cache
from statistics import fmean, stdev

import jax
import numpy as np

from jaxregret.analysis.allocation import Sizes, best_sizes
from jaxregret.decision.boundary import on_the_host
from jaxregret.decision.drift import comparable_sizes
from jaxregret.decision.preposterior import (
    net_value,
    simulated_gains,
    value_of_sample,
)
from jaxregret.decision.sampling import Draws, coupled_sample
from jaxregret.errors import InputError
from jaxregret.model.arrays import AnyArray, HostArray
from jaxregret.model.outcome import Sizing
from jaxregret.model.records import Campaign, Decision

_MOST_ARMS = 10
_FINEST_STEP = 0.02  # The value is so flat near its peak that this leaves 0.01% of it.
_SUM_ERROR = 5e-3  # The sum's error as a share of the test's gross value; see the tests.
_TRIVIAL = 1e-4  # The share of the summed regrets that a test must earn.
_TRUTHS, _REPEATS = 4096, 32


def size_test(campaign: Campaign, decision: Decision, audience: float) -> Sizing:
    """The best further test for one NumPy campaign. Its customers come out of the audience."""
    if (arms := len(campaign.cost)) > _MOST_ARMS:
        raise InputError(f"A test can be sized for up to {_MOST_ARMS} arms, and this has {arms}.")
    forgone = decision.expected_profit[decision.best] - decision.expected_profit

    def net(sizes: Sizes, gain: AnyArray) -> float:
        value = net_value(gain, decision.expected_profit, np.array(sizes), audience)
        return float(value) if np.count_nonzero(sizes) > 1 else 0.0

    def comparable(sizes: Sizes) -> HostArray:
        found = comparable_sizes(campaign, decision.expected_profit, np.array(sizes, float))
        return np.round(found)

    @lru_cache(maxsize=1)
    def truths(seed: int) -> Draws:
        return coupled_sample(jax.random.key(2 * seed), campaign, num_samples=_TRUTHS)

    def summed(sizes: Sizes) -> float:
        return net(sizes, value_of_sample(campaign, comparable(sizes)))

    def simulated(sizes: Sizes, seed: int = 0) -> float:
        key = jax.random.key(2 * seed + 1)
        return net(sizes, np.mean(simulated_gains(key, campaign, truths(seed), comparable(sizes))))

    # All arms, and the best one beside each rival.
    alone = np.eye(arms)
    shapes = np.vstack([np.ones(arms), np.delete(alone, decision.best, 0) + alone[decision.best]])
    with on_the_host():
        if campaign.lift is None:
            sizes, value = best_sizes(summed, shapes, audience, _FINEST_STEP)
            error = _SUM_ERROR * (value + forgone @ sizes)
        else:
            sizes, _ = best_sizes(simulated, shapes, audience, 10 * _FINEST_STEP)
            # The search favours lucky noise, so its winner is valued afresh.
            values = [simulated(sizes, seed) for seed in range(1, _REPEATS + 1)]
            value, error = fmean(values), stdev(values) / math.sqrt(_REPEATS)
    perfect = float(decision.regret[decision.best] * audience)
    if value <= max(2 * error, _TRIVIAL * decision.regret.sum() * audience):
        return Sizing(np.zeros(len(forgone), np.int64), 0.0, float(error), perfect)
    return Sizing(np.array(sizes), min(float(value), perfect), float(error), perfect)
