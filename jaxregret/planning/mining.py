"""From the steps of a marketing log to frequent strings, and the graph that joins them."""

from typing import Any, NamedTuple

import numpy as np

from jaxregret.planning.graph import PlanModel

_DENSE_KEYS = 2**25  # Up to here keys are counted in a table, in linear time.


class Steps(NamedTuple):
    """Each step's state, action and next state, as indices."""

    state: Any
    action: Any
    next: Any

    def only(self, kept: Any) -> "Steps":
        """Some of the steps."""
        return Steps(*(field[kept] for field in self))


class Edges(NamedTuple):
    """Different steps, and how often each occurs."""

    steps: Steps
    count: Any


def _tally(keys: Any) -> tuple[Any, Any, Any]:
    """The different keys, each key's place among them, and their counts."""
    if len(keys) and keys.max() >= _DENSE_KEYS:
        return np.unique(keys, return_inverse=True, return_counts=True)
    counts = np.bincount(keys)
    return np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[keys], counts[counts > 0]


def count_steps(steps: Steps) -> tuple[Edges, Any]:
    """The different steps in their order, and each step's place among them."""
    shape = tuple(int(field.max()) + 1 for field in steps)
    keys, place, counts = _tally(np.ravel_multi_index(steps, shape))
    return Edges(Steps(*np.unravel_index(keys, shape)), counts), place


def frequent_strings(
    steps: Steps, continues: Any, min_support: int, longest: int
) -> list[tuple[list[int], int]]:
    """Contiguous strings state, action, state, ... that occur often enough, with their support.

    `continues[i]` says that step `i + 1` is the same customer's next. A string can be frequent
    only if its beginning is, so each level extends just the last level's survivors.
    """
    (edges, _), edge_at = count_steps(steps)
    joined = np.append(continues & (steps.next[:-1] == steps.state[1:]), False)
    found: list[tuple[list[int], int]] = []
    ends, string_at = np.arange(len(edge_at)), np.zeros(len(edge_at), np.int64)
    strings: list[list[int]] = [[]]
    for _ in range(longest):
        keys, place, counts = _tally(string_at * len(edges.state) + edge_at[ends])
        frequent = counts >= min_support
        beginnings, last = np.divmod(keys[frequent], len(edges.state))
        strings = [
            [
                *(strings[beginning] or [int(edges.state[edge])]),
                int(edges.action[edge]),
                int(edges.next[edge]),
            ]
            for beginning, edge in zip(beginnings, last, strict=True)
        ]
        found += zip(strings, counts[frequent].tolist(), strict=True)
        alive = frequent[place] & joined[ends]
        ends, string_at = ends[alive] + 1, (np.cumsum(frequent) - 1)[place[alive]]
    return sorted(found, key=lambda item: (-item[1], item[0]))


def pair_index(steps: Steps) -> Any:
    """Each edge's index among the different pairs of a state and an action."""
    return _tally(steps.state * (steps.action.max(initial=0) + 1) + steps.action)[1]


def frequent_edges(steps: Steps, min_support: Any, *, prune_edges: bool) -> Edges:
    """The graph that joins the frequent strings. Longer strings add no edge to those of one step.

    By default a state and action need the support together, and keep all their outcomes. Pruning
    single edges, as the paper does, drops the rare outcomes, which are often the conversions.
    `min_support` is one number, or one for each action.
    """
    edges, _ = count_steps(steps)
    pair = pair_index(edges.steps)
    support = edges.count if prune_edges else np.bincount(pair, edges.count)[pair]
    kept = support >= (min_support[edges.steps.action] if np.ndim(min_support) else min_support)
    return Edges(edges.steps.only(kept), edges.count[kept])


def model_of(edges: Edges, value: Any, cost: Any) -> PlanModel:
    """The model whose probabilities are the observed shares."""
    pair = pair_index(edges.steps)
    return PlanModel(*edges.steps, edges.count / np.bincount(pair, edges.count)[pair], value, cost)
