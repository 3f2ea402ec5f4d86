"""Whether more testing pays, and how much of it."""

import math
from functools import partial
from statistics import fmean, stdev

import jax
import numpy as np

from jaxregret.analysis.allocation import Sizes, best_sizes
from jaxregret.decision.boundary import on_the_host
from jaxregret.decision.preposterior import (
    coupled_truths,
    net_value,
    simulated_gains,
    value_of_sample,
)
from jaxregret.errors import InputError
from jaxregret.model.arrays import AnyArray
from jaxregret.model.outcome import Sizing
from jaxregret.model.records import Campaign, Decision

_MOST_ARMS = 10
_FINEST_STEP = 0.02  # The value is so flat near its peak that this leaves 0.01% of it.
_SUM_ERROR = 5e-3  # The sum's error as a share of the test's gross value; see the tests.
# Testing the best action alone forgoes nothing, so some test is nearly always worth a trifle.
_TRIVIAL = 1e-4  # As a share of the sum of the regrets.
_TRUTHS, _REPEATS = 4096, 32


def size_test(campaign: Campaign, decision: Decision, audience: float) -> Sizing:
    """The best further test for one NumPy campaign. Its customers come out of the audience."""
    if (arms := len(campaign.cost)) > _MOST_ARMS:
        raise InputError(f"A test can be sized for up to {_MOST_ARMS} arms, and this has {arms}.")
    forgone = decision.expected_profit[decision.best] - decision.expected_profit

    def net(sizes: Sizes, gain: AnyArray) -> float:
        value = net_value(gain, decision.expected_profit, np.array(sizes), audience)
        return float(value) if any(sizes) else 0.0

    def gains(sizes: Sizes, seed: int, truths: AnyArray = None) -> AnyArray:
        truth_key, test_key = jax.random.split(jax.random.key(seed))
        truths = coupled_truths(truth_key, campaign, _TRUTHS) if truths is None else truths
        return simulated_gains(test_key, campaign, truths, np.array(sizes, float))

    search = partial(best_sizes, arms=len(forgone), audience=audience)
    with on_the_host():
        if campaign.lift is None:
            sizes, value = search(
                lambda n: net(n, value_of_sample(campaign, np.array(n, float))), finest=_FINEST_STEP
            )
            error = _SUM_ERROR * (value + forgone @ sizes)
        else:
            truths = coupled_truths(jax.random.key(0), campaign, _TRUTHS)
            sizes, _ = search(
                lambda n: net(n, np.mean(gains(n, 0, truths))), finest=10 * _FINEST_STEP
            )
            # The search favours lucky noise, so its winner is valued afresh.
            values = [net(sizes, np.mean(gains(sizes, seed))) for seed in range(1, _REPEATS + 1)]
            value, error = fmean(values), stdev(values) / math.sqrt(_REPEATS)
    perfect = float(decision.regret[decision.best] * audience)
    if value <= max(2 * error, _TRIVIAL * decision.regret.sum() * audience):
        return Sizing(np.zeros(len(forgone), np.int64), 0.0, float(error), perfect)
    return Sizing(np.array(sizes), min(float(value), perfect), float(error), perfect)
