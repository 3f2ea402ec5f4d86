"""Do the orders cover the test? Days that an export lacks would count as days without sales."""

from collections.abc import Iterator

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import counted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.rules.dating import both_dates
from jaxregret.files.exports.timeline import Timeline, date_of
from jaxregret.model.arrays import HostArray

_STRAYS = 0.005  # The share of the test's orders that may have a wrong date.
_SURPRISE = 15.0  # Minus the log of the chance that days like the others would have no order.
_HARMLESS = 0.1  # Missing orders, as a share of those that are there.
_WEEK = 7


def _span(timeline: Timeline, orders: int) -> tuple[int, int]:
    """The first and the last date of all orders, whoever's they are."""
    dates, counts = np.transpose(list(timeline.rows_by_date.items()))
    strays, before = int(_STRAYS * orders), np.cumsum(counts)
    first, last = np.searchsorted(before, [strays + 1, before[-1] - strays])
    return int(dates[first]), int(dates[last])


def _present(timeline: Timeline, days: HostArray, first: float, end: float) -> HostArray:
    """How many customers had each of these days of theirs from the date `first` up to `end`."""
    starts, sizes = np.transpose(sorted((own.start, own.customers) for own in timeline.cohorts))
    before = np.concatenate([[0], np.cumsum(sizes)])
    low, high = (before[np.searchsorted(starts, at - days)] for at in (first, end))
    return np.asarray(np.maximum(high - low, 0))


def _is_missing(orders: HostArray, odds: HostArray) -> bool:
    """Whether days are missing, on which each of these orders had these odds of falling."""
    return bool(orders @ np.log1p(odds) > _SURPRISE and orders @ odds > _HARMLESS * orders.sum())


def orders_cover_the_test(export: Export) -> Iterator[str]:
    """The orders neither begin long after the first customers entered, nor stop before the last did."""
    timeline, layout = export.timeline, export.layout
    if timeline is None or "ordered_at" not in export.dates or not timeline.cohorts:
        return
    by_day = {
        day: own.orders for day, own in timeline.orders_by_day.items() if day < timeline.window
    }
    days, orders = np.array([*by_day]), np.array([*by_day.values()])
    if not orders.any() or not all(column.is_plain for column in export.dates.values()):
        return
    first, last = _span(timeline, orders.sum())
    covered = np.maximum(_present(timeline, days, first, last + 1), 1)
    starts = [own.start for own in timeline.cohorts]

    end = max(own.date for own in timeline.cohorts)
    end = end if export.window is None else min(end, export.window.end)
    if not layout.as_of and _is_missing(orders, _present(timeline, days, last + 1, end) / covered):
        later = sum(own.customers for own in timeline.cohorts if own.date > last)
        yield (
            f"The orders stop on {date_of(last)}, but {counted(later, 'customer')} entered later, and would "
            f"count as having bought nothing. Export the orders again, or end the test with "
            f"{option('as_of', date_of(last).isoformat())}. If there were no more, pass "
            f"{option('as_of', date_of(end).isoformat())}."
        )
    # The days that no customer has among the orders' dates are judged by the week after them.
    unseen = max(first - max(starts) - 1, 0) / _WEEK * (days <= first - min(starts) + _WEEK)
    odds = np.maximum(_present(timeline, days, -np.inf, first) / covered, unseen)
    if not (layout.assigned_at and layout.ordered_at) and _is_missing(orders, odds):
        entered = date_of(min(own.date for own in timeline.cohorts))
        yield (
            f"The orders begin on {date_of(first)}, but customers entered from {entered}, so the sales "
            f"between may be missing. Export the orders from {entered} on. If there were none, pass "
            f"{both_dates(export)}."
        )
