"""From a table's features to the columns of a regression. NumPy only."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.model.columns import UNSEEN, Column

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
_FEWEST_PER_PIECE = 12  # Rows on each side of a knot.


class Term(NamedTuple):
    """One column of the regression: a number, its excess over a knot, or a category's level.

    `share` is the level's frequency, which stands in where a row's category is unseen.
    """

    feature: int
    name: str
    knot: float | None = None
    level: int | None = None
    share: float = 0.0


def straight_terms(features: Sequence[Column]) -> list[Term]:
    """A term for each number, and for each level of a category but its most frequent."""
    terms = []
    for at, (name, values, levels) in enumerate(features):
        if levels is None:
            terms.append(Term(at, name))
            continue
        shares = np.bincount(values, minlength=len(levels)) / len(values)
        others = [level for level in range(len(levels)) if level != shares.argmax()]
        terms += [
            Term(at, f"{name}={levels[level]}", level=level, share=shares[level])
            for level in others
        ]
    return terms


def bends(features: Sequence[Column], rows: Any) -> list[Term]:
    """Terms that let each number's slope change at quantiles of these rows."""
    terms = []
    for at, (name, values, levels) in enumerate(features):
        if levels is not None:
            continue
        ordered, used = np.sort(values[rows]), 0
        for knot in np.unique(np.quantile(ordered, _KNOT_QUANTILES, method="lower")):
            below = np.searchsorted(ordered, knot, side="right")
            if knot > ordered[0] and min(below - used, len(ordered) - below) >= _FEWEST_PER_PIECE:
                terms.append(Term(at, f"{name} above {knot:.10g}", knot=float(knot)))
                used = int(below)
    return terms


def matrix(terms: Sequence[Term], columns: Sequence[Any], rows: Any = slice(None)) -> Any:
    """The regression's `[rows, terms]` for these rows of the features' values."""
    picked = [column[rows] for column in columns]
    design = np.empty((len(terms), len(picked[0])))
    for at, term in enumerate(terms):
        values = picked[term.feature]
        if term.level is not None:
            design[at] = np.where(values == UNSEEN, term.share, values == term.level)
        else:
            design[at] = values if term.knot is None else np.maximum(values - term.knot, 0)
    return design.T
