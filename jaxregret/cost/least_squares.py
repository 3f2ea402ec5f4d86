"""Quick weighted fits, with which the forms of a model are compared. NumPy only."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray

_RIDGE = 1e-6  # In rows. It only settles how terms that repeat one another share the cost.
_RESOLUTION = 1e-5  # Noise below this share of the cost's sd may be the ridge's doing.
MOST_LEVERAGE = 1 - 1e-9


class Line(NamedTuple):
    """An expected cost that is linear in the terms."""

    intercept: float
    slopes: HostArray

    def __call__(self, design: HostArray) -> HostArray:
        """The expected cost of each row."""
        return self.intercept + design @ self.slopes


class LeastSquares:
    """The fit of `cost` to `design`, where the rows' noise has variances in proportion to `noise`.

    Attributes:
        line: The fit.
        residual: What it leaves of each row's cost.
        sigma_squared: The variance of a row whose `noise` is 1.
        least_variance: The fit cannot tell noise below this from none.
        is_exact: Whether the noise is below that.
    """

    def __init__(self, design: HostArray, cost: HostArray, noise: HostArray) -> None:
        self._precision = np.mean(1 / noise)
        self._root = np.sqrt(1 / noise / self._precision)
        centre, mean_cost = self._root**2 @ design / len(cost), self._root**2 @ cost / len(cost)
        self._standard = (design - centre) * self._root[:, None]
        gram = self._standard.T @ self._standard
        scale = np.sqrt(np.diag(gram) / len(cost)) + 1e-9 * np.abs(centre) + 1e-100
        self._standard /= scale
        ridged = gram / np.outer(scale, scale) + _RIDGE * np.eye(len(gram))
        self._inverse, self._scale = np.linalg.inv(ridged), scale

        slopes = self._inverse @ (self._root * (cost - mean_cost) @ self._standard) / scale
        self.line = Line(float(mean_cost - centre @ slopes), slopes)
        self.residual = cost - self.line(design)
        self.least_variance = float(_RESOLUTION**2 * np.var(cost)) + 1e-200
        self.is_exact = bool(np.mean(self.residual**2) < self.least_variance)
        self.sigma_squared = float(np.sum(self.residual**2 / noise)) / max(
            len(cost) - len(slopes) - 1, 1
        )

    @cached_property
    def leverage(self) -> HostArray:
        """How far each row pulls the fit to itself. Left out, it misses by `residual / (1 - leverage)`."""
        pull = np.einsum("ij,ij->i", self._standard @ self._inverse, self._standard)
        return np.minimum(pull + self._root**2 / len(pull), MOST_LEVERAGE)

    def _variances(self) -> tuple[HostArray, HostArray]:
        """Each weighted row's variance as the model has it, and as its own residual has it.

        Evidence must stand under both: one huge cost fools the first, and a run of zeros the second.
        """
        seen = (self._root * self.residual) ** 2 / (1 - self.leverage)
        modelled = np.full_like(seen, self.sigma_squared / self._precision)
        return modelled + self.least_variance, seen + self.least_variance

    def evidence(self, terms: HostArray) -> float:
        """The chi-squared statistic against these terms' slopes all being 0."""
        slopes = (self.line.slopes * self._scale)[terms]
        influence = self._standard @ self._inverse[:, terms]
        covariances = (influence.T * variance @ influence for variance in self._variances())
        return float(min(slopes @ np.linalg.pinv(each) @ slopes for each in covariances))

    def _unexplained(self, candidates: HostArray) -> HostArray:
        """What the design leaves of each column, at length 1, or zeros if it leaves nothing."""
        whole = (candidates - self._root**2 @ candidates / len(candidates)) * self._root[:, None]
        left = whole - self._standard @ (self._inverse @ (self._standard.T @ whole))
        length = np.linalg.norm(left, axis=0)
        return left / np.where(length > _RESOLUTION * np.linalg.norm(whole, axis=0), length, np.inf)

    def gains(self, candidates: HostArray) -> HostArray:
        """By how much each of these columns would lower the weighted sum of squares."""
        return (self._root * self.residual @ self._unexplained(candidates)) ** 2

    def scores(self, candidates: HostArray) -> HostArray:
        """The standard score of adding each of these columns to the design."""
        new = self._unexplained(candidates)
        variance = np.max(np.array(self._variances()) @ new**2, axis=0)
        return np.abs(self._root * self.residual @ new) / np.sqrt(variance + 1e-300)
