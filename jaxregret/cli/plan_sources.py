"""A planning problem, from a model file or from a marketing log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxregret.cli.runtime import say
from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.plan_model import read_model
from jaxregret.model.names import folded, position
from jaxregret.planning import mining
from jaxregret.planning.graph import PlanModel
from jaxregret.planning.risk import ModelDraws, draw_models
from jaxregret.planning.segments import Attribute, Segments

_MOST_PAIRS = 10_000_000  # States times actions.


class Problem(NamedTuple):
    """A model with its names, and what else its source could tell."""

    model: PlanModel
    states: Sequence[str]
    actions: Sequence[str]
    is_utility: bool = False
    start: Sequence[str] | None = None
    max_steps: float | None = None
    threshold: float | None = None
    draws: ModelDraws | None = None
    sizes: Any = None
    rules: Sequence[str] | None = None


class LogOptions(NamedTuple):
    """The options that go with a log."""

    paths: bool
    goal: Sequence[str]
    customer_table: Path | None
    converted: str | None
    max_segments: int | None
    min_support: int | None
    prune_edges: bool
    id: str | None
    step: str | None
    state: str | None
    action: str | None
    next_state: str | None
    decimal: str | None
    sheet: str | None


class _Outcomes(NamedTuple):
    """Each state's customers, how many of them converted, and the tree that made the states."""

    states: list[str]
    sizes: Any
    converted: Any
    tree: Segments | None = None


def _costs(
    actions: Sequence[str], own: Sequence[float], given: Mapping[str, float], states: int
) -> Any:
    if states * len(actions) > _MOST_PAIRS:
        raise InputError(
            f"There are {states:,} states and {len(actions):,} actions, but their product is "
            f"limited to {_MOST_PAIRS:,}."
        )
    costs = np.array(own, float)
    for name, cost in sorted(given.items()):
        costs[position(name, actions, "--cost") if name else slice(None)] = cost
    if missing := [actions[at] for at in np.flatnonzero(np.isnan(costs)).tolist()]:
        raise InputError(
            f"There is no cost for {listed(missing)}. Give each with --cost ACTION=COST."
        )
    return costs


def from_model(data: bytes, costs: Mapping[str, float]) -> Problem:
    """The problem in a model file. `costs` overrule its own."""
    stored = read_model(data)
    actions = list(stored.costs)
    model = PlanModel(
        *stored.edges,
        stored.values,
        _costs(actions, list(stored.costs.values()), costs, len(stored.states)),
    )
    return Problem(
        model,
        stored.states,
        actions,
        stored.is_utility,
        stored.start,
        stored.max_steps,
        stored.threshold,
    )


def _outcomes(
    path: Path, given: LogOptions, notes: list[str], *, named_states: bool
) -> tuple[_Outcomes, list[Attribute]]:
    from jaxregret.files.marketing_log import read_outcomes
    from jaxregret.files.tables.table import open_table

    with open_table(path) as table:
        columns, converted = read_outcomes(table, given.converted, given.decimal, notes)
    for column in columns if named_states else ():
        if folded(column.name) == folded(given.state or "state"):
            notes.append(
                f"Both files have {quoted(column.name)}, so it is the state and no tree is grown. "
                "If it is an attribute, rename it."
            )
            found, codes = np.unique(column.values, return_inverse=True)
            names = [
                f"{code:g}" if column.levels is None else column.levels[code] for code in found
            ]
            return _Outcomes(names, np.bincount(codes), np.bincount(codes, converted)), []
    attributes = [Attribute(column.name, column.levels) for column in columns]
    tree = Segments(
        attributes, [column.values for column in columns], converted, given.max_segments or 16
    )
    return _Outcomes(
        [f"segment_{at + 1}" for at in range(len(tree.rules))], tree.sizes, tree.converted, tree
    ), attributes


def from_log(
    path: Path, given: LogOptions, costs: Mapping[str, float], max_steps: int, *, planning: bool
) -> tuple[Problem | None, Any]:
    """The problem that a log poses, if there is a threshold to plan for, and its paths if asked."""
    from jaxregret.files.marketing_log import Leaves, LogLayout, read_log
    from jaxregret.files.tables.table import open_table

    if not planning and not given.paths:
        raise InputError("--threshold is missing: the success that a plan must reach.")
    if planning and bool(given.goal) == bool(given.customer_table):
        raise InputError(
            "Say what converting means with one of --goal STATE and --customer-table FILE."
        )
    notes: list[str] = []
    layout = LogLayout(*(getattr(given, name) for name in LogLayout._fields))
    outcomes = None
    leaves = None
    with open_table(path, given.sheet) as table:
        if given.customer_table is not None:
            named = bool(given.state or table.matching(["state"]))
            outcomes, attributes = _outcomes(given.customer_table, given, notes, named_states=named)
            if outcomes.tree is not None:
                leaves = Leaves(outcomes.states, attributes, outcomes.tree.assign)
        log = read_log(table, layout, given.decimal, notes, leaves, ordered=given.paths)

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
        steps = steps._replace(state=codes[steps.state], next=codes[steps.next])
    support, paths = given.min_support or 5, None
    if given.paths:
        paths = [
            {
                "path": [
                    (log.actions if at % 2 else states)[code] for at, code in enumerate(string)
                ],
                "support": count,
            }
            for string, count in mining.frequent_strings(steps, log.continues, support, max_steps)
        ]
    say(notes)
    if not planning:
        return None, paths

    edges = mining.frequent_edges(steps, support, prune_edges=given.prune_edges)
    if len(edges.count) == 0:
        raise InputError(f"Nothing in the log occurs {support} times. Lower --min-support.")
    if outcomes is None:
        values, converted, sizes = np.zeros(len(states)), None, None
        values[[position(name, states, "--goal") for name in given.goal]] = 1
    else:
        values = outcomes.converted / outcomes.sizes
        converted = outcomes.converted
        sizes = outcomes.sizes
    model = mining.model_of(
        edges, values, _costs(log.actions, [np.nan] * len(log.actions), costs, len(states))
    )
    rules = outcomes.tree.rules if outcomes and outcomes.tree else None
    return Problem(
        model,
        states,
        log.actions,
        draws=draw_models(edges, model, converted, sizes),
        sizes=sizes,
        rules=rules,
    ), paths
