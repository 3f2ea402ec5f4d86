"""The planning model, and following a plan through it one start at a time. NumPy only."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple

import numpy as np

from jaxregret.errors import InputError
from jaxregret.model.arrays import Leaf

ROUNDING = 1e-9  # A plan this far below the threshold still passes.


class PlanModel(NamedTuple, Generic[Leaf]):
    """An AND-OR graph. The first four fields are `[edges]`; states and actions are indices.

    Where an action has no edge from a state, the customers there stay put.

    Attributes:
        value: Each state's chance of converting, or its utility, `[states]`.
        cost: Each action's cost, not negative, `[actions]`.
    """

    state: Leaf
    action: Leaf
    next: Leaf
    probability: Leaf
    value: Leaf
    cost: Leaf


class Crowd(NamedTuple):
    """The states that a segment has reached, and `[states, columns]` shares of it in each."""

    states: Any
    shares: Any


class Walker:
    """Moves crowds through a model, at a cost that follows the states reached, not the model's size.

    `probabilities` is `[edges, columns]`, for several versions of the model at once.
    """

    def __init__(self, model: PlanModel, probabilities: Any = None) -> None:
        self.model = model
        self._probabilities = model.probability[:, None] if probabilities is None else probabilities
        pair = model.action * len(model.value) + model.state
        self._order = np.argsort(pair, kind="stable")
        self.degree = np.bincount(pair, minlength=len(model.cost) * len(model.value))
        self._first = (np.cumsum(self.degree) - self.degree).reshape(len(model.cost), -1)
        self.degree = self.degree.reshape(self._first.shape)

    def start(self, state: int) -> Crowd:
        """Everyone in one state."""
        return Crowd(np.array([state]), np.ones((1, self._probabilities.shape[1])))

    def step(self, crowd: Crowd, action: int) -> Crowd:
        """Where the crowd is after one action."""
        degree = self.degree[action, crowd.states]
        source = np.repeat(np.arange(len(degree)), degree)
        first = self._first[action, crowd.states] - (np.cumsum(degree) - degree)
        edges = self._order[first[source] + np.arange(len(source))]
        states = np.concatenate([self.model.next[edges], crowd.states[degree == 0]])
        shares = np.concatenate(
            [crowd.shares[source] * self._probabilities[edges], crowd.shares[degree == 0]]
        )
        order = np.argsort(states, kind="stable")
        reached, firsts = np.unique(states[order], return_index=True)
        return Crowd(reached, np.add.reduceat(shares[order], firsts) if len(order) else shares)

    def follow(self, state: int, plan: Sequence[int]) -> Crowd:
        """Where a segment ends."""
        crowd = self.start(state)
        for action in plan:
            crowd = self.step(crowd, action)
        return crowd

    def value(self, state: int, plan: Sequence[int]) -> float:
        """The expected value where a segment ends."""
        crowd = self.follow(state, plan)
        return float(crowd.shares[:, 0] @ self.model.value[crowd.states])

    def tried(self, state: int, plan: Sequence[int]) -> list[int]:
        """The plan without the actions that were seen in none of the states reached by then."""
        crowd, kept = self.start(state), []
        for action in plan:
            if self.degree[action, crowd.states].any():
                crowd = self.step(crowd, action)
                kept.append(action)
        return kept

    def unseen_share(self, state: int, plan: Sequence[int], goals: Sequence[int] = ()) -> float:
        """The share of the segment that, short of a goal, gets an action never seen in its state."""
        crowd, lost = self.start(state), 0.0
        for action in plan:
            seen = self.degree[action, crowd.states] > 0
            lost += crowd.shares[~seen & ~np.isin(crowd.states, goals), 0].sum()
            crowd = self.step(Crowd(crowd.states[seen], crowd.shares[seen]), action)
        return float(lost)


def checked(model: PlanModel) -> PlanModel:
    """The model as NumPy arrays, once it is known to make sense."""
    model = PlanModel(
        *(np.asarray(field, int) for field in model[:3]),
        *(np.asarray(field, float) for field in model[3:]),
    )
    if len({field.shape for field in model[:4]}) != 1 or any(field.ndim != 1 for field in model):
        raise InputError(
            "state, action, next and probability must be [edges], value [states] and cost "
            "[actions]."
        )
    states, actions = len(model.value), len(model.cost)
    for name, count in {"state": states, "next": states, "action": actions}.items():
        if count == 0 or not np.all((getattr(model, name) >= 0) & (getattr(model, name) < count)):
            raise InputError(f"Every {name} must be an index from 0 to {count - 1}.")
    if not (np.all(model.cost >= 0) and np.isfinite([*model.cost, *model.value]).all()):
        raise InputError("Every value and cost must be finite, and no cost negative.")
    pair = model.action * states + model.state
    if not (
        np.all(model.probability >= 0)
        and np.allclose(np.bincount(pair, model.probability)[pair], 1, 0, 1e-6)
    ):
        raise InputError("The probabilities of each state and action must add up to 1.")
    return model


def rounded_up(count: int) -> int:
    """One of four sizes an octave, so that a log with a few more edges seldom needs a new shape."""
    step = 2 ** max(count.bit_length() - 3, 3)
    return -(-count // step) * step
