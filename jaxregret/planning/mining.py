"""From the steps of a marketing log to frequent strings, a graph, and that graph's uncertainty."""

from typing import Any, NamedTuple

import numpy as np

from jaxregret.planning.graph import PlanModel

_DENSE_KEYS = 2**25  # Up to here keys are counted in a table, in linear time.
_PRIOR_WEIGHT = 1.0  # The Dirichlet prior is worth one step.


class Steps(NamedTuple):
    """Each step's state, action and next state, as indices."""

    state: Any
    action: Any
    next: Any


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


def _edges(steps: Steps) -> tuple[Edges, Any]:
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
    (edges, _), edge_at = _edges(steps)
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


def _pairs(steps: Steps) -> Any:
    """Each edge's index among the different pairs of a state and an action."""
    return _tally(steps.state * (steps.action.max(initial=0) + 1) + steps.action)[1]


def frequent_edges(steps: Steps, min_support: int, *, prune_edges: bool) -> Edges:
    """The graph that joins the frequent strings. Longer strings add no edge to those of one step.

    By default a state and action need the support together, and keep all their outcomes. Pruning
    single edges, as the paper does, drops the rare outcomes, which are often the conversions.
    """
    edges, _ = _edges(steps)
    pair = _pairs(edges.steps)
    kept = (edges.count if prune_edges else np.bincount(pair, edges.count)[pair]) >= min_support
    return Edges(Steps(*(field[kept] for field in edges.steps)), edges.count[kept])


def model_of(edges: Edges, value: Any, cost: Any) -> PlanModel:
    """The model whose probabilities are the observed shares."""
    pair = _pairs(edges.steps)
    return PlanModel(*edges.steps, edges.count / np.bincount(pair, edges.count)[pair], value, cost)


def with_prior(edges: Edges) -> Edges:
    """Dirichlet posteriors. Half of the prior stays put, and half is the state's outcomes of any action.

    So an outcome that one action's few steps happened to miss stays possible, and so does failure.
    """
    state, action, following = edges.steps
    twice = np.tile(state, 2)
    (outcomes, _), outcome_of = _edges(
        Steps(twice, np.zeros_like(twice), np.concatenate([following, state]))
    )
    shares = np.bincount(outcome_of, np.tile(edges.count, 2)) / (
        2 * np.bincount(state, edges.count)[outcomes.state]
    )
    (pairs, _), _ = _edges(Steps(state, action, np.zeros_like(following)))
    first = np.searchsorted(outcomes.state, pairs.state)
    sizes = np.searchsorted(outcomes.state, pairs.state, side="right") - first
    pair = np.repeat(np.arange(len(sizes)), sizes)
    outcome = (first - np.cumsum(sizes) + sizes)[pair] + np.arange(len(pair))
    possible = Steps(pairs.state[pair], pairs.action[pair], outcomes.next[outcome])
    (steps, _), place = _edges(Steps(*map(np.concatenate, zip(edges.steps, possible, strict=True))))
    return Edges(
        steps, np.bincount(place, np.concatenate([edges.count, _PRIOR_WEIGHT * shares[outcome]]))
    )


def draw_probabilities(rng: np.random.Generator, posterior: Edges, draws: int) -> Any:
    """`[edges, draws]` probabilities from the Dirichlet posteriors."""
    pair = _pairs(posterior.steps)
    gammas = rng.gamma(posterior.count[:, None], size=(len(pair), draws))
    gammas /= np.add.reduceat(gammas, np.flatnonzero(np.diff(pair, prepend=-1)))[pair]
    return gammas
