"""The planning problem that a marketing log poses."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxregret.api.options import Names, names, refuse_without, whole
from jaxregret.api.plan_sources import Problem, action_costs, named_idle
from jaxregret.caller import option
from jaxregret.errors import InputError, listed, quoted, within
from jaxregret.files.opening import Data, open_table
from jaxregret.model.columns import Column
from jaxregret.model.names import folded, position
from jaxregret.model.rules import Rule
from jaxregret.planning import mining
from jaxregret.planning.journeys import Ending, Journeys, Observer, infer_ending
from jaxregret.planning.results import FrequentPath
from jaxregret.planning.segments import Segments

if TYPE_CHECKING:
    from jaxregret.files.tables.table import Table

_SEGMENTS = Rule("a whole number from 2 to 2,000", 2, 2000, whole=True)
_SUPPORT = Rule("a whole number from 1 to 1e15", 1, 1e15, whole=True)
_ENOUGH_CONVERTS = 20


class LogOptions(NamedTuple):
    """The options that go with a log."""

    paths: bool
    goal: Names | None
    customer_table: Data | None
    converted: str | None
    max_segments: int | None
    min_support: int | None
    prune_edges: bool
    last_action: Ending | None


class _Outcomes(NamedTuple):
    """Each state's customers, how many of them converted, and the tree that made the states."""

    states: list[str]
    sizes: Any
    converted: Any
    tree: Segments | None = None


class _Log(NamedTuple):
    """A log's steps with their names, and the customer table's outcomes if there is one."""

    journeys: Journeys
    states: Sequence[str]
    actions: Sequence[str]
    outcomes: _Outcomes | None


def _outcomes(
    log: "Table", data: Data, given: LogOptions, state: str | None
) -> tuple[_Outcomes, list[Column]]:
    """The customer table's states. `state` is the log's column of them, if it has one."""
    from jaxregret.files.marketing_log import read_outcomes

    most = whole(given.max_segments, _SEGMENTS, "max_segments", 16)
    with (
        within(option("customer_table")),
        open_table(data, log.shared_format, beside=log) as table,
    ):
        columns, converted = read_outcomes(table, given.converted)
    log.notes += table.notes
    log.used |= table.used
    log.has_written_numbers |= table.has_written_numbers
    for column in columns:
        if state is not None and folded(column.name) == folded(state):
            log.notes.append(
                f"Both files have {quoted(column.name)}, so it is the state and no tree is grown. "
                "If it is an attribute, rename it."
            )
            found, codes = np.unique(column.values, return_inverse=True)
            labels = [
                f"{code:g}" if column.levels is None else column.levels[code] for code in found
            ]
            return _Outcomes(labels, np.bincount(codes), np.bincount(codes, converted)), []
    tree = Segments(columns, converted, most)
    if len(tree.rules) == 1:
        log.notes.append(
            "No attribute predicts which held-out customers converted, so all are one segment."
        )
    states = [f"segment_{at + 1}" for at in range(len(tree.rules))]
    return _Outcomes(states, tree.sizes, tree.converted, tree), columns


def _read(table: "Table", columns: Mapping[str, Any], given: LogOptions) -> _Log:
    from jaxregret.files.marketing_log import Leaves, LogLayout, read_log

    layout = LogLayout(**{key: str(name) for key, name in columns.items() if name is not None})
    outcomes, leaves = None, None
    if given.customer_table is None:
        refuse_without(
            option("customer_table"), converted=given.converted, max_segments=given.max_segments
        )
    else:
        state = layout.state or ("state" if table.matching(["state"]) else None)
        outcomes, attributes = _outcomes(table, given.customer_table, given, state)
        if outcomes.tree is not None and state is None:
            leaves = Leaves(outcomes.states, attributes, outcomes.tree.assign)
    log = read_log(table, layout, leaves, ordered=given.paths)

    states, steps = log.states, mining.Steps(log.state, log.action, log.next)
    if outcomes is not None and states != outcomes.states:
        places = {folded(name): at for at, name in enumerate(outcomes.states)}
        if unknown := [name for name in states if folded(name) not in places]:
            raise InputError(
                f"The log's states {listed(unknown)} are unknown. The customer table gives "
                f"{listed(outcomes.states)}. Give it a state column, or give the log the "
                "attributes in place of its state column."
            )
        codes, states = np.array([places[folded(name)] for name in states]), outcomes.states
        following = np.where(steps.next < 0, -1, codes[steps.next])
        steps = steps._replace(state=codes[steps.state], next=following)
    return _Log(Journeys(steps, log.customer), states, log.actions, outcomes)


def _paths(log: _Log, support: int, longest: int) -> tuple[FrequentPath, ...]:
    journeys = log.journeys.recorded()
    return tuple(
        FrequentPath(
            tuple((log.actions if at % 2 else log.states)[code] for at, code in enumerate(string)),
            count,
        )
        for string, count in mining.frequent_strings(
            journeys.steps, journeys.continues, support, longest
        )
    )


