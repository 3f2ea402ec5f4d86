"""Finding costs that come only where two features meet. NumPy only."""

from collections.abc import Sequence
from itertools import product
from statistics import NormalDist

import numpy as np

from jaxregret.cost import design
from jaxregret.cost.design import Term
from jaxregret.cost.groups import FEWEST_IN_GROUP
from jaxregret.cost.least_squares import LeastSquares
from jaxregret.model.arrays import HostArray
from jaxregret.model.columns import Column

_FALSE_PAIR = 0.02  # The chance of taking a pair where there is none, at most.
_FALSE_DETAIL = 0.1  # The same for one more term of two features that are known to meet.
_LEAST_EVIDENCE = 4.0  # A chi-squared. Below it, later terms have made this one needless.
_MOST_TERMS = 40
_MOST_IN_BLOCK, _FEWEST_IN_CELL = 12, 8  # Terms of a small category, and rows behind each.
_SHORTLIST = 24
_KNOTS_TRIED, _ZOOMS = 24, 3


def _chance_score(risk: float, candidates: int) -> float:
    """The standard score that the best of so many candidates exceeds with at most this risk."""
    return -NormalDist().inv_cdf(risk / 2 / max(candidates, 1))


class PairSearch:
    """Forward selection among the products of two numbers, bends, steps or levels.

    A product must explain what no sum of the `additive` terms can. `noise` is the rows' variances,
    up to a common factor.
    """

    def __init__(
        self,
        features: Sequence[Column],
        additive: Sequence[Term],
        cost: HostArray,
        noise: HostArray,
    ) -> None:
        self._features, self._additive, self._cost, self._noise = features, additive, cost, noise
        self._columns = [feature.values for feature in features]
        steps = [
            design.knotted(features, term.feature, term.knot, step=True)
            for term in additive
            if term.knot is not None
        ]
        # Of two levels, the usual one would only repeat the other.
        usual = [
            t for t in design.usual_levels(features) if len(features[t.feature].levels or ()) > 2
        ]
        self._factors = [*(design.near_zero(features, t) for t in additive), *steps, *usual]
        self._values = self._standardised(self._factors)

    def terms(self) -> list[Term]:
        """The pairs, and the bends and steps that they need beside them."""
        taken: list[Term] = []
        room = min(_MOST_TERMS, (len(self._cost) - len(self._additive)) // 4)
        while len(taken) < room and (more := self._next(taken)):
            taken += more
        return self._completed(self._pruned(taken))

    def _pruned(self, taken: list[Term]) -> list[Term]:
        while taken:
            fit, first = self._fit(taken), len(self._additive)
            evidence = [fit.evidence(np.array([first + at])) for at in range(len(taken))]
            if min(evidence) > _LEAST_EVIDENCE:
                break
            del taken[np.argmin(evidence)]
        return taken

    def _completed(self, taken: list[Term]) -> list[Term]:
        """Where one level of a small category differs, so may the others, and each gets its term."""
        numbers_and_levels = [t for t in self._factors[: len(self._additive)] if t.knot is None]
        plain = [t for t in taken if t.partner and all(part.knot is None for part in t.factors)]
        for pair in dict.fromkeys(term.features for term in plain):
            sides = ([t for t in numbers_and_levels if t.feature == at] for at in pair)
            block = [first.times(second) for first, second in product(*sides)]
            if len(block) <= _MOST_IN_BLOCK and all(
                np.count_nonzero(term.values(self._columns)) >= _FEWEST_IN_CELL for term in block
            ):
                taken = [t for t in taken if t not in plain or t.features != pair] + block
        return taken

    def _fit(self, taken: Sequence[Term]) -> LeastSquares:
        values = design.matrix([*self._additive, *taken], self._columns)
        return LeastSquares(values, self._cost, self._noise)

    def _standardised(self, factors: Sequence[Term]) -> HostArray:
        values = design.matrix(factors, self._columns)
        values -= np.average(values, axis=0, weights=1 / self._noise)
        values /= np.abs(values).max(axis=0) + 1e-300
        return values

    def _bars(self, taken: Sequence[Term]) -> HostArray:
        """The score that each product must reach, `[factors, factors]`."""
        feature = np.array([factor.feature for factor in self._factors])
        knotted = np.array([factor.knot is not None for factor in self._factors])
        allowed, with_knot = feature[:, None] < feature, knotted[:, None] | knotted
        bars = np.full(allowed.shape, np.inf)
        # The many knots must not raise the bar for the few plain products.
        for kind in (allowed & with_knot, allowed & ~with_knot):
            bars[kind] = _chance_score(_FALSE_PAIR / 2, kind.sum())
            for first, second in {t.features for t in taken if t.partner}:
                known = kind & np.outer(feature == first, feature == second)
                bars[known] = _chance_score(_FALSE_DETAIL / 2, known.sum())
        return bars

    def _rough_scores(self, fit: LeastSquares) -> HostArray:
        """Every product's score, as if it owed nothing to the terms in the fit. That is quick."""
        values, pull = self._values, fit.residual / self._noise
        squares = values**2 * np.sqrt(pull**2 + fit.sigma_squared / self._noise)[:, None]
        return np.abs(values.T * pull @ values) / np.sqrt(squares.T @ squares + 1e-300)

    def _next(self, taken: Sequence[Term]) -> list[Term]:
        """The terms of the clearest product that is left, or none if it may be chance."""
        fit, bars, values = self._fit(taken), self._bars(taken), self._values
        if fit.is_exact:
            return []
        rough = self._rough_scores(fit) / bars
        shortlist = np.argsort(-rough, axis=None, kind="stable")[:_SHORTLIST]
        firsts, seconds = np.unravel_index(shortlist, bars.shape)
        margins = fit.scores(values[:, firsts] * values[:, seconds]) / bars[firsts, seconds]
        if margins.max() <= 1:
            return []
        first, second = (self._factors[side[margins.argmax()]] for side in (firsts, seconds))
        # A knot must earn its place after the plain product, which it resembles.
        plain = self._straightened(first).times(self._straightened(second))
        if plain not in taken:
            return [plain]
        first = self._sharpened(first, second, fit)
        second = self._sharpened(second, first, fit)
        needed = [factor for factor in (first, second) if factor.knot is not None]
        return [t for t in (*needed, first.times(second)) if t not in (*self._additive, *taken)]

    def _straightened(self, factor: Term) -> Term:
        if factor.knot is None:
            return factor
        return next(number for number in self._factors if number.feature == factor.feature)

    def _sharpened(self, factor: Term, partner: Term, fit: LeastSquares) -> Term:
        """The factor with its knot moved to where the product explains most."""
        if factor.knot is None:
            return factor
        ordered = np.sort(self._columns[factor.feature])
        knots = np.unique([factor.knot, *ordered[FEWEST_IN_GROUP:-FEWEST_IN_GROUP]])
        for _ in range(_ZOOMS):
            stride = 1 + len(knots) // _KNOTS_TRIED
            tried = [
                design.knotted(self._features, factor.feature, knot, step=factor.step)
                for knot in knots[::stride]
            ]
            alone = self._standardised(tried)
            best = int(
                np.argmax(fit.gains(alone) + fit.gains(alone * self._standardised([partner])))
            )
            knots = knots[max(best - 1, 0) * stride : (best + 1) * stride]
        return tried[best]
