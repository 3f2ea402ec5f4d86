"""States as the leaves of an entropy decision tree on customers' attributes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxregret.model.columns import Column

_SMALLEST_LEAF = 30  # Customers. Fewer give no usable conversion rate.

_FOLDS = 5
_ENOUGH_HELD_OUT = 20_000  # Customers. A large table needs fewer folds.

_Test = tuple[int, Any, float, bool]  # The attribute, its level, the bound, and whether above.


def _grow(matrix: Any, converted: Any, leaves: int) -> Any:
    """The best split comes first, and split `k` makes the nodes `2k - 1` and `2k`."""
    from sklearn.tree import DecisionTreeClassifier

    classifier = DecisionTreeClassifier(
        criterion="entropy",
        # scikit-learn wants two leaves or more, so one is had by allowing no smaller leaf.
        max_leaf_nodes=max(leaves, 2),
        min_samples_leaf=_SMALLEST_LEAF if leaves > 1 else len(converted),
        random_state=0,
    )
    return classifier.fit(matrix, converted).tree_


def _held_out_gains(matrix: Any, converted: Any, is_held_out: Any, most: int) -> Any:
    """What each split adds to the held-out log likelihood, and that gain's variance: `[2, most]`."""
    tree = _grow(matrix[~is_held_out], converted[~is_held_out], most)
    outcomes = np.column_stack([1 - converted, converted])
    visits = tree.decision_path(matrix).T
    trained, tested = (visits @ (outcomes * rows[:, None]) for rows in (~is_held_out, is_held_out))
    log_shares = np.log((trained + 0.5) / (trained.sum(axis=1, keepdims=True) + 1))
    parents = np.flatnonzero(tree.children_left >= 0)
    children = np.concatenate([tree.children_left[parents], tree.children_right[parents]])
    gain = log_shares[children] - log_shares[np.tile(parents, 2)]
    return np.array(
        [
            np.bincount((children + 1) // 2, np.sum(tested[children] * moment, axis=1), most)
            for moment in (gain, gain**2)
        ]
    )


def _supported_leaves(matrix: Any, converted: Any, most: int) -> int:
    """The fewest leaves that predict held-out customers within a standard error of the best tree."""
    if len(converted) < 2 * _SMALLEST_LEAF:
        return 1
    fold = np.random.default_rng(0).permutation(len(converted)) % _FOLDS
    folds = min(_FOLDS, math.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(converted)))
    gains = [_held_out_gains(matrix, converted, fold == at, most) for at in range(folds)]
    gain, variance = np.cumsum(np.sum(gains, axis=0), axis=1)
    best = np.argmax(gain)
    return 1 + int(np.argmax(gain[best] - gain <= np.sqrt(np.abs(variance[best] - variance))))


class Segments:
    """A tree, pruned by cross-validation. `rules`, `sizes` and `converted` have an entry for each leaf."""

    def __init__(self, attributes: Sequence[Column], converted: Any, most: int) -> None:
        self._attributes, columns = attributes, [attribute.values for attribute in attributes]
        # Each input of the tree is a number, or whether a category has one level.
        self._inputs = [
            (at, level)
            for at, attribute in enumerate(attributes)
            for level in ([None] if attribute.levels is None else range(len(attribute.levels)))
        ]
        # The tree compares in float32, so it sees ranks, which that holds exactly.
        self._values = [np.unique(column) for column in columns]
        matrix = np.empty((len(converted), len(self._inputs)), np.float32)
        for index, (at, level) in enumerate(self._inputs):
            matrix[:, index] = (
                np.searchsorted(self._values[at], columns[at])
                if level is None
                else columns[at] == level
            )
        self._tree = _grow(matrix, converted, _supported_leaves(matrix, converted, most))
        leaves = list(self._leaves(columns, np.arange(len(converted))))
        self.rules = [self._rule(path) for path, _ in leaves]
        self.sizes = np.array([len(rows) for _, rows in leaves])
        self.converted = np.array([converted[rows].sum() for _, rows in leaves], float)

    def _leaves(
        self, columns: Sequence[Any], rows: Any, node: int = 0, path: Sequence[_Test] = ()
    ) -> Iterator[tuple[Sequence[_Test], Any]]:
        """Each leaf's tests, and the rows that pass them."""
        left, right = self._tree.children_left[node], self._tree.children_right[node]
        if left < 0:
            yield path, rows
            return
        at, level = self._inputs[self._tree.feature[node]]
        bound = self._values[at][int(self._tree.threshold[node])] if level is None else 0.0
        above = columns[at][rows] > bound if level is None else columns[at][rows] == level
        yield from self._leaves(columns, rows[~above], left, [*path, (at, level, bound, False)])
        yield from self._leaves(columns, rows[above], right, [*path, (at, level, bound, True)])

    def _rule(self, path: Sequence[_Test]) -> str:
        parts = []
        for at in dict.fromkeys(test[0] for test in path):
            name, _, levels = self._attributes[at]
            tests = [test[1:] for test in path if test[0] == at]
            if levels is None:
                low = max((bound for _, bound, above in tests if above), default=None)
                high = min((bound for _, bound, above in tests if not above), default=None)
                if high is None:
                    parts.append(f"{name} > {low:.10g}")
                else:
                    lower = "" if low is None else f"{low:.10g} < "
                    parts.append(f"{lower}{name} <= {high:.10g}")
            elif chosen := [levels[level] for level, _, above in tests if above]:
                parts.append(f"{name} is {chosen[0]}")
            else:
                parts.append(f"{name} is not {' or '.join(levels[level] for level, _, _ in tests)}")
        return " and ".join(parts) or "everyone"

    def assign(self, columns: Sequence[Any]) -> Any:
        """Each row's leaf."""
        leaves = np.zeros(len(columns[0]), np.int64)
        for leaf, (_, rows) in enumerate(self._leaves(columns, np.arange(len(leaves)))):
            leaves[rows] = leaf
        return leaves
