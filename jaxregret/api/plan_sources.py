"""A planning problem: a model with its names and costs, and how a model file gives one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, listed
from jaxregret.files.plan_model import read_model
from jaxregret.model.arm_labels import is_control
from jaxregret.model.names import at_positions, plain
from jaxregret.planning.graph import PlanModel
from jaxregret.planning.journeys import Observer
from jaxregret.planning.risk import ModelDraws

_MOST_PAIRS = 10_000_000  # States times actions.
_WAITING = "wait waiting nothing donothing noaction nocontact".split()


class Problem(NamedTuple):
    """A model with its names, and what else its source could tell."""

    model: PlanModel
    states: Sequence[str]
    actions: Sequence[str]
    is_utility: bool = False
    start: Sequence[str] | None = None
    max_steps: float | None = None
    threshold: float | None = None
    idle: int | None = None
    draws: ModelDraws | None = None
    observe: Observer | None = None
    goals: Sequence[int] = ()
    unconverted: Any = None
    rules: Sequence[str] | None = None


def named_idle(actions: Sequence[str]) -> int | None:
    """The action whose name says that it is to do nothing."""
    idle = (
        at for at, name in enumerate(actions) if plain(name) in _WAITING or is_control(name, None)
    )
    return next(idle, None)


def action_costs(
    actions: Sequence[str], own: Sequence[float], given: Mapping[str, float], states: int
) -> Any:
    """Each action's cost: the given one, or else its `own`, which may be NaN."""
    if states * len(actions) > _MOST_PAIRS:
        raise InputError(
            f"There are {states:,} states and {len(actions):,} actions, but their product is "
            f"limited to {_MOST_PAIRS:,}."
        )
    costs = np.full(len(actions), given.get("", own), float)
    for action, cost in at_positions(given, actions, "cost").items():
        costs[action] = cost
    if missing := [actions[at] for at in np.flatnonzero(np.isnan(costs)).tolist()]:
        raise InputError(
            f"There is no cost for {listed(missing)}. Give each with {option('cost')}."
        )
    return costs


def from_model(data: bytes, costs: Mapping[str, float]) -> Problem:
    """The problem in a model file. `costs` overrule its own."""
    stored = read_model(data)
    actions = list(stored.costs)
    model = PlanModel(
        *stored.edges,
        stored.values,
        action_costs(actions, list(stored.costs.values()), costs, len(stored.states)),
    )
    return Problem(
        model,
        stored.states,
        actions,
        stored.is_utility,
        stored.start,
        stored.max_steps,
        stored.threshold,
        named_idle(actions),
    )
