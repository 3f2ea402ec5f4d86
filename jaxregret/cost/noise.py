"""How far costs scatter around their mean: a power of that mean, times a factor for each group."""

from typing import NamedTuple

import numpy as np

from jaxregret.cost.groups import Groups
from jaxregret.cost.least_squares import Line
from jaxregret.model.arrays import HostArray

POWERS = (0.0, 0.5, 1.0)  # The noise's sd goes with this power of the expected cost.
_FLOOR = 0.01  # As a share of the mean. It keeps cheap or quiet rows from getting all the weight.


def growth(expected: HostArray, mean_cost: float, power: float) -> HostArray:
    """A row's noise variance over that of a row with the mean cost."""
    return ((np.maximum(expected, 0) / mean_cost + _FLOOR) / (1 + _FLOOR)) ** (2 * power)


class Noise(NamedTuple):
    """Each row's variance in units of `sigma**2`. A first fit, the `pilot`, gives its expected cost."""

    pilot: Line
    mean_cost: float = 1.0
    power: float = 0.0
    groups: Groups = Groups()
    factors: HostArray = np.ones(1)

    def parts(self, design: HostArray) -> tuple[HostArray, HostArray]:
        """Each row's variance before its group's factor, and that group."""
        expected = self.pilot(design)
        return growth(expected, self.mean_cost, self.power), self.groups.of(design, expected)

    def variance(self, design: HostArray) -> HostArray:
        """Each row's variance."""
        grown, member = self.parts(design)
        return grown * self.factors[member]

    def measured(
        self, residual: HostArray, grown: HostArray, member: HostArray
    ) -> tuple["Noise", float]:
        """This noise with the factors that the residuals show, and the `sigma**2` that goes with it."""
        squares, size = residual**2 / grown, self.groups.size
        sigma_squared = np.sum(residual**2) / np.sum(grown)
        # One average row joins each group, so that none is taken to have no noise at all. Two
        # rows fewer make it the posterior mean, which is larger where the rows are few.
        sums = np.bincount(member, squares, size) + squares.mean()
        variances = sums / np.maximum(np.bincount(member, minlength=size) - 2, 1)
        factors = np.maximum(variances / sigma_squared, _FLOOR)
        return self._replace(factors=factors), float(sigma_squared)
