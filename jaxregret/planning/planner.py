"""A whole planning job: the search, and all that is reported beside each plan."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.planning import mplan
from jaxregret.planning.adaptive import adaptive_cost, adaptive_utility
from jaxregret.planning.graph import ROUNDING, PlanModel, Walker
from jaxregret.planning.risk import Assessor, ModelDraws
from jaxregret.planning.search import Goal, Plans, Search, SearchTooLargeError, count_plans

_RUNNERS_UP = 3
_FRONTIER_SEARCHES = 20  # About how many searches a frontier takes, for the size limit.


class Job(NamedTuple):
    """What to plan. Without a threshold, the model's values are utilities."""

    model: PlanModel
    actions: Sequence[str]
    starts: Any
    max_steps: int
    threshold: float | None
    draws: ModelDraws | None = None
    confidence: float | None = None
    use_mplan: bool = False
    trace: bool = False
    frontier: bool = False


def _tidy(number: float) -> float:
    """Sums of decimals, without their last rounding."""
    return float(f"{number:.13g}")


class _Planner:
    def __init__(self, job: Job) -> None:
        self.job, self.walker = job, Walker(job.model)
        repeats = (
            1 + _FRONTIER_SEARCHES * job.frontier + (_RUNNERS_UP + 1) * (job.draws is not None)
        )
        needed = repeats > 1 or not job.use_mplan
        self.search: Any = Search(job.model, job.max_steps, repeats=repeats) if needed else None
        self.traces: list[Any] = []

    def plans(self, found: Plans) -> list[list[int]]:
        rows = zip(self.job.starts, found.actions, strict=True)
        return [self.walker.tried(start, actions[actions >= 0].tolist()) for start, actions in rows]

    def figures(self, start: int, plan: Sequence[int]) -> dict[str, Any]:
        crowd, model = self.walker.follow(start, plan), self.job.model
        value, cost = crowd.shares[:, 0] @ model.value[crowd.states], model.cost[list(plan)].sum()
        worth = {"utility": value - cost} if self.job.threshold is None else {"success": value}
        names = [self.job.actions[action] for action in plan]
        return {"actions": names} | {key: _tidy(x) for key, x in ({"cost": cost} | worth).items()}

    def choose(self) -> tuple[list[list[int]], Sequence[bool]]:
        """Each start's plan, and whether it passes."""
        job = self.job
        if job.threshold is None:
            return self.plans(self.search(job.starts, Goal(cost_weight=1.0))), [True] * len(
                job.starts
            )
        if job.use_mplan:
            size = count_plans(len(job.actions), job.max_steps - 1) * len(job.starts)
            if size > mplan.MOST_EXPANSIONS:
                raise SearchTooLargeError(
                    f"MPlan may have to extend {size:.3g} plans, and the limit is "
                    f"{mplan.MOST_EXPANSIONS:.1g}."
                )
            search = mplan.MPlan(job.model)
            results = [
                search(start, job.threshold, job.max_steps, traced=job.trace)
                for start in job.starts
            ]
            self.traces = [result.trace for result in results]
            return [list(result.plan.actions) for result in results], [
                result.passes for result in results
            ]
        if job.confidence is not None and job.draws is not None:
            found = Search(job.draws.model, job.max_steps, job.draws[1:])(
                job.starts, Goal(job.threshold, confidence=job.confidence)
            )
        else:
            found = self.search(job.starts, Goal(job.threshold))
        return self.plans(found), found.passes

    def runners_up(self, chosen: list[list[int]]) -> list[list[list[int]]]:
        """For each start, the most successful other plans that cost no more."""
        budget = np.array([self.job.model.cost[plan].sum() for plan in chosen]) * (1 + 1e-11)
        rivals: list[list[list[int]]] = [[] for _ in chosen]
        ceiling = np.full(len(chosen), math.inf)
        for _ in range(_RUNNERS_UP + 1):
            found = self.search(self.job.starts, Goal(budget=budget, ceiling=ceiling))
            for own, others, plan, value in zip(
                chosen, rivals, self.plans(found), found.value, strict=True
            ):
                if np.isfinite(value) and plan != own:
                    others.append(plan)
            ceiling = np.nan_to_num(found.value, nan=-math.inf)
        return [others[:_RUNNERS_UP] for others in rivals]

    def frontiers(self) -> list[list[dict[str, Any]]]:
        """Each next plan is the cheapest that does better than the last."""
        starts, values = self.job.starts, self.job.model.value
        step = 3 * ROUNDING * (np.ptp(values) or 1)
        points: list[list[dict[str, Any]]] = [[] for _ in starts]
        threshold, alive = np.full(len(starts), -math.inf), np.ones(len(starts), bool)
        while alive.any():
            found = self.search(starts, Goal(threshold, budget=np.where(alive, math.inf, 0)))
            alive &= found.passes
            for at in np.flatnonzero(alive):
                plan = self.walker.tried(
                    starts[at], found.actions[at][found.actions[at] >= 0].tolist()
                )
                points[at].append(self.figures(starts[at], plan))
            threshold = found.value + step
        return points

    def adaptive(self) -> list[dict[str, Any]]:
        job = self.job
        if job.threshold is None:
            return [
                {"utility": _tidy(x)}
                for x in adaptive_utility(job.model, job.max_steps)[job.starts]
            ]
        pairs = zip(
            *adaptive_cost(job.model, job.starts, job.threshold, job.max_steps), strict=True
        )
        return [
            {"cost": None if np.isnan(cost) else _tidy(cost), "success": _tidy(best)}
            for cost, best in pairs
        ]


def make_plans(job: Job) -> list[dict[str, Any]]:
    """Each start's plan and figures, as plain values."""
    if len(job.starts) == 0:
        return []
    planner = _Planner(job)
    chosen, passes = planner.choose()
    results = []
    for start, plan, passed, adaptive in zip(
        job.starts, chosen, passes, planner.adaptive(), strict=True
    ):
        result = planner.figures(start, plan)
        if not passed:
            result = {
                "actions": None,
                "cost": None,
                "success": result["success"],
                "closest": result,
            }
        results.append(
            result
            | {
                "unseen_share": _tidy(planner.walker.unseen_share(start, plan)),
                "adaptive": adaptive,
            }
        )

    if job.draws is not None and job.threshold is not None:
        assess = Assessor(job.draws)
        for result, start, plan, rivals in zip(
            results, job.starts, chosen, planner.runners_up(chosen), strict=True
        ):
            interval, prob_pass, regret = assess(start, plan, rivals, job.threshold)
            result |= {"success_interval": interval, "prob_pass": prob_pass, "regret": regret}
            result["runners_up"] = [planner.figures(start, rival) for rival in rivals]
    for result, points in zip(results, planner.frontiers() if job.frontier else (), strict=False):
        result["frontier"] = points
    for result, trace in zip(results, planner.traces if job.trace else (), strict=False):
        result["trace"] = [
            [
                {
                    "actions": [job.actions[at] for at in entry.actions],
                    "f": entry.f,
                    "cost": _tidy(entry.cost),
                    "success": _tidy(entry.success),
                }
                for entry in queue
            ]
            for queue in trace
        ]
    return results
