"""Rules applied to a list of customers, a run of rows at a time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxregret.errors import InputError, counted, listed, quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.budget import dearest
from jaxregret.model.columns import Coded
from jaxregret.model.policy import Mailing
from jaxregret.targeting.bins import Bins
from jaxregret.targeting.choosing import Choice
from jaxregret.targeting.tree import Node

_MOST_UNKNOWN, _FEW_ROWS = 0.9, 20
_MOST_BEYOND = 0.25  # The share of a list that may lie outside the test's range of a feature.
_JUMP = 0.5  # In a rule's share of the customers, from the test to the list.

_FOR_DATES = (
    "A rule on a fixed date goes stale. In both files, give the days up to their export instead."
)

Values = Mapping[int, HostArray]  # By the feature's place.


def features_in(tree: Node) -> list[int]:
    """Those that a list needs."""
    return sorted({node.split.feature for node in tree.nodes() if node.split})


def _codes(bins: Sequence[Bins], values: Values) -> list[Any]:
    return [own.codes(values[at]) if at in values else None for at, own in enumerate(bins)]


def sizes_in(
    tree: Node, bins: Sequence[Bins], runs: Iterable[tuple[Values, HostArray]]
) -> dict[Node, float]:
    """The customers who end at each node. A run has its features, and says which of its rows are whole."""
    sizes = dict.fromkeys(tree.nodes(), 0.0)
    for values, is_whole in runs:
        for node, rows in tree.route(_codes(bins, values), np.flatnonzero(is_whole), bins):
            sizes[node] += len(rows)
    return sizes


class Lister:
    """Gives each row its action. Where a budget pays for part of a rule, those are spread evenly over it."""

    def __init__(self, choice: Choice, bins: Sequence[Bins], names: Sequence[str]) -> None:
        self._choice, self._bins, self._names = choice, bins, names
        self._numbers = {leaf: at for at, leaf in enumerate(choice.tree.leaves())}
        self._done, self._odd = Counter[Node](), Counter[str]()
        self._beyond = Counter[int]()
        self._unknown, self._given, self._gain = Counter[int](), np.zeros(len(names), int), 0.0

    def _actions(self, node: Node, count: int) -> HostArray:
        shares, start = self._choice.shares[node], self._done[node]
        self._done[node] += count
        dear, cheap = dearest(shares, node.spend), dearest(shares, -node.spend)
        paid_for = np.floor(np.arange(start, start + count + 1) * shares[dear] + 1e-6)
        return np.where(np.diff(paid_for) > 0, dear, cheap)

    def _statuses(self, codes: Sequence[Any], count: int) -> Coded:
        """The first feature of each row that is missing or new."""
        statuses, texts = np.zeros(count, np.int32), ["ok"]
        for at in features_in(self._choice.tree):
            own = self._bins[at]
            self._unknown[at] += int(np.sum(~own.is_known[codes[at]]))
            for code, what in enumerate(
                ("is missing", "has a label that the test did not"), own.size
            ):
                is_odd = (codes[at] == code) & (statuses == 0)
                statuses[is_odd] = len(texts)
                texts.append(f"{own.feature.name} {what}")
                self._odd[f"{quoted(own.feature.name)} {what}"] += int(is_odd.sum())
        return Coded(statuses, texts)

    def columns(self, values: Values, is_whole: HostArray) -> dict[str, Any]:
        """The next rows' columns. One that is not whole gets no action."""
        codes, count, tree = _codes(self._bins, values), len(is_whole), self._choice.tree
        for at, own in values.items():
            if not self._bins[at].as_labels:
                low, high = self._bins[at].span
                self._beyond[at] += int(np.sum(np.isfinite(own) & ((own < low) | (own > high))))
        action, rule, gain = np.full(count, -1), np.full(count, -1), np.full(count, np.nan)
        for node, rows in tree.route(codes, np.flatnonzero(is_whole), self._bins):
            action[rows], rule[rows] = self._actions(node, len(rows)), self._numbers.get(node, -1)
            gain[rows] = node.gain[action[rows]]
        self._given += np.bincount(action[is_whole], minlength=len(self._names))
        self._gain += float(gain[is_whole].sum())
        return {
            "action": Coded(action, self._names),
            "expected_gain": gain,
            "rule": np.ma.masked_equal(rule + 1, 0),
            "status": self._statuses(codes, count),
        }

    def require_readable(self) -> None:
        """Refuse a list in which hardly any row has a known value of a feature, or many a new one."""
        rows = self._done.total()
        for at, unknown in self._unknown.items():
            if unknown > max(_MOST_UNKNOWN * rows, _FEW_ROWS):
                feature = self._bins[at].feature
                kind = (
                    listed(feature.levels)
                    if feature.levels
                    else "dates"
                    if feature.is_date
                    else "other numbers"
                )
                raise InputError(
                    f"In {unknown:,} of the list's {rows:,} rows, {quoted(feature.name)} is missing "
                    f"or unlike the test's, which had {kind}. Write it as the test did."
                )

        for at, beyond in self._beyond.items():
            if beyond > max(_MOST_BEYOND * rows, _FEW_ROWS):
                feature, (low, high) = self._bins[at].feature, self._bins[at].span
                remedy = _FOR_DATES if feature.is_date else "Write it in the test's unit."
                raise InputError(
                    f"In {beyond:,} of the list's {rows:,} rows, {quoted(feature.name)} lies outside the "
                    f"test's range of {feature.written(low)} to {feature.written(high)}. {remedy}"
                )

    def mailing(self) -> Mailing:
        """The totals of the rows so far."""
        by_action = dict(zip(self._names, self._given.tolist(), strict=True))
        return Mailing(by_action, [self._done[leaf] for leaf in self._numbers], self._gain)

    def notes(self) -> list[str]:
        """On the rows so far."""
        notes = [
            f"In {counted(count, 'row')} of the list, {what}. Their action rests on what else is known."
            for what, count in self._odd.items()
            if count
        ]
        rows, tested = self._done.total(), self._choice.tree.customers
        for leaf, at in self._numbers.items() if rows > _FEW_ROWS else ():
            if (now := self._done[leaf] / rows) > (before := leaf.customers / tested) + _JUMP:
                notes.append(
                    f"Rule {at + 1} covers {now:.0%} of the list, but covered {before:.0%} of the test. "
                    "Check that its features mean the same in both."
                )
        return notes
