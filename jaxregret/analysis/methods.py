"""The exact and the Monte Carlo method behind one interface, for NumPy campaigns."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import DTypeLike

from jaxregret.batch.campaigns import take
from jaxregret.batch.ladder import checked_dtype, climb
from jaxregret.caller import caller
from jaxregret.decision.boundary import on_the_host
from jaxregret.decision.decide import decide_campaign
from jaxregret.decision.monte_carlo import simulate_campaign
from jaxregret.decision.sampling import blocks_of
from jaxregret.decision.sensitivity import campaign_sensitivity, differentiate
from jaxregret.model.arrays import HostArray
from jaxregret.model.records import Campaign, Decision, Sensitivity

Simulation = tuple[int, int]  # The seed, and the number of draws.

_ROUND = 2**21  # Draws in one compiled call, which Ctrl-C cannot stop.
FEW = 512  # One campaign's curves and searches stay below this, and so share its one program.


class Method(NamedTuple):
    """One way to decide.

    Attributes:
        sensitivity_of_decided: `sensitivity` where `decide` has run, and so needs no compiling.
        roughly: Decides for searches and charts.
        precision: The miss in a chance from which a search takes its last step.
    """

    decide: Callable[[Campaign], Decision]
    sensitivity: Callable[[Campaign], Sensitivity]
    sensitivity_of_decided: Callable[[Campaign], Sensitivity]
    roughly: Callable[[Campaign], Decision]
    precision: float


def exact_in(dtype: DTypeLike) -> Method:
    """The exact method in float64 or float32."""
    solve = partial(climb, dtype=checked_dtype(dtype), few=FEW)
    decide, slopes = partial(solve, decide_campaign), partial(solve, campaign_sensitivity)
    return Method(decide, slopes, partial(slopes, decided=True), partial(decide, smooth=True), 1e-6)


EXACT = exact_in("float64")


def _running_mean(done: int, mean: HostArray, new: HostArray) -> HostArray:
    """Of the integers, `best` is the same in every round, and the worst `status` stays."""
    return mean + (new - mean) / (done + 1) if new.dtype.kind == "f" else np.maximum(mean, new)


def method_of(simulation: Simulation | None) -> Method:
    """The exact method, unless there is a simulation."""
    return EXACT if simulation is None else _monte_carlo(*simulation)


@lru_cache(maxsize=8)
def _monte_carlo(seed: int, num_samples: int) -> Method:
    """Every campaign sees the same random numbers. Many draws are made in rounds, and averaged."""
    rounds, size = blocks_of(num_samples, _ROUND)

    def simulate(key: Array, campaign: Campaign) -> Decision:
        decision: Decision = simulate_campaign(key, campaign, size)
        return decision

    @jax.jit
    def slopes(key: Array, campaign: Campaign) -> Sensitivity:
        return differentiate(partial(simulate, key), campaign)

    def each(function: Callable[[Array, Campaign], Any], campaigns: Campaign) -> Any:
        results, count = [], len(campaigns.cost)
        with on_the_host(), caller().progress("Simulating", count * rounds) as advance:
            key = jax.random.key(seed)
            for at in range(count):
                campaign, mean = take(campaigns, at), None
                for done in range(rounds):
                    own_key = jax.random.fold_in(key, done) if rounds > 1 else key
                    found = jax.device_get(function(own_key, campaign))
                    mean = jax.tree.map(partial(_running_mean, done), mean or found, found)
                    advance(1)
                results.append(mean)
        return jax.tree.map(lambda *leaves: np.stack(leaves), *results)

    def decide(campaigns: Campaign) -> Decision:
        found: Decision = each(simulate, campaigns)
        return found._replace(error=found.error / math.sqrt(rounds))

    precision = max(0.02 / math.sqrt(num_samples), 1 / num_samples)
    sensitivity = partial(each, slopes)
    return Method(decide, sensitivity, sensitivity, decide, precision)
