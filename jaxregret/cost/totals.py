"""Rows added up, and how the model fails on such rows in its own history. NumPy only."""

import math
from statistics import NormalDist
from typing import NamedTuple

from jaxregret.model.arrays import HostArray


class Failure(NamedTuple):
    """What the history's rows that are like an audience show, beyond chance.

    Attributes:
        bias: The cost that the model misses in each row.
        inflation: The factor by which its variance is too small.
        skew: The skewness of what it misses.
        rows: How many such rows the history has, in effect.
    """

    bias: float = 0.0
    inflation: float = 1.0
    skew: float = 0.0
    rows: float = 1.0


class Total(NamedTuple):
    """Rows added up.

    Attributes:
        rows: Their number.
        terms: The sums of their terms.
        noise: Their noise's variance, in units of `sigma**2`.
        extra: Other variance.
        mean: The sum of their forecasts.
        squares: The sum of those forecasts' squares.
    """

    rows: float
    terms: HostArray
    noise: float
    extra: float
    mean: float
    squares: float = 0.0
    failure: Failure = Failure()

    def scaled(self, factor: float) -> "Total":
        """The total of `factor` times as many such rows."""
        sums = self._asdict().items()
        return self._replace(**{name: factor * each for name, each in sums if name != "failure"})

    def average(self) -> "Total":
        """The rows' average, whose variances fall with the square of their number."""
        row = self.scaled(1 / self.rows)
        return row._replace(rows=1, noise=row.noise / self.rows, extra=row.extra / self.rows)

    def upper_stretch(self, level: float) -> float:
        """By what factor skewed costs lengthen the upper half of the total's interval.

        Such costs overshoot, and a history that lacks the rare large ones understates both their
        mean and their spread. This is the Cornish-Fisher term of `(total - forecast) / sd`.
        """
        z, ratio = NormalDist().inv_cdf((1 + level) / 2), self.rows / self.failure.rows
        shift = (1 - ratio) * (z**2 - 1) / 6 + ratio * z**2 / 2
        return 1 + max(self.failure.skew * shift, 0) / (z * math.sqrt(self.rows * (1 + ratio)))
