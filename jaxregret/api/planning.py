"""`plan`: the cheapest fixed sequence of actions for each segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from jaxregret.api import options
from jaxregret.api.options import Costs, Decimal, Names, public, refuse_without
from jaxregret.api.plan_logs import LogOptions, from_log
from jaxregret.api.plan_sources import Problem, from_model
from jaxregret.api.results import Chart, FrozenDict, Tabular
from jaxregret.caller import caller, option
from jaxregret.errors import InputError, listed
from jaxregret.files.json_text import read_all
from jaxregret.files.opening import Data, JsonText, PathLike, open_data
from jaxregret.model.columns import Columns
from jaxregret.model.names import idle_default, position
from jaxregret.model.rules import AMOUNT, SHARE, STEPS, Rule
from jaxregret.planning.graph import ROUNDING
from jaxregret.planning.results import FrequentPath, Plan
from jaxregret.report.display import Display
from jaxregret.report.json_values import plain

_DEFAULT_STEPS = 3
_CONFIDENCE = Rule("a number above 0, up to 0.999", 0, 0.999, True, percent_up_to=0.999)
_IN_A_ROW = """actions cost success utility unseen_share prob_pass regret rule size total_cost
    expected_conversions""".split()


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PlanResult(Tabular):
    """Each start state's `Plan`, and a log's frequent `paths` if they were asked for.

    It has a row a state or, where there was no threshold to plan for, a row a path.
    """

    plans: Mapping[str, Plan]
    paths: tuple[FrequentPath, ...] | None
    _threshold: float | None = None
    _has_plans: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `jaxregret plan` prints."""
        found = {"plans": self.plans if self._has_plans else None, "paths": self.paths}
        return plain({key: value for key, value in found.items() if value is not None})

    def plot(self) -> Chart:
        """Success against cost, for the plans that are best for their cost."""
        from jaxregret.report.plan_chart import frontier_chart

        if not self._has_plans or any(plan.frontier is None for plan in self.plans.values()):
            raise InputError(
                f"The chart shows the frontier, so plan with {option('frontier', True)}."
            )
        return Chart(frontier_chart(plain(self.plans), self._threshold), self._sources)

    def _parts(self) -> Sequence[Columns]:
        if not self._has_plans:
            paths = plain(self.paths)
            return [{key: [path[key] for path in paths] for key in FrequentPath._fields}]
        plans = plain(self.plans)
        columns = {"state": list(plans)}
        for key in _IN_A_ROW:
            if any(key in plan for plan in plans.values()):
                columns[key] = [plan[key] for plan in plans.values()]
        if intervals := [
            plan["success_interval"] for plan in plans.values() if "success_interval" in plan
        ]:
            columns["success_low"], columns["success_high"] = map(
                list, zip(*intervals, strict=True)
            )
        measure = "utility" if self._threshold is None else "success"
        columns["do_nothing"] = [plan["do_nothing"][measure] for plan in plans.values()]
        if any(observed := [plan.observed for plan in self.plans.values()]):
            columns["observed_success"] = [found and found.success for found in observed]
            columns["observed_at_last_step"] = [found and found.customers[-1] for found in observed]
        return [columns]

    def _display(self) -> Display:
        found = sum(plan.actions is not None for plan in self.plans.values())
        title = f"{found:,} of {len(self.plans):,} states have a plan."
        return Display(
            title if self._has_plans else "Frequent paths.", self._first_rows(), self.notes
        )


def _plans(
    problem: Problem, start: Sequence[str], threshold: float | None, **choices: Any
) -> dict[str, Plan]:
    model = problem.model
    if named := start or problem.start:
        starts = np.array(
            list(dict.fromkeys(position(name, problem.states, "start") for name in named))
        )
    else:
        starts = np.flatnonzero(
            model.value < (np.inf if threshold is None else threshold - ROUNDING)
        )

    from jaxregret.planning.planner import Job, make_plans
    from jaxregret.planning.search import SearchTooLargeError

    job = Job(
        model,
        problem.actions,
        starts,
        threshold=threshold,
        idle=problem.idle,
        draws=problem.draws,
        observe=problem.observe,
        goals=problem.goals,
        **choices,
    )
    try:
        found = make_plans(job)
    except SearchTooLargeError as error:
        raise InputError(
            f"{error} Lower {option('max_steps')}, which is {job.max_steps}."
        ) from None
    plans = {}
    for state, plan in zip(starts, found, strict=True):
        if problem.unconverted is not None:
            size = int(problem.unconverted[state])
            done: Any = plan.do_nothing if plan.actions is None else plan
            plan = plan._replace(
                rule=None if problem.rules is None else problem.rules[state],
                size=size,
                total_cost=size * (plan.cost or 0.0),
                expected_conversions=size * done.success,
            )
        plans[problem.states[state]] = plan
    return plans


def _overrated(plans: Mapping[str, Plan]) -> list[str]:
    """A note where those who really got a plan did clearly worse than the model expects."""
    states = [
        state
        for state, plan in plans.items()
        if plan.observed and plan.observed.success_interval and plan.success_interval
        if plan.observed.success_interval[1] < plan.success_interval[0]
    ]
    if not states:
        return []
    return [
        f"From {listed(states)}, customers who really got the sequence converted clearly less than "
        'the model expects. Repeats may wear off, so go by "observed".'
    ]


