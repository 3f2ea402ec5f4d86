"""States as the leaves of an entropy decision tree on customers' attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxregret.model.columns import Column

_SMALLEST_LEAF = 30  # Customers. Fewer give no usable conversion rate.


class Segments:
    """A fitted tree. `rules`, `sizes` and `converted` have an entry for each leaf."""

    def __init__(self, attributes: Sequence[Column], converted: Any, most: int) -> None:
        from sklearn.tree import DecisionTreeClassifier

        self._attributes, columns = attributes, [attribute.values for attribute in attributes]
        # Each input of the tree is a number, or whether a category has one level.
        self._inputs = [
            (at, level)
            for at, attribute in enumerate(attributes)
            for level in ([None] if attribute.levels is None else range(len(attribute.levels)))
        ]
        # The tree compares in float32, so it sees ranks, which that holds exactly.
        self._values = [np.unique(column) for column in columns]
        classifier = DecisionTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=most,
            min_samples_leaf=_SMALLEST_LEAF,
            random_state=0,
        )
        matrix = np.empty((len(converted), len(self._inputs)), np.float32)
        for index, (at, level) in enumerate(self._inputs):
            matrix[:, index] = (
                np.searchsorted(self._values[at], columns[at])
                if level is None
                else columns[at] == level
            )
        self._tree = classifier.fit(matrix, converted).tree_
        self._paths = self._leaf_paths(0, [])
        self.rules = [self._rule(path) for path in self._paths]
        leaves = self.assign(columns)
        self.sizes, self.converted = (
            np.bincount(leaves, weights, len(self.rules)) for weights in (None, converted)
        )

    def _leaf_paths(self, node: int, path: list[tuple[int, Any, float, bool]]) -> list[Any]:
        """Each leaf's tests, as (attribute, level, bound, whether above)."""
        if self._tree.children_left[node] < 0:
            return [path]
        at, level = self._inputs[self._tree.feature[node]]
        bound = self._values[at][int(self._tree.threshold[node])] if level is None else 0.0
        children = self._tree.children_left[node], self._tree.children_right[node]
        return [
            leaf
            for above, child in enumerate(children)
            for leaf in self._leaf_paths(child, [*path, (at, level, bound, bool(above))])
        ]

    def _rule(self, path: list[tuple[int, Any, float, bool]]) -> str:
        parts = []
        for at in dict.fromkeys(test[0] for test in path):
            name, _, levels = self._attributes[at]
            tests = [test[1:] for test in path if test[0] == at]
            if levels is None:
                low = max((bound for _, bound, above in tests if above), default=None)
                high = min((bound for _, bound, above in tests if not above), default=None)
                upper = "" if high is None else f" <= {high:.10g}"
                parts.append(
                    f"{name} > {low:.10g}"
                    if high is None
                    else f"{name}{upper}"
                    if low is None
                    else f"{low:.10g} < {name}{upper}"
                )
            elif chosen := [levels[level] for level, _, above in tests if above]:
                parts.append(f"{name} is {chosen[0]}")
            else:
                parts.append(f"{name} is not {' or '.join(levels[level] for level, _, _ in tests)}")
        return " and ".join(parts) or "everyone"

    def assign(self, columns: Sequence[Any]) -> Any:
        """Each row's leaf."""
        leaves = np.zeros(len(columns[0]), np.int64)

        def descend(paths: list[tuple[int, Any]], depth: int, rows: Any) -> None:
            if len(paths) == 1:
                leaves[rows] = paths[0][0]
                return
            at, level, bound, _ = paths[0][1][depth]
            above = columns[at][rows] > bound if level is None else columns[at][rows] == level
            for side in (False, True):
                descend(
                    [path for path in paths if path[1][depth][3] == side],
                    depth + 1,
                    rows[above == side],
                )

        descend(list(enumerate(self._paths)), 0, np.arange(len(leaves)))
        return leaves
