"""The columns of a table, as they are read and as they are written."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.model.names import folded

UNSEEN = -2  # The code of a label that is not among the known ones.
Columns = Mapping[str, Any]  # Each a NumPy array, an Arrow array, a list or `Coded`.


class Column(NamedTuple):
    """Floats with NaN where missing or, with `levels`, indices into them with -1 where missing."""

    name: str
    values: Any
    levels: list[str] | None = None

    @property
    def missing(self) -> Any:
        """Which rows have no value."""
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def coded_as(self, levels: Sequence[str]) -> Any:
        """The labels as indices into other levels: -1 where missing, and `UNSEEN` where not among them."""
        places = {folded(level): at for at, level in enumerate(levels)}
        return np.array([*(places.get(folded(level), UNSEEN) for level in self.levels or ()), -1])[
            self.values
        ]


class Coded(NamedTuple):
    """A text column with few different values. A negative code is an empty cell."""

    codes: Any
    texts: Sequence[str]


def beside(passed: Columns, own: Columns) -> dict[str, Any]:
    """The input's columns, renamed where the output has one of the same name."""
    kept: dict[str, Any] = {}
    for name, column in passed.items():
        free = name
        while free in own or free in kept or (free != name and free in passed):
            free = f"input_{free}"
        kept[free] = column
    return kept
