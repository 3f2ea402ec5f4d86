"""Choosing a model's form: its bends, its pairs and its noise. NumPy only."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from jaxregret.cost import design
from jaxregret.cost.design import Term
from jaxregret.cost.groups import divide
from jaxregret.cost.least_squares import LeastSquares
from jaxregret.cost.noise import POWERS, Noise, growth
from jaxregret.cost.pairs import PairSearch
from jaxregret.model.arrays import HostArray
from jaxregret.model.columns import Column

_SAMPLE_CELLS = 2_000_000  # Rows times terms of the sample on which the form is chosen.
FEWEST_ROWS = 40  # With fewer, cross-validation would choose by chance.
_MOST_BENT_TERMS = 300
_REWEIGHTINGS = 2
_MILDNESS = 0.25  # Added to each relative variance, so that no row weighs over 5 average ones.
_BEND_EVIDENCE = 2.5  # A feature bends if its knots' chi-squared is this many times their number.


class Specification(NamedTuple):
    """A model's terms, and its noise unless that is constant."""

    terms: Sequence[Term]
    noise: Noise | None = None


class _Form:
    """A fit by reweighted least squares."""

    def __init__(
        self, terms: Sequence[Term], values: HostArray, cost: HostArray, power: float
    ) -> None:
        self.terms, self.values, self.cost, self.power = terms, values, cost, power
        self.mean_cost, self.noise = float(np.mean(np.abs(cost))), np.ones(len(cost))
        self.fit = LeastSquares(values, cost, self.noise)
        for _ in range(_REWEIGHTINGS if power else 0):
            self.noise = growth(cost - self.fit.residual, self.mean_cost, power)
            self.fit = LeastSquares(values, cost, self.noise)

    def left_out(self) -> tuple[HostArray, HostArray]:
        """Each row's miss under the fit to all the others, and the variance expected of that miss."""
        leverage = self.fit.leverage
        miss = self.fit.residual / (1 - leverage)
        noise = growth(self.cost - miss, self.mean_cost, self.power)
        noise += self.noise * leverage / (1 - leverage)
        return miss, self.fit.sigma_squared * noise + self.fit.least_variance

    def log_densities(self) -> HostArray:
        """The score of leave-one-out cross-validation in each row."""
        miss, variance = self.left_out()
        return -(np.log(variance) + miss**2 / variance) / 2

    def specification(self) -> Specification:
        """This form, with the groups of rows whose noise is larger or smaller than it expects."""
        if self.fit.is_exact:
            return Specification(self.terms)
        miss, variance = self.left_out()
        groups = divide(self.values, self.fit.line(self.values), miss**2 / variance)
        return Specification(self.terms, Noise(self.fit.line, self.mean_cost, self.power, groups))


def _best_form(
    features: Sequence[Column], cost: HostArray, additive: Sequence[Term], pairs: Sequence[Term]
) -> _Form:
    """The simplest form with these pairs that no other beats by more than a standard error."""
    terms, powers = [*additive, *pairs], POWERS if cost.min() >= 0 else POWERS[:1]
    values = design.matrix(terms, [feature.values for feature in features])
    # The feature that each optional knot bends, and -1 for the terms that every form has.
    bends = np.array([-1 if t.knot is None else t.feature for t in additive] + [-1] * len(pairs))

    def form(used: HostArray, power: float) -> _Form:
        return _Form(list(compress(terms, used)), values[:, used], cost, power)

    def bending(power: float) -> HostArray:
        fit, used = _Form(terms, values, cost, power).fit, bends < 0
        for feature in np.unique(bends[bends >= 0]):
            knots = np.flatnonzero(bends == feature)
            used[knots] = fit.evidence(knots) > _BEND_EVIDENCE * len(knots) + 2
        return used

    choices = [(bends < 0, power) for power in powers]
    if bends.max() >= 0:
        choices += [(bending(power), power) for power in powers]
    scores = np.array([form(*choice).log_densities() for choice in choices])
    shortfall = scores[np.nanargmax(scores.mean(axis=1))] - scores
    close = shortfall.mean(axis=1) <= shortfall.std(axis=1) / np.sqrt(len(cost))
    return form(*choices[np.argmax(close)])


def choose_form(features: Sequence[Column], cost: HostArray, rows: HostArray) -> Specification:
    """The form that a sample of these shuffled rows supports."""
    straight = design.straight_terms(features)
    size = len(straight) + len(design.bends(features, rows[: _SAMPLE_CELLS // len(straight)]))
    may_bend = size <= min(_MOST_BENT_TERMS, 0.8 * len(rows))
    size = size if may_bend else len(straight)
    sample = rows[: max(_SAMPLE_CELLS // size, 10 * size)]
    cost = cost[sample]
    if len(sample) < max(FEWEST_ROWS, size + 10) or np.ptp(cost) == 0:
        return Specification(straight)
    # The knots are placed anew, so that the sample has enough rows beyond each.
    additive = [*straight, *(design.bends(features, sample) if may_bend else ())]
    features = [feature._replace(values=feature.values[sample]) for feature in features]
    form = _best_form(features, cost, additive, [])
    # A sum that lacks a pair forecasts some rows far too low, so it weights the first search mildly.
    mild = form.noise
    if cost.min() >= 0:
        mild = growth(cost - form.fit.residual, form.mean_cost, 0.5) + _MILDNESS
    if pairs := PairSearch(features, additive, cost, mild).terms():
        form = _best_form(features, cost, additive, pairs)
    found = PairSearch(features, additive, cost, form.noise).terms()
    if found and found != pairs:
        form = _best_form(features, cost, additive, found)
    return form.specification()
