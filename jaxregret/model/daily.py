"""From a ledger to each arm's revenue by day, and its precision.

A day's revenue is the mean among the customers who have lived through it. Strata count by their
share of those, in every arm alike. An estimate's variance is the sum of its customers' squared
influences, so it holds for any pattern of repeat orders.
"""

from typing import NamedTuple

import numpy as np

from jaxregret.model import covariates
from jaxregret.model.arrays import HostArray
from jaxregret.model.delay import Days, reached_days, variance_parts
from jaxregret.model.ledger import Ledger

_BORROWED = 50  # Customers from the whole arm, so that a small stratum does not fit its own luck.
_FEWEST_SALES = 5  # In each arm, for covariates to be fitted.
_LEAST_CUT = 0.005  # The share of the variance that they must remove.


class Daily(NamedTuple):
    """What a test has shown so far.

    Attributes:
        reached: The number of days that enough of every arm has lived through.
        entered: Each arm's customers over those who have lived through a day.
        youngest: The days that everyone has lived through.
        worth: For each arm, how many customers without covariates one is worth with them.
    """

    days: Days
    reached: int
    entered: HostArray
    youngest: int
    worth: HostArray


def _over(above: HostArray, below: HostArray) -> HostArray:
    return above / np.where(below > 0, below, np.inf)


def _through(values: HostArray) -> HostArray:
    """The sums over the first 0, 1, 2, ... days, flattened as cell by days lived."""
    return np.pad(np.cumsum(values, axis=-1), ((0, 0), (0, 0), (1, 0))).ravel()


def daily(ledger: Ledger, window: int) -> Daily | None:
    """None where some arm has nobody who has lived through a day."""
    sales, shape, arms = ledger.sales, (*ledger.shape, window), ledger.shape[1]
    sales = sales.where(sales.day < ledger.lived[sales.customer])
    ages = ledger.cell * (window + 1) + ledger.lived
    slots = ledger.cell[sales.customer] * window + sales.day

    def by_slot(values: HostArray | None) -> HostArray:
        return np.bincount(slots, values, np.prod(shape)).reshape(shape)

    by_age = np.bincount(ages, ledger.copies, ledger.cells * (window + 1)).reshape(*shape[:2], -1)
    living = np.cumsum(by_age[..., :0:-1], axis=-1)[..., ::-1]
    living = living * (living > 0).all(axis=1, keepdims=True)
    everyone = living.sum(axis=0)
    is_reached = reached_days(everyone)
    if not is_reached.any():
        return None
    weights = _over(_over(living.sum(axis=1, keepdims=True), everyone.sum(axis=0)), living)
    sums, squares = by_slot(sales.amount) * (living > 0), by_slot(sales.amount**2)
    revenue = np.sum(weights * sums, axis=0)
    customers = _over(np.ones_like(revenue), np.sum(living * weights**2, axis=0))
    weights, mean = weights * is_reached, revenue @ is_reached
    usual = np.maximum(sums.sum(axis=(0, 1)), 0) / np.maximum(everyone.sum(axis=0), 1) * is_reached

    expected = (sums + _BORROWED * revenue) / (living + _BORROWED)
    own = np.bincount(sales.customer, weights.ravel()[slots] * sales.amount, len(ages))
    influence = own - _through(weights * expected)[ages]
    by_cell = np.bincount(ledger.cell, ledger.copies * influence**2, ledger.cells)
    variance = by_cell.reshape(-1, arms).sum(axis=0)
    # Sales may happen to have missed the thin days and strata, which weigh most.
    seen = np.sum(weights**2 * squares, axis=(0, 2))
    level = _over(np.sum(squares * (weights > 0), axis=(0, 2)), everyone @ usual)
    missed = np.maximum(level * _over(usual, customers).sum(axis=1) - seen, 0)

    worth = np.ones(arms)
    if ledger.covariates and usual.any() and by_slot(None).sum(axis=(0, 2)).min() >= _FEWEST_SALES:
        weight = _through(weights * usual / usual.sum())[ages]
        shift, left = covariates.adjustment(ledger, influence, weight)
        if 0 < left.min() <= left.sum() < (1 - _LEAST_CUT) * variance.sum() and all(shift < mean):
            worth, revenue = variance / left, revenue * (1 - _over(shift, mean))[:, None]

    noise = _over(squares.sum(axis=(0, 2)), np.maximum(sums, 0).sum(axis=(0, 2)))
    days = Days(customers, revenue, np.where(noise > 0, noise, noise.max() or 1)[:, None], None)
    return Daily(
        _matching(days, is_reached, _over(variance + missed, worth)),
        int(is_reached.sum()),
        _over(by_age.sum(axis=(0, 2)), everyone[:, 0]),
        int(ledger.lived[ledger.copies > 0].min()),
        worth,
    )


def _matching(days: Days, is_reached: HostArray, variance: HostArray) -> Days:
    """The days with the `loyalty`, and if need be the `noise`, that give them this variance."""
    single, pairs = (
        part[:, -1:] for part in variance_parts(days._replace(revenue=days.revenue * is_reached))
    )
    loyalty = np.maximum(_over(variance[:, None] - days.noise * single, pairs), -1)
    noise = _over(variance[:, None] - loyalty * pairs, single)
    return days._replace(noise=np.where(noise > 0, noise, days.noise), loyalty=loyalty)
