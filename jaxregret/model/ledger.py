"""A test customer by customer, for the estimates that totals cannot give."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray


class Sales(NamedTuple):
    """Who paid what, on which day from their assignment. That day is 0."""

    customer: HostArray
    day: HostArray
    amount: HostArray

    def where(self, is_kept: HostArray) -> "Sales":
        """Some of them."""
        return self if is_kept.all() else self.at(np.flatnonzero(is_kept))

    def at(self, places: HostArray) -> "Sales":
        """Those in these places."""
        return Sales(*(field.take(places) for field in self))

    def by_day(self, window: int) -> "Sales":
        """One entry for each customer and day, in that order."""
        keys = self.customer.astype(np.int64) * window + self.day
        order = np.argsort(keys)
        keys = keys.take(order)
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        customer, day = (part.astype(np.int32) for part in np.divmod(keys.take(starts), window))
        return Sales(customer, day, np.add.reduceat(self.amount.take(order), starts))

    def capped(self, cap: float) -> "Sales":
        """For sales `by_day`: what each adds until its customer's total reaches the cap."""
        is_first, running = np.diff(self.customer, prepend=-1) > 0, np.cumsum(self.amount)
        running -= (running - self.amount)[is_first][np.cumsum(is_first) - 1]
        before = np.where(is_first, 0, running - self.amount)
        return self._replace(amount=np.minimum(running, cap) - np.minimum(before, cap))


class Ledger(NamedTuple):
    """A row stands for so many `copies`: customers who are alike.

    Attributes:
        shape: The numbers of strata and of arms.
        cell: Each row's place in that shape, flattened.
        lived: The whole days since its assignment, up to the window.
        sales: Those in the window, `by_day`.
        covariates: Figures from before the test, with no gaps.
    """

    shape: tuple[int, int]
    segment: HostArray
    cell: HostArray
    lived: HostArray
    copies: HostArray
    sales: Sales
    covariates: Sequence[HostArray] = ()

    @property
    def cells(self) -> int:
        """How many there are."""
        return self.shape[0] * self.shape[1]

    def segments(self, count: int) -> Iterator["Ledger"]:
        """Each segment's own."""
        rows = np.argsort(self.segment, kind="stable")
        sales = self.sales.at(np.argsort(self.segment[self.sales.customer], kind="stable"))
        row_ends, sale_ends = (
            pairwise(np.searchsorted(codes, np.arange(count + 1)))
            for codes in (self.segment[rows], self.segment[sales.customer])
        )
        for (first, last), (low, high) in zip(row_ends, sale_ends, strict=True):
            own, (customer, day, amount) = rows[first:last], (field[low:high] for field in sales)
            yield self._replace(
                segment=self.segment[own],
                cell=self.cell[own],
                lived=self.lived[own],
                copies=self.copies[own],
                sales=Sales(np.searchsorted(own, customer), day, amount),
                covariates=[values[own] for values in self.covariates],
            )