def _ended(journeys: Journeys, is_goal: Any, given: Ending | None, notes: list[str]) -> Journeys:
    """Every step with an outcome, once it is settled what became of the actions that end a log."""
    if (count := journeys.unanswered(is_goal).sum()) == 0:
        if given is not None:
            notes.append(f"{option('last_action')} has no effect, as every action has an outcome.")
        return journeys.recorded()
    if given is not None:
        return journeys.ended(given, is_goal)
    case = f"The logs of {count:,} customers end with an action that no row follows."
    failed, unknown = option("last_action", "failed"), option("last_action", "unknown")
    ending = infer_ending(journeys, is_goal)
    if ending is None:
        raise InputError(
            f"{case} If a conversion would have got a row, pass {failed}. If the log stopped "
            f"before their outcome was known, pass {unknown}."
        )
    notes.append(
        f"{case} Only those who converted or moved got a closing row, so those actions count as failures. "
        f"To leave them out, pass {unknown}."
        if ending == "failed"
        else f"{case} Those actions are left out. If they failed, pass {failed}."
    )
    return journeys.ended(ending, is_goal)


def _refuse_later_states(journeys: Journeys, is_goal: Any) -> None:
    """A log in which every conversion ends on a row with an action may record the state after it."""
    state, action, following = journeys.steps
    converts = is_goal[state]
    is_open = following[journeys.is_last] < 0
    if (
        is_open.all()
        and converts.sum() >= _ENOUGH_CONVERTS
        and journeys.is_last[converts].all()
        and np.ptp(action[converts])
    ):
        raise InputError(
            "Customers who converted have an action in the row of their goal, and no row after it. So "
            "the state may be the one after the action. If so, add a column with the one before it, "
            f"and name both with {option('state')} and {option('next_state')}. If not, pass "
            f"{option('state', 'state')}."
        )


def _idle(actions: Sequence[str], costs: Any, notes: list[str]) -> int | None:
    """The action that stands for doing nothing: by its name, or else as the only free one."""
    if (named := named_idle(actions)) is not None:
        if costs[named] > 0:
            notes.append(
                f"{quoted(actions[named])} costs {costs[named]:g}. If it is free, say so "
                f"with {option('cost')}."
            )
        return named
    if len(free := np.flatnonzero(costs == 0)) == 1:
        notes.append(f"{quoted(actions[free[0]])} is free, so it stands for doing nothing.")
        return int(free[0])
    notes.append(
        'No action is called "wait" or "none", so the log cannot tell who would have converted '
        "anyway. Doing nothing is taken to move nobody."
    )
    return None


def _problem(
    log: _Log, given: LogOptions, costs: Any, support: int, notes: list[str], *, raw_shares: bool
) -> Problem:
    from jaxregret.planning.posterior import goal_posterior, segment_posterior

    goals = [position(name, log.states, "goal") for name in names(given.goal)]
    is_goal = np.isin(np.arange(len(log.states)), goals)
    journeys = _ended(log.journeys, is_goal, given.last_action, notes)
    idle = _idle(log.actions, costs, notes)
    # A goal, once reached, counts, so no step leads out of it.
    steps = journeys.steps.only(~is_goal[journeys.steps.state])
    if len(steps.state) == 0:
        raise InputError(f"Every step of the log begins in a {option('goal')}.")
    # Waiting needs its support only overall. Where it lacked a step, any paid action would beat it.
    supports = np.full(len(log.actions), support)
    if idle is not None and not raw_shares:
        if (waits := np.sum(steps.action == idle)) >= support:
            supports[idle] = 1
        else:
            notes.append(
                f"{quoted(log.actions[idle])} has too few steps, {waits}, to tell who would have "
                "converted anyway. Doing nothing is taken to move nobody."
            )
    edges = mining.frequent_edges(steps, supports, prune_edges=given.prune_edges)
    if len(edges.count) == 0:
        raise InputError(
            f"Nothing in the log occurs {support} times. Lower {option('min_support')}."
        )
    if (outcomes := log.outcomes) is None:
        value, draws = is_goal.astype(float), goal_posterior(edges, is_goal, costs, idle)
    else:
        value = outcomes.converted / outcomes.sizes
        draws = segment_posterior(edges, outcomes.converted, outcomes.sizes, costs, idle)
    model = mining.model_of(edges, value, costs) if raw_shares else draws.model
    return Problem(
        model,
        log.states,
        log.actions,
        idle=idle,
        draws=draws,
        observe=Observer(journeys, model.value, is_goal),
        goals=goals,
        unconverted=None if outcomes is None else outcomes.sizes - outcomes.converted,
        rules=outcomes.tree.rules if outcomes and outcomes.tree else None,
    )


def from_log(
    table: "Table",
    columns: Mapping[str, Any],
    given: LogOptions,
    costs: Mapping[str, float],
    max_steps: int,
    *,
    planning: bool,
    raw_shares: bool,
) -> tuple[Problem | None, tuple[FrequentPath, ...] | None]:
    """The problem that a log poses, if there is a threshold to plan for, and its paths if asked.

    With `raw_shares` the model is the paper's, whose probabilities are the observed shares.
    """
    goals, support = names(given.goal), whole(given.min_support, _SUPPORT, "min_support", 5)
    if not planning and not given.paths:
        raise InputError(f"{option('threshold')} is missing: the success that a plan must reach.")
    if planning and bool(goals) == (given.customer_table is not None):
        raise InputError(
            f"Say what converting means with one of {option('goal')} and {option('customer_table')}."
        )
    log = _read(table, columns, given)
    if goals and columns.get("state") is None:
        is_goal = np.isin(
            np.arange(len(log.states)), [position(name, log.states, "goal") for name in goals]
        )
        _refuse_later_states(log.journeys, is_goal)
    paths = _paths(log, support, max_steps) if given.paths else None
    if not planning:
        return None, paths
    prices = action_costs(log.actions, [np.nan] * len(log.actions), costs, len(log.states))
    return _problem(log, given, prices, support, table.notes, raw_shares=raw_shares), paths
