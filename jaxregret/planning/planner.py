"""A whole planning job: the search, and all that is reported beside each plan."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.planning import mplan
from jaxregret.planning.adaptive import adaptive_cost, adaptive_utility
from jaxregret.planning.graph import ROUNDING, PlanModel, Walker
from jaxregret.planning.results import Adaptive, Candidate, Plan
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

    def figures(self, start: int, plan: Sequence[int]) -> Candidate:
        crowd, model = self.walker.follow(start, plan), self.job.model
        value, cost = crowd.shares[:, 0] @ model.value[crowd.states], model.cost[list(plan)].sum()
        if self.job.threshold is None:
            return Candidate(self.named(plan), _tidy(cost), utility=_tidy(value - cost))
        return Candidate(self.named(plan), _tidy(cost), success=_tidy(value))

    def named(self, plan: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.job.actions[action] for action in plan)

    def choose(self) -> tuple[list[list[int]], Iterable[bool]]:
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

    def frontiers(self) -> list[list[Candidate]]:
        """Each next plan is the cheapest that does better than the last."""
        starts, values = self.job.starts, self.job.model.value
        step = 3 * ROUNDING * (np.ptp(values) or 1)
        points: list[list[Candidate]] = [[] for _ in starts]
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

    def adaptive(self) -> list[Adaptive]:
        job = self.job
        if job.threshold is None:
            return [
                Adaptive(utility=_tidy(x))
                for x in adaptive_utility(job.model, job.max_steps)[job.starts]
            ]
        pairs = zip(
            *adaptive_cost(job.model, job.starts, job.threshold, job.max_steps), strict=True
        )
        return [
            Adaptive(math.inf if np.isnan(cost) else _tidy(cost), _tidy(best))
            for cost, best in pairs
        ]


def make_plans(job: Job) -> list[Plan]:
    """Each start's plan and figures."""
    if len(job.starts) == 0:
        return []
    planner, plans = _Planner(job), []
    chosen, passes = planner.choose()
    for start, actions, passed, adaptive in zip(
        job.starts, chosen, passes, planner.adaptive(), strict=True
    ):
        found = planner.figures(start, actions)
        plan = Plan(found.actions, found.cost) if passed else Plan(None, None, closest=found)
        unseen = _tidy(planner.walker.unseen_share(start, actions))
        plans.append(
            plan._replace(
                success=found.success, utility=found.utility, unseen_share=unseen, adaptive=adaptive
            )
        )

    if job.draws is not None and job.threshold is not None:
        assess = Assessor(job.draws)
        for at, (start, rivals) in enumerate(
            zip(job.starts, planner.runners_up(chosen), strict=True)
        ):
            others = tuple(planner.figures(start, rival) for rival in rivals)
            risk = assess(start, chosen[at], rivals, job.threshold)
            plans[at] = plans[at]._replace(runners_up=others, **risk)
    for at, points in enumerate(planner.frontiers() if job.frontier else ()):
        plans[at] = plans[at]._replace(frontier=tuple(points))

    def queued(entry: mplan.Entry) -> Candidate:
        return Candidate(
            planner.named(entry.actions), _tidy(entry.cost), _tidy(entry.success), f=entry.f
        )

    for at, queues in enumerate(planner.traces if job.trace else ()):
        plans[at] = plans[at]._replace(trace=tuple(tuple(map(queued, queue)) for queue in queues))
    return plans
