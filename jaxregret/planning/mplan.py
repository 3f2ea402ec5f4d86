"""MPlan, the best-first search of Yang and Cheng, "Planning for Marketing Campaigns" (2003).

Its `f = cost + (1 - success)` is reconstructed from the paper's worked example. It adds money to a
probability, so the result depends on the currency, and is not always the cheapest plan.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from jaxregret.planning.graph import ROUNDING, Crowd, PlanModel, Walker

MOST_EXPANSIONS = 3e6  # Of all starts together, should no plan pass: a few minutes.
_TRACED_STEPS, _TRACED_QUEUE = 100, 20


class Entry(NamedTuple):
    """A plan in the queue. On equal `f` the higher success comes first."""

    f: float
    failure: float
    actions: tuple[int, ...]
    cost: float
    success: float


class Result(NamedTuple):
    """The first passing plan, or else the most successful, and the queue before each step."""

    plan: Entry
    passes: bool
    trace: list[list[Entry]]


class MPlan:
    """The search on one model."""

    def __init__(self, model: PlanModel) -> None:
        self._walker, self._model = Walker(model), model
        # Success one action ahead, so that only plans which are extended need their crowds.
        self._ahead = np.where(self._walker.degree > 0, 0, model.value)
        np.add.at(
            self._ahead, (model.action, model.state), model.probability * model.value[model.next]
        )

    def __call__(
        self, start: int, threshold: float, max_steps: int, *, traced: bool = False
    ) -> Result:
        """Take the plan with the least `f`. Return it if it passes, and else extend it by each action."""
        best = _entry((), 0.0, float(self._model.value[start]))
        queue: list[tuple[Entry, Any]] = [(best, self._walker.start(start))]
        trace: list[list[Entry]] = []
        while queue:
            if traced and len(trace) < _TRACED_STEPS:
                trace.append([entry for entry, _ in heapq.nsmallest(_TRACED_QUEUE, queue)])
            plan, before = heapq.heappop(queue)
            if plan.success >= threshold - ROUNDING:
                return Result(plan, True, trace)
            best = plan if plan.success > best.success + ROUNDING else best
            if len(plan.actions) == max_steps:
                continue
            crowd: Crowd = self._walker.step(before, plan.actions[-1]) if plan.actions else before
            successes = self._ahead[:, crowd.states] @ crowd.shares[:, 0]
            for action in np.flatnonzero(self._walker.degree[:, crowd.states].any(axis=1)).tolist():
                cost = plan.cost + float(self._model.cost[action])
                heapq.heappush(
                    queue, (_entry((*plan.actions, action), cost, float(successes[action])), crowd)
                )
        return Result(best, False, trace)


def _entry(actions: tuple[int, ...], cost: float, success: float) -> Entry:
    return Entry(round(cost + 1 - success, 12), -success, actions, cost, success)
