"""How sure a plan learned from a log is, by following it through draws of the model."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from jaxregret.planning.graph import ROUNDING, PlanModel, Walker

_DOUBT = 0.05  # The share of the draws in which a plan that is paid for may do no better.
_REMEMBERED_PLANS = 4096  # Choosing a plan and reporting on it ask about the same few.


class ModelDraws(NamedTuple):
    """The posterior's mean, and versions of it: `[edges, draws]` and `[states, draws]`."""

    model: PlanModel
    probabilities: Any
    values: Any


class Assessor:
    """Judges plans under one set of draws."""

    def __init__(self, draws: ModelDraws) -> None:
        self._walker, self._values = Walker(draws.model, draws.probabilities), draws.values
        self._mean = Walker(draws.model)
        self._remembered = lru_cache(_REMEMBERED_PLANS)(self._follow)

    def _successes(self, start: int, plan: Sequence[int]) -> Any:
        return self._remembered(start, tuple(plan))

    def _follow(self, start: int, plan: Sequence[int]) -> Any:
        crowd = self._walker.follow(start, plan)
        return np.sum(crowd.shares * self._values[crowd.states], axis=0)

    def __call__(
        self, start: int, plan: Sequence[int], rivals: Sequence[Sequence[int]], threshold: float
    ) -> dict[str, Any]:
        """A `Plan`'s figures. Its regret is the success expected to be lost against the best rival."""
        own = self._successes(start, plan)
        best = np.max([own, *(self._successes(start, rival) for rival in rivals)], axis=0)
        return {
            "success_interval": tuple(np.quantile(own, [0.025, 0.975]).tolist()),
            "prob_pass": float(np.mean(own >= threshold - ROUNDING)),
            "regret": float(np.mean(best - own)),
        }

    def lacking(self, start: int, plan: Sequence[int], cheaper: Sequence[int]) -> float:
        """The success that a plan lacks to beat a cheaper one in nearly all draws, or 0 if it does."""
        lead = self._successes(start, plan) - self._successes(start, cheaper)
        return max(ROUNDING - float(np.quantile(lead, _DOUBT)), 0)

    def trimmed(self, start: int, plan: list[int]) -> list[int]:
        """The plan without the paid steps that are not shown to beat a free action, or none."""
        cost = self._mean.model.cost
        instead = [[], *([action] for action in np.flatnonzero(cost == 0).tolist())]
        for at in reversed(np.flatnonzero(cost[plan]).tolist()):
            cheaper = [[*plan[:at], *step, *plan[at + 1 :]] for step in instead]
            rival = max(cheaper, key=partial(self._mean.value, start))
            if self.lacking(start, plan, rival):
                plan = rival
        return self._mean.tried(start, plan)
