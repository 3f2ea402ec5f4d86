"""Widening a model's intervals where the rows of its own history, each held out, show that they fail."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from jaxregret.cost import design
from jaxregret.cost.forecaster import Forecaster
from jaxregret.cost.groups import Groups, divide
from jaxregret.cost.prediction import Forecast
from jaxregret.cost.selection import FEWEST_ROWS
from jaxregret.cost.totals import Failure, Total
from jaxregret.model.arrays import HostArray

_CLEAR = 1.64  # Standard errors by which a failure must show: 5% of sound models do that badly.
_SAMPLE_CELLS = 1_000_000  # Rows times terms of the samples in which groups are found.


def _stretch(needed: HostArray, level: float) -> float:
    """The least factor that serves `level` of the rows, or 1 unless that clearly serves fewer."""
    chance = _CLEAR * np.sqrt(level * (1 - level) / len(needed))
    if np.mean(needed <= 1) >= level - chance:
        return 1.0
    return float(np.quantile(needed, level, method="higher"))


def _failure(residual: HostArray, variance: HostArray, weight: HostArray) -> Failure:
    """What these rows show under weights of sum 1."""
    squares, rows = weight @ residual**2, 1 / (weight @ weight)
    ratio = squares / (weight @ variance)
    scatter = np.linalg.norm(weight * (residual**2 - ratio * variance)) / (weight @ variance)
    inflation = ratio if ratio > 1 + _CLEAR * scatter else 1.0
    bias, chance = weight @ residual, inflation * weight**2 @ variance
    skew = weight @ (residual - bias) ** 3 / (squares**1.5 + 1e-300)
    return Failure(
        bias=np.sign(bias) * np.sqrt(max(bias**2 - chance, 0)),
        inflation=inflation,
        skew=skew if skew > _CLEAR * np.sqrt(6 / rows) else 0.0,
        rows=rows,
    )


class Widener:
    """A model's forecasts and totals, checked against the `rows` that it was fitted to."""

    def __init__(
        self, model: Forecaster, columns: Sequence[HostArray], cost: HostArray, rows: HostArray
    ) -> None:
        self.model, self._columns, self._cost, self._rows = model, columns, cost, rows
        self._can_check = not model.is_exact and len(rows) >= FEWEST_ROWS
        self._groups, self._stretches = Groups(), np.ones(1)
        if not self._can_check:
            return
        sample = self._sample(rows)
        residual, variance = model.misses(columns, cost, sample)
        needed = np.abs(residual) / np.sqrt(variance) / NormalDist().inv_cdf((1 + model.level) / 2)
        terms = design.matrix(model.terms, columns, sample)
        self._groups = divide(terms, model.line(terms), 1.0 * (needed > 1))
        member = self._members(self._groups, columns, sample)
        self._stretches = np.array(
            [_stretch(needed[member == group], model.level) for group in range(self._groups.size)]
        )

    def _sample(self, rows: HostArray) -> HostArray:
        size = min(_SAMPLE_CELLS // len(self.model.terms), len(rows))
        return rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]

    def _members(self, groups: Groups, columns: Sequence[HostArray], rows: HostArray) -> HostArray:
        if not groups.cuts:
            return np.zeros(len(rows), int)
        model = self.model
        return model.each_row(lambda x, _: [groups.of(x, model.line(x))], columns, rows)[0]

    def stretches(self, columns: Sequence[HostArray], rows: HostArray) -> HostArray:
        """The factor by which each of these rows' intervals is widened."""
        return self._stretches[self._members(self._groups, columns, rows)]

    def forecast(self, columns: Sequence[HostArray], rows: HostArray) -> Forecast:
        """These rows' costs."""
        mean, sd, *ends = self.model.forecast(columns, rows)
        ends = mean + self.stretches(columns, rows) * (np.array(ends) - mean)
        return Forecast(mean, sd, *self.model.floored(ends))

    def total(self, columns: Sequence[HostArray], rows: HostArray) -> Total:
        """These rows added up, with how the model fails on the history's rows that are like them."""
        total = self.model.total(columns, rows)
        if not self._can_check:
            return total
        weight = self._resemblance(columns, rows)
        if not weight.any():
            return total
        residual, variance = self.model.misses(self._columns, self._cost, self._rows)
        return total._replace(failure=_failure(residual, variance, weight / weight.sum()))

    def _resemblance(self, columns: Sequence[HostArray], rows: HostArray) -> HostArray:
        """How many of these rows each row of the history stands for, in groups that tell them apart."""
        sides = (self._columns, self._rows), (columns, rows)
        old, new = (design.matrix(self.model.terms, x, self._sample(at)) for x, at in sides)
        terms, is_new = np.vstack([old, new]), np.repeat([0.0, 1.0], [len(old), len(new)])
        groups = divide(terms, self.model.line(terms), is_new)
        member, audience = (self._members(groups, *side) for side in sides)
        return np.bincount(audience, minlength=groups.size)[member] / np.bincount(member)[member]
