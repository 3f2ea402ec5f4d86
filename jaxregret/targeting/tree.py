"""A tree that parts customers by what each action gains, and how customers find their place in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.targeting.bins import Bins


class Split(NamedTuple):
    """For each code of one feature, whether it leads to the second of the `children`."""

    feature: int
    is_second: HostArray
    children: tuple["Node", "Node"]


@dataclass(frozen=True, eq=False)
class Node:
    """Some customers. `gain` and `spend` are over the control's, and `variance` that of each arm's profit."""

    customers: int
    gain: HostArray
    variance: HostArray
    spend: HostArray
    split: Split | None = None

    def nodes(self) -> Iterator["Node"]:
        """It, and all below it."""
        yield self
        for child in self.split.children if self.split else ():
            yield from child.nodes()

    def leaves(self) -> list["Node"]:
        """Those that are not split."""
        return [node for node in self.nodes() if node.split is None]

    def route(
        self, codes: Sequence[HostArray], rows: HostArray, bins: Sequence[Bins] = ()
    ) -> Iterator[tuple["Node", HostArray]]:
        """The rows that end at each node. With `bins`, one stops where its value is new to the test."""
        if self.split is None:
            yield self, rows
            return
        feature, is_second, (first, second) = self.split
        if bins:
            is_known = bins[feature].is_known[codes[feature][rows]]
            yield self, rows[~is_known]
            rows = rows[is_known]
        goes_second = is_second[codes[feature][rows]]
        yield from first.route(codes, rows[~goes_second], bins)
        yield from second.route(codes, rows[goes_second], bins)

    def with_labels(self, bins: Sequence[Bins]) -> list[Bins]:
        """The bins, with each number that it does not part by size taken as a label."""
        found = list(bins)
        for feature, is_second, _ in filter(None, (node.split for node in self.nodes())):
            if not bins[feature].as_labels and np.diff(is_second[: bins[feature].size]).sum() > 1:
                found[feature] = bins[feature]._replace(as_labels=True)
        return found

    def rules(
        self, bins: Sequence[Bins], allowed: dict[int, HostArray] | None = None
    ) -> Iterator[str]:
        """Each leaf in words."""
        allowed = allowed or {}
        if self.split is None:
            conditions = (bins[feature].condition(codes) for feature, codes in allowed.items())
            yield " and ".join(filter(None, conditions)) or "everyone"
            return
        feature, is_second, children = self.split
        for child, codes in zip(children, (~is_second, is_second), strict=True):
            yield from child.rules(bins, allowed | {feature: codes & allowed.get(feature, True)})
