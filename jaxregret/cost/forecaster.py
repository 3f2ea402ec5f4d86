"""A cost model fitted to a whole table, a chunk of rows at a time, from NumPy to NumPy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxregret.cost import design
from jaxregret.cost.least_squares import MOST_LEVERAGE, Line
from jaxregret.cost.noise import Noise
from jaxregret.cost.prediction import Forecast, NormalMixture, combination, summaries
from jaxregret.cost.regression import absorb, posterior_of
from jaxregret.cost.selection import Specification
from jaxregret.cost.totals import Total

_CHUNK = 4096  # Rows at once.
_SUMMARIES = 1024  # Laws in one compiled call, which is the only shape that is compiled.
_EXACT = 1e-7  # Noise below this share of the cost's sd means that the features fix the cost.


def _chunks(rows: Any, size: int = _CHUNK) -> Iterator[Any]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def summarised(laws: NormalMixture, level: float) -> Forecast:
    """The summaries of one law or of `[laws, nodes]`, with a row for each."""
    mean, sd = np.atleast_2d(laws.mean, laws.sd)
    parts = []
    for chunk in _chunks(np.arange(len(mean)), _SUMMARIES):
        filled = np.resize(chunk, _SUMMARIES)
        found = summaries(laws._replace(mean=mean[filled], sd=sd[filled]), float(level))
        parts.append(np.array(found)[:, : len(chunk)])
    return Forecast(*np.hstack(parts))


class Forecaster:
    """The posterior under one specification, with intervals at `level`. Use it within `on_the_host`.

    `rates` gives features, by index, a known cost a unit and its sd, which all rows share. Only
    what they leave of the cost is fitted, so a rate holds even where the rows could not show it.
    """

    def __init__(
        self,
        specification: Specification,
        columns: Sequence[Any],
        cost: Any,
        rows: Any,
        level: float,
        rates: Mapping[int, tuple[float, float]],
        coefficient_sd: float | None,
    ) -> None:
        self.terms, self.level = specification.terms, level
        self.noise = specification.noise or Noise(Line(0.0, np.zeros(len(self.terms))))
        self.non_negative = bool(cost.min() >= 0)
        known, self._rate_sds = np.array(
            [rates.get(term.feature, (0.0, 0.0)) for term in self.terms]
        ).T
        triangle, precision = self._triangle(columns, cost, rows, known)
        fit: Any = posterior_of(triangle, float(len(rows)), coefficient_sd)
        self.fit = fit = fit._replace(
            sigma=fit.sigma * np.sqrt(precision),
            mean=fit.mean + fit.basis @ (known * fit.scale),
            mean_cost=fit.mean_cost + known @ fit.centre,
        )
        self.line = Line(fit.intercept, fit.coefficients)
        self._sigma_squared = fit.weight @ fit.sigma**2
        spread = np.std(cost[rows]) + 1e-3 * (np.mean(np.abs(cost[rows])) or 1.0)
        self.is_exact = bool(fit.weight @ fit.sigma < _EXACT * spread)

        singular = np.linalg.svd(triangle[1:-1, 1:-1] / fit.scale, compute_uv=False)
        self.undetermined = not rates and bool(singular[-1] < _EXACT * abs(triangle[0, 0]))

        self._calibration = 1.0
        if self.non_negative:
            self._calibration = self._unbiasing_factor(self.total(columns, rows), cost[rows].sum())

    def each_row(
        self, figures: Callable[[Any, Any], Sequence[Any]], columns: Sequence[Any], rows: Any
    ) -> list[Any]:
        """The `figures` of each chunk's terms and rows, joined up."""
        parts = [
            figures(design.matrix(self.terms, columns, chunk), chunk) for chunk in _chunks(rows)
        ]
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    def _triangle(
        self, columns: Sequence[Any], cost: Any, rows: Any, known: Any
    ) -> tuple[Any, float]:
        """The rows' QR triangle under weights of mean 1, and the mean precision that they stand for.

        The priors take their scale from the weighted cost, so the weights must have none of their own.
        """
        noise, sigma_squared = self.noise, None
        if noise.groups.cuts:
            self.noise, sigma_squared = noise.measured(
                *self.each_row(
                    lambda terms, chunk: (cost[chunk] - noise.pilot(terms), *noise.parts(terms)),
                    columns,
                    rows,
                )
            )
        triangle = np.zeros((len(self.terms) + 2,) * 2)
        for chunk in _chunks(rows):
            terms = design.matrix(self.terms, columns, chunk)
            weights = 1 / self.noise.variance(terms)
            triangle = absorb(triangle, terms, cost[chunk] - terms @ known, weights)
        if sigma_squared is not None:
            # The noise is measured already. Rows that have none would drag it down for the rest.
            triangle[-1, -1] = np.sqrt(len(rows) * sigma_squared)
        precision = triangle[0, 0] ** 2 / len(rows)
        return triangle / np.sqrt(precision), precision

    def _unbiasing_factor(self, history: Total, actual: float) -> float:
        """Raising forecasts to 0 biases a total, and so may weighting the rows. One factor undoes both.

        What the weighted fit misses of the history's total counts only as far as it exceeds noise.
        """
        linear = history.rows * self.line.intercept + history.terms @ self.line.slopes
        missed, noise = actual - linear, history.noise * self._sigma_squared
        target = linear + (missed - noise / missed if missed**2 > noise else 0)
        return float(target / history.mean) if min(target, history.mean) > 0 else 1.0

    def _expected(self, terms: Any) -> tuple[Any, Any]:
        """The regression's mean, and the forecast made from it."""
        linear = self.line(terms)
        return linear, self._calibration * np.maximum(linear, 0) if self.non_negative else linear

    def _unseen_variance(self, columns: Sequence[Any], rows: Any) -> Any:
        return design.unseen_variance(self.terms, self.line.slopes, columns, rows)

    def misses(self, columns: Sequence[Any], cost: Any, rows: Any) -> list[Any]:
        """What the forecasts leave of rows that were fitted, and the variance expected of that.

        The first over the root of the second is also the row's standard score when it is held out.
        """
        fit = self.fit

        def figures(terms: Any, chunk: Any) -> tuple[Any, Any]:
            along = (terms - fit.centre) / fit.scale @ fit.basis.T
            fitted = along**2 @ (fit.weight @ fit.variance) + fit.weight @ fit.centre_variance
            noise = self._sigma_squared * self.noise.variance(terms)
            leverage = np.minimum(fitted / noise, MOST_LEVERAGE)
            return cost[chunk] - self._expected(terms)[1], noise * (1 - leverage)

        return self.each_row(figures, columns, rows)

    def _summaries(self, terms: Any, rows: Any, noise: Any, extra: Any) -> Forecast:
        rows, noise, extra = (
            np.reshape(figure, (-1, 1))
            for figure in (rows, noise, extra + terms**2 @ self._rate_sds**2)
        )
        return summarised(combination(self.fit, terms, rows, noise, extra), self.level)

    def coefficients(self) -> Forecast:
        """The intercept and then each term's coefficient, in the table's own units."""
        size = len(self.terms)
        return self._summaries(np.eye(size + 1, size, -1), np.eye(size + 1)[0], 0, 0)

    def sigma(self) -> Forecast:
        """The noise's sd at the mean cost. Its interval is the shortest that holds `level`."""
        nodes, weight, level = np.log(self.fit.sigma), self.fit.weight, self.level
        fine = np.linspace(nodes[0], nodes[-1], 4000)
        mass = np.exp(np.interp(fine, nodes, np.log(weight + 1e-300)))
        below, starts = np.cumsum(mass) / mass.sum(), np.linspace(0, 1 - level, 2000)
        lower, upper = (np.exp(np.interp(starts + held, below, fine)) for held in (0, level))
        mean, shortest = weight @ self.fit.sigma, np.argmin(upper - lower)
        return Forecast(
            mean, np.sqrt(weight @ (self.fit.sigma - mean) ** 2), lower[shortest], upper[shortest]
        )

    def forecast(self, columns: Sequence[Any], rows: Any, *, noise: bool = True) -> Forecast:
        """These rows' costs or, without the noise, their expected costs."""

        def figures(terms: Any, chunk: Any) -> tuple[Any, ...]:
            linear, mean = self._expected(terms)
            _, sd, *ends = self._summaries(
                terms, 1, noise * self.noise.variance(terms), self._unseen_variance(columns, chunk)
            )
            return mean, sd, *self.floored(np.array(ends) + mean - linear)

        return Forecast(*self.each_row(figures, columns, rows))

    def floored(self, cost: Any) -> Any:
        """A cost that was never negative is not shown below 0."""
        return np.maximum(cost, 0) if self.non_negative else cost

    def total(self, columns: Sequence[Any], rows: Any) -> Total:
        """These rows added up."""
        parts = []
        for chunk in _chunks(rows):
            terms = design.matrix(self.terms, columns, chunk)
            _, mean = self._expected(terms)
            unseen = np.sqrt(self._unseen_variance(columns, chunk)).sum()
            noise = self.noise.variance(terms).sum()
            parts.append((terms.sum(axis=0), noise, unseen, mean.sum(), mean @ mean))
        terms, noise, unseen, mean, squares = (np.sum(x, axis=0) for x in zip(*parts, strict=True))
        # Rows with an unseen category may well share it, so their errors add up.
        return Total(len(rows), terms, noise, unseen**2, mean, squares)

    def law(self, total: Total) -> NormalMixture:
        """A total's posterior predictive law. Its rows share the parameters and the rates."""
        extra = total.extra + total.terms**2 @ self._rate_sds**2
        found = combination(self.fit, total.terms, float(total.rows), total.noise, extra)
        bias, inflation, *_ = total.failure
        return found._replace(
            mean=found.mean + total.mean - found.weight @ found.mean,
            sd=np.sqrt(inflation * found.sd**2 + (total.rows * bias) ** 2),
        )
