"""A test's customers one by one, with what each cost and what was known of them before."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.rules import DAY


class Feature(NamedTuple):
    """A column that describes customers. Its values are floats, with NaN where one is missing.

    With `levels` they are indices into those, and for dates they are seconds since 1970.
    """

    name: str
    levels: Sequence[str] | None = None
    is_date: bool = False

    def written(self, value: float) -> str:
        """A value as the table would show it."""
        if self.levels is not None:
            return self.levels[int(value)]
        if self.is_date:
            return str(np.datetime64(int(value // DAY), "D"))
        return f"{value + 0:.12g}"


class Customers(NamedTuple):
    """Each array has a row a customer.

    Attributes:
        orders: How many each made, and 0 for those who are no buyers.
        outlays: Their cost columns, `[customers, columns]`.
        values: For each of the `features`.
        covariates: Further figures from before the test.
    """

    arm: HostArray
    segment: HostArray
    stratum: HostArray
    amount: HostArray
    orders: HostArray
    outlays: HostArray
    features: Sequence[Feature] = ()
    values: Sequence[HostArray] = ()
    covariates: Sequence[HostArray] = ()

    def where(self, is_kept: HostArray) -> "Customers":
        """Some of them, by a mask or by their places."""
        arrays = {name: getattr(self, name)[is_kept] for name in self._fields[:6]}
        values, covariates = (
            [one[is_kept] for one in own] for own in (self.values, self.covariates)
        )
        return self._replace(**arrays, values=values, covariates=covariates)

    def chances(self, arms: int) -> HostArray:
        """Each stratum's shares of the arms, `[strata, arms]`."""
        strata = self.stratum.max() + 1
        sizes = np.bincount(self.stratum * arms + self.arm, minlength=strata * arms).reshape(
            -1, arms
        )
        return sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