def _unproven(plans: Mapping[str, Plan]) -> list[str]:
    """A note where only the rule on paying left a state without a plan."""
    if not (states := [state for state, plan in plans.items() if plan.unproven]):
        return []
    return [
        f"From {listed(states)}, a paid plan would pass, but the log does not show that it beats a "
        'free one. See "unproven". More customers in the log, above all ones who get nothing, would tell.'
    ]


@public
def plan(
    data: Data,
    *,
    threshold: float | None = None,
    max_steps: int | None = None,
    cost: Costs | None = None,
    start: Names | None = None,
    method: Literal["exact", "mplan"] = "exact",
    trace: bool = False,
    frontier: bool = False,
    plot: PathLike | None = None,
    confidence: float | None = None,
    paths: bool = False,
    goal: Names | None = None,
    customer_table: Data | None = None,
    converted: str | None = None,
    max_segments: int | None = None,
    min_support: int | None = None,
    prune_edges: bool = False,
    id: str | None = None,
    step: str | None = None,
    state: str | None = None,
    action: str | None = None,
    next_state: str | None = None,
    count: str | None = None,
    last_action: Literal["failed", "unknown"] | None = None,
    decimal: Decimal | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> PlanResult:
    """Find the cheapest fixed sequence of actions that converts each segment.

    A log whose actions were not randomised shows association only, not what an action causes.

    Args:
        data: A model as a dict or JSON file, or a log as a table or a frame with a row a step.
        threshold: The success that a plan must reach.
        max_steps: The most actions in a plan. The default is the model's, or 3.
        cost: What every action costs, or a dict by action. Of an uncertain cost the mean counts.
        start: The states to plan for. The default is all below the threshold.
        method: The provably cheapest plan, or the paper's search on a log's raw shares, whose
            queue `trace` shows.
        frontier: Add every plan that is the best for its cost. `plot` draws them to a file.
        confidence: The chance with which a plan from a log must pass.
        paths: List a log's frequent strings.
        goal: The states of a log that count as converted.
        customer_table: In place of `goal`, attributes and a `converted` column, from which a tree
            of up to `max_segments` (16) leaves makes the states.
        min_support: The steps that a state and action need (5), or with `prune_edges` each outcome.
        id, step, state, action, next_state: The log's columns, where their names are not usual.
        count: The column that says how many steps a row stands for, or "" for none.
        last_action: What became of a last action that no row follows. By default the log tells.
    """
    use_mplan = options.choice(method, ["exact", "mplan"], "method") == "mplan"
    if use_mplan:
        refuse_without(option("method", "exact"), confidence=confidence)
    else:
        refuse_without(option("method", "mplan"), trace=trace)
    threshold = options.number(threshold, SHARE, "threshold")
    confidence = options.number(confidence, _CONFIDENCE, "confidence")
    steps = options.whole(max_steps, STEPS, "max_steps", 0)
    given = options.costs(cost, AMOUNT)
    costs = {name: mean for name, (mean, _) in given.items()}
    notes = (
        ["Only the mean of a cost counts in a plan."]
        if any(sd > 0 for _, sd in given.values())
        else []
    )
    sources = options.check_files([data, customer_table], plot=plot)
    layout = {
        "id": id,
        "step": step,
        "state": state,
        "action": action,
        "next_state": next_state,
        "count": count,
    }
    last_action = options.choice(last_action, ["failed", "unknown"], "last_action")
    log = LogOptions(
        paths, goal, customer_table, converted, max_segments, min_support, prune_edges, last_action
    )

    problem: Problem | None
    with open_data(data, options.table_format(decimal, sheet, encoding)) as opened:
        if isinstance(opened, JsonText):
            refuse_without(
                "a log, but this is a model", confidence=confidence, **log._asdict(), **layout
            )
            problem, found_paths = from_model(read_all(opened.stream), costs), None
        else:
            if threshold is None and paths:
                refuse_without(
                    option("threshold"),
                    cost=cost,
                    start=start,
                    method=use_mplan,
                    frontier=frontier,
                    plot=plot,
                    confidence=confidence,
                    goal=goal,
                    prune_edges=prune_edges,
                    last_action=last_action,
                )
            problem, found_paths = from_log(
                opened,
                layout,
                log,
                costs,
                steps or _DEFAULT_STEPS,
                planning=threshold is not None,
                raw_shares=use_mplan,
            )
            notes += opened.all_notes()
    notes += idle_default(costs, problem.actions, "cost") if problem else []
    caller().tell(notes)
    result = PlanResult(plans=FrozenDict(), paths=found_paths, notes=tuple(notes), _sources=sources)
    if problem is None:
        return result

    if problem.is_utility and (threshold is not None or use_mplan):
        raise InputError(
            f"A model with utility takes no {option('threshold')} and no {option('method', 'mplan')}."
        )
    threshold = problem.threshold if threshold is None else threshold
    if threshold is None and not problem.is_utility:
        raise InputError(
            f"threshold is missing. Put it in the model, or pass {option('threshold')}."
        )
    plans = _plans(
        problem,
        options.names(start),
        threshold,
        max_steps=int(steps or problem.max_steps or _DEFAULT_STEPS),
        confidence=confidence,
        use_mplan=use_mplan,
        trace=trace,
        frontier=frontier or plot is not None,
    )
    caller().tell(doubts := [*_overrated(plans), *_unproven(plans)])
    result = replace(
        result,
        plans=FrozenDict(plans),
        notes=(*notes, *doubts),
        _threshold=threshold,
        _has_plans=True,
    )
    if plot is not None:
        result.plot().save(plot)
    if frontier:
        return result
    return replace(
        result, plans=FrozenDict({name: p._replace(frontier=None) for name, p in plans.items()})
    )
