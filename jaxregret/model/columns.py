"""The columns of an output table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Columns = Mapping[str, Any]  # Each a NumPy array, an Arrow array, a list or `Coded`.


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
