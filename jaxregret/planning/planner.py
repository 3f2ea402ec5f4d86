"""A whole planning job: the search, and all that is reported beside each plan."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.planning import mplan
from jaxregret.planning.adaptive import adaptive_cost, adaptive_utility
from jaxregret.planning.graph import ROUNDING, PlanModel, Walker
from jaxregret.planning.journeys import Observer
from jaxregret.planning.results import Adaptive, Candidate, Plan
from jaxregret.planning.risk import Assessor, ModelDraws
from jaxregret.planning.search import Goal, Plans, Search, SearchTooLargeError, count_plans

_RUNNERS_UP = 3
_FRONTIER_SEARCHES = 20  # About how many searches a frontier takes, for the size limit.


class Job(NamedTuple):
    """What to plan. Without a threshold, the model's values are utilities.

    `idle` is the action that stands for doing nothing. The three fields after it come from a log.
    """

    model: PlanModel
    actions: Sequence[str]
    starts: Any
    max_steps: int
    threshold: float | None
    idle: int | None = None
    draws: ModelDraws | None = None
    observe: Observer | None = None
    goals: Sequence[int] = ()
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
        self.assess = None if job.draws is None else Assessor(job.draws)
        self.traces: list[Any] = []
        # The cheapest passing plans that were turned down.
        self.unproven: dict[int, Candidate] = {}

    def plans(self, found: Plans) -> list[list[int]]:
        return list(map(self.plan, self.job.starts, found.actions))

    def plan(self, start: int, actions: Any) -> list[int]:
        return self.walker.tried(start, actions[actions >= 0].tolist())

    def figures(self, start: int, plan: Sequence[int]) -> Candidate:
        value, cost = self.walker.value(start, plan), self.job.model.cost[list(plan)].sum()
        if self.job.threshold is None:
            return Candidate(self.named(plan), _tidy(cost), utility=_tidy(value - cost))
        return Candidate(self.named(plan), _tidy(cost), success=_tidy(value))

    def named(self, plan: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.job.actions[action] for action in plan)

    def choose(self) -> tuple[list[list[int]], Any]:
        """Each start's plan, and whether it passes."""
        job = self.job
        if job.threshold is None:
            found = self.search(job.starts, Goal(cost_weight=1.0))
            return self.plans(found), [True] * len(job.starts)
        if job.use_mplan:
            size = count_plans(len(job.actions), job.max_steps - 1) * len(job.starts)
            if size > mplan.MOST_EXPANSIONS:
                raise SearchTooLargeError(
                    f"MPlan may have to extend {size:.3g} plans, and the limit is "
                    f"{mplan.MOST_EXPANSIONS:.1g}."
                )
            search = mplan.MPlan(job.model)
            results = [
                search(at, job.threshold, job.max_steps, traced=job.trace) for at in job.starts
            ]
            entries, passes, traces = zip(*results, strict=True)
            for trace in traces if job.trace else ():
                self.traces.append(tuple(tuple(map(self.queued, queue)) for queue in trace))
            return [list(entry.actions) for entry in entries], passes
        if job.draws is None or self.assess is None:
            found = self.search(job.starts, Goal(job.threshold))
            return self.plans(found), found.passes
        if job.confidence is None:
            return self.supported(self.search, Goal(job.threshold), self.assess)
        in_draws = Search(job.draws.model, job.max_steps, job.draws[1:])
        return self.supported(in_draws, Goal(job.threshold, confidence=job.confidence), self.assess)

    def supported(
        self, search: Search, goal: Goal, assess: Assessor
    ) -> tuple[list[list[int]], Any]:
        """Like `choose`, but a paid plan must be shown to beat the best free one.

        Where the cheapest passing plan is not, the search goes on above the success that it lacked.
        """
        starts = self.job.starts
        free = self.plans(self.search(starts, Goal(budget=0)))
        chosen, passes = list(free), np.zeros(len(starts), bool)
        floor, pending = np.full(len(starts), -math.inf), np.ones(len(starts), bool)
        while pending.any():
            found = search(
                starts, goal._replace(floor=floor, budget=np.where(pending, math.inf, 0))
            )
            for at in np.flatnonzero(pending).tolist():
                plan = self.plan(starts[at], found.actions[at])
                plan = plan if found.passes[at] else assess.trimmed(starts[at], plan)
                is_paid = self.job.model.cost[plan].any()
                lacking = assess.lacking(starts[at], plan, free[at]) if is_paid else 0
                if not lacking and (is_paid or found.passes[at]):
                    chosen[at], passes[at] = plan, found.passes[at]
                pending[at] = lacking and found.passes[at]
                if pending[at]:
                    self.unproven.setdefault(at, self.figures(starts[at], plan))
                floor[at] = found.value[at] + lacking
        return chosen, passes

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
                plan = self.plan(starts[at], found.actions[at])
                points[at].append(self.figures(starts[at], plan))
            threshold = found.value + step
        return points

    def adaptive(self) -> list[Adaptive]:
        job = self.job
        if job.threshold is None:
            utilities = adaptive_utility(job.model, job.max_steps)[job.starts]
            return [Adaptive(utility=_tidy(utility)) for utility in utilities]
        costs, successes = adaptive_cost(job.model, job.starts, job.threshold, job.max_steps)
        return [
            Adaptive(math.inf if np.isnan(cost) else _tidy(cost), _tidy(success))
            for cost, success in zip(costs, successes, strict=True)
        ]

    def queued(self, entry: mplan.Entry) -> Candidate:
        cost, success = _tidy(entry.cost), _tidy(entry.success)
        return Candidate(self.named(entry.actions), cost, success, f=entry.f)


def make_plans(job: Job) -> list[Plan]:
    """Each start's plan and figures."""
    if len(job.starts) == 0:
        return []
    planner = _Planner(job)
    chosen, passes = planner.choose()
    adaptive = planner.adaptive()
    rivals = planner.runners_up(chosen) if planner.assess else []
    frontiers = planner.frontiers() if job.frontier else []

    plans = []
    for at, (start, actions) in enumerate(zip(job.starts, chosen, strict=True)):
        found = planner.figures(start, actions)
        plan = Plan(
            actions=found.actions if passes[at] else None,
            cost=found.cost if passes[at] else None,
            success=found.success,
            utility=found.utility,
            closest=None if passes[at] else found,
            unseen_share=_tidy(planner.walker.unseen_share(start, actions, job.goals)),
            adaptive=adaptive[at],
            frontier=tuple(frontiers[at]) if frontiers else None,
            trace=planner.traces[at] if planner.traces else None,
            do_nothing=planner.figures(
                start, [] if job.idle is None else [job.idle] * len(actions)
            ),
            observed=job.observe(start, actions) if job.observe and actions else None,
            unproven=None if passes[at] else planner.unproven.get(at),
        )
        if planner.assess and job.threshold is not None:
            others = tuple(planner.figures(start, rival) for rival in rivals[at])
            risk = planner.assess(start, actions, rivals[at], job.threshold)
            plan = plan._replace(runners_up=others, **risk)
        plans.append(plan)
    return plans
