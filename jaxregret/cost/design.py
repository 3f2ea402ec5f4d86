"""From a table's features to the columns of a regression. NumPy only."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from jaxregret.model.columns import UNSEEN, Column

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
_FEWEST_PER_PIECE = 12  # Rows on each side of a knot.
_FAR = 4.0  # In sds from 0.


class Term(NamedTuple):
    """One column of the regression: a number, its excess over a knot, or a category's level.

    A number counts from `origin`, and a `step` is 1 beyond its knot. `share` is the level's
    frequency, which stands in where a row's category is unseen. With a `partner` the term is a
    pair: the product of the two.
    """

    feature: int
    name: str
    knot: float | None = None
    level: int | None = None
    share: float = 0.0
    origin: float = 0.0
    step: bool = False
    partner: "Term | None" = None

    def times(self, other: "Term") -> "Term":
        """The pair of two terms."""
        return self._replace(name=f"{self.name} * {other.name}", partner=other)

    @property
    def factors(self) -> tuple["Term", ...]:
        """The one or two terms whose product this is."""
        return (self,) if self.partner is None else (self._replace(partner=None), self.partner)

    @property
    def features(self) -> tuple[int, ...]:
        """The feature of each factor."""
        return tuple(factor.feature for factor in self.factors)

    def values(self, columns: Sequence[Any]) -> Any:
        """The term in each row of the features' values."""
        own = columns[self.feature]
        if self.level is not None:
            own = np.where(own == UNSEEN, self.share, own == self.level)
        elif self.knot is not None:
            own = 1.0 * (own > self.knot) if self.step else np.maximum(own - self.knot, 0)
        elif self.origin:
            own = own - self.origin
        return own if self.partner is None else own * self.partner.values(columns)


def _levels(features: Sequence[Column], at: int) -> list[Term]:
    name, values, levels = features[at]
    shares = np.bincount(values, minlength=len(levels or ())) / len(values)
    return [
        Term(at, f"{name}={text}", level=level, share=shares[level])
        for level, text in enumerate(levels or ())
    ]


def usual_levels(features: Sequence[Column]) -> list[Term]:
    """Each category's most frequent level, against which the others are measured."""
    return [
        max(_levels(features, at), key=lambda term: term.share)
        for at, feature in enumerate(features)
        if feature.levels is not None
    ]


def straight_terms(features: Sequence[Column]) -> list[Term]:
    """A term for each number, and for each level of a category but its most frequent."""
    usual, terms = usual_levels(features), []
    for at, (name, _, levels) in enumerate(features):
        terms += [Term(at, name)] if levels is None else _levels(features, at)
    return [term for term in terms if term not in usual]


def near_zero(features: Sequence[Column], term: Term) -> Term:
    """The term, counted from its median if it is a number that stays far from 0, as a year does.

    Its product with another term would otherwise nearly repeat that, and the prior would shrink both.
    """
    values = features[term.feature].values
    if term.knot is not None or term.level is not None or abs(values.mean()) <= _FAR * values.std():
        return term
    origin = float(np.quantile(values, 0.5, method="lower"))
    return term._replace(
        name=f"({term.name} {'-' if origin > 0 else '+'} {abs(origin):.10g})", origin=origin
    )


def knotted(features: Sequence[Column], at: int, knot: float, *, step: bool = False) -> Term:
    """A number's excess over a knot, or its step there."""
    name = f"{features[at].name} {'>' if step else 'above'} {knot:.10g}"
    return Term(at, name, knot=float(knot), step=step)


def bends(features: Sequence[Column], rows: Any) -> list[Term]:
    """Terms that let each number's slope change at quantiles of these rows."""
    terms = []
    for at, (_, values, levels) in enumerate(features):
        if levels is not None:
            continue
        ordered, used = np.sort(values[rows]), 0
        for knot in np.unique(np.quantile(ordered, _KNOT_QUANTILES, method="lower")):
            below = np.searchsorted(ordered, knot, side="right")
            if knot > ordered[0] and min(below - used, len(ordered) - below) >= _FEWEST_PER_PIECE:
                terms.append(knotted(features, at, knot))
                used = int(below)
    return terms


def matrix(terms: Sequence[Term], columns: Sequence[Any], rows: Any = slice(None)) -> Any:
    """The regression's `[rows, terms]` for these rows of the features' values."""
    picked = [column[rows] for column in columns]
    design = np.empty((len(terms), len(picked[0])))
    for at, term in enumerate(terms):
        design[at] = term.values(picked)
    return design.T


def unseen_variance(terms: Sequence[Term], slopes: Any, columns: Sequence[Any], rows: Any) -> Any:
    """What not knowing a row's category adds: it may be any known one, by their frequencies."""
    picked, variance = [column[rows] for column in columns], np.zeros(len(rows))
    for feature, values in enumerate(picked):
        if not (unseen := values == UNSEEN).any():
            continue
        effects: dict[tuple[float, int], Any] = defaultdict(float)  # By share and level.
        for term, slope in zip(terms, slopes, strict=True):
            for own, *others in permutations(term.factors):
                if own.feature == feature and own.level is not None:
                    effect = slope * math.prod(other.values(picked) for other in others)
                    effects[own.share, own.level] += effect
        mean, squares = (
            sum(share * effect**power for (share, _), effect in effects.items()) for power in (1, 2)
        )
        variance += unseen * np.maximum(squares - mean**2, 0)
    return variance
