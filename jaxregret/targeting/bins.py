"""Features as a few codes each, cut at round numbers. Every test in a rule is a set of codes."""

import math
from itertools import starmap
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.columns import UNSEEN
from jaxregret.model.customers import Feature

_MOST_BINS = 64
_FEWEST_MISSING = 30  # Customers. With fewer, a test says nothing of those who lack a value.


class Bins(NamedTuple):
    """A number's code is how many `edges` lie below it, and a label's its level.

    The two codes after those are for a missing value, and for a label that the test did not have.
    """

    feature: Feature
    edges: HostArray
    missing: int  # The test's customers without a value.
    whole_numbers: HostArray  # All its values, if they are a few such, which may stand for labels.
    as_labels: bool
    span: tuple[float, float]  # Its lowest and highest value.

    @property
    def size(self) -> int:
        """The codes for values, which is also the code for none."""
        return len(self.edges) + 1 if self.feature.levels is None else len(self.feature.levels)

    @property
    def is_known(self) -> HostArray:
        """For each code, whether the test had customers to speak for it."""
        return np.r_[np.ones(self.size, bool), self.missing >= _FEWEST_MISSING, False]

    def codes(self, values: HostArray) -> HostArray:
        """What is not finite is missing."""
        if self.feature.levels is None:
            found = np.searchsorted(self.edges, values)
            if self.as_labels:
                found = np.where(self.whole_numbers[found] == values, found, self.size + 1)
        else:
            found = np.where(
                values == UNSEEN, self.size + 1, np.where(values < 0, self.size, values)
            )
        return np.where(np.isfinite(values), found, self.size).astype(np.int16)

    def condition(self, allowed: HostArray) -> str:
        """A set of codes in words."""
        name, places = self.feature.name, np.flatnonzero(allowed[: self.size])
        if len(places) == 0:
            return f"{name} is missing"
        has_missing = self.missing and allowed[self.size]
        if len(places) == self.size:
            return "" if has_missing or not self.missing else f"{name} is not missing"
        text = self._labels(places) if self.as_labels else self._range(places[0], places[-1])
        return f"({text} or missing)" if has_missing else text

    def _range(self, first: int, last: int) -> str:
        name, written = self.feature.name, self.feature.written
        if last == len(self.edges):
            return f"{name} > {written(self.edges[first - 1])}"
        lower = f"{written(self.edges[first - 1])} < " if first else ""
        return f"{lower}{name} <= {written(self.edges[last])}"

    def _labels(self, places: HostArray) -> str:
        others = np.setdiff1d(np.arange(self.size), places)
        is_negated = len(places) > max(len(others), 3)
        values = self.whole_numbers if self.feature.levels is None else range(self.size)
        labels = (self.feature.written(values[at]) for at in (others if is_negated else places))
        return f"{self.feature.name} is {'not ' * is_negated}{' or '.join(labels)}"


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`."""
    if low <= 0 <= high or low == high:
        return 0.0 if low <= 0 <= high else low
    coarsest = -math.floor(math.log10(max(abs(low), abs(high))))
    rounded = (round((low + high) / 2, digits) for digits in range(coarsest, coarsest + 12))
    return next((number for number in rounded if low <= number <= high), low)


def bins_of(feature: Feature, values: HostArray) -> Bins:
    """Each bin has about as many of these customers as any other."""
    known = np.sort(values[np.isfinite(values)])
    edges = np.unique(known)
    is_whole = feature.is_date or np.array_equal(edges, edges.round())
    may_be_labels = is_whole and not feature.is_date and len(edges) <= _MOST_BINS
    whole_numbers = edges if may_be_labels and feature.levels is None else edges[:0]
    if feature.levels is None and len(edges) > _MOST_BINS:
        places = (np.arange(1, _MOST_BINS)[:, None] + [-0.45, 0.45]) * len(known) / _MOST_BINS
        ranges = known[places.astype(int)].tolist()
        found = [low if feature.is_date else _roundest(low, high) for low, high in ranges]
        # Many often share the lowest value, such as 0, which so gets a bin of its own.
        edges = np.unique(
            [*found, known[-1], *known[:1][known[:1] == known[len(known) // _MOST_BINS]]]
        )
    elif not is_whole:
        gaps = zip(edges[:-1].tolist(), np.nextafter(edges[1:], -np.inf).tolist(), strict=True)
        edges = np.array([*starmap(_roundest, gaps), known[-1]])
    span = (float(known[0]), float(known[-1])) if len(known) else (-math.inf, math.inf)
    return Bins(
        feature,
        edges[:-1],
        len(values) - len(known),
        whole_numbers,
        feature.levels is not None,
        span,
    )
