"""Over how many days from their assignment do customers' orders count?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import counted, quoted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.rules.dating import one_date
from jaxregret.files.exports.timeline import DAY_0, Cohort, Found, Place, Timeline
from jaxregret.model.course import Window
from jaxregret.model.readback import LeftOut
from jaxregret.model.rules import MOST_DAYS

_ENOUGH = 0.25  # The share of every arm that has finished the default window.
_STRAGGLERS = 3  # Rows that may have a mistyped date.
_QUIET_DAYS, _MISSED = 3, 30  # So many days that lack so many orders are no chance.


def _named(day: int) -> date:
    return date.fromordinal(day + DAY_0)


def _obstacles(export: Export, found: Mapping[Place, Found]) -> Iterator[tuple[str, str]]:
    """Why orders cannot be counted by day, and the remedy."""
    for keyword, column in export.dates.items():
        if not column.is_plain:
            yield (
                f"{quoted(column.name)} may mean another date",
                f"Confirm it with {option(keyword, column.name)}",
            )
    assigned = export.dates.get("assigned_at")
    if assigned and (export.layout.customers or export.people not in export.grouped):
        yield "only buyers have a date of assignment", f"Give {one_date()}"
    elif assigned and (undated := found.get(Place.UNASSIGNED, Found()).customers):
        without = option("where", f"{assigned.name}!=")
        remedy = f"Fill it in, give {one_date()}, or leave them out with {without}"
        yield f"{quoted(assigned.name)} is missing for {counted(undated, 'customer')}", remedy
    elif Place.UNDATED in found:
        ordered = export.dates["ordered_at"]
        without = f", or leave them out with {option('where', f'{ordered.name}!=')}"
        yield (
            f"{quoted(ordered.name)} is missing in some rows that have an amount",
            f"Fill it in{without * (export.sales is not export.people)}",
        )


def _last_busy_date(rows_by_date: Mapping[int, int], last: int) -> int | None:
    """Where orders stop abruptly before the `last` date, the day on which they do."""
    dates, counts = np.array(list(rows_by_date.items())).T
    later = np.cumsum(counts[::-1])[::-1]
    busy = int(dates[later > _STRAGGLERS].max(initial=dates[0]))
    rate = min(counts[(busy - days < dates) & (dates <= busy)].sum() / days for days in (2, 7))
    return busy if last - busy >= max(_QUIET_DAYS, _MISSED / rate) else None


def _longest(cohorts: Sequence[Cohort], end: int, last_sale: int) -> int:
    """The window that enough of every arm has finished. Days without any sale add nothing to it."""
    ages, sizes = defaultdict(list), defaultdict(list)
    for cohort in cohorts:
        ages[cohort.arms].append(end - cohort.start)
        sizes[cohort.arms].append(cohort.customers)
    enough = min(
        np.quantile(ages[arm], 1 - _ENOUGH, method="inverted_cdf", weights=sizes[arm])
        for arm in ages
    )
    return int(min(enough, max(min(map(min, ages.values())), last_sale + 1)))


def _cut(export: Export, timeline: Timeline, window: Window, orders: Mapping[int, Found]) -> None:
    export.window, timeline.window = window, window.days
    if later := [found for day, found in orders.items() if day >= window.days]:
        what = f"{counted(sum(own.orders for own in later), 'order')} from after the window"
        export.left_out.append(LeftOut(what, sum(own.revenue for own in later)))
    why = "" if window.is_given else ", the longest that enough customers have finished"
    export.steps.append(
        f"The window is {counted(window.days, 'day')} from each customer's assignment{why}. "
        f"The data runs to {_named(window.end - 1)}."
    )


def days_that_count(export: Export) -> Iterator[str]:
    """Take the user's window, or else the longest that needs no forecast."""
    timeline, (given, as_of) = export.timeline, (export.layout.window, export.layout.as_of)
    if timeline is None or "ordered_at" not in export.dates or not timeline.cohorts:
        if timeline is not None and given and "assigned_at" in export.dates:
            yield f"{option('window')} needs the assignments' dates in the customers' table, or {one_date()}."
        return
    if obstacle := next(_obstacles(export, timeline.found), None):
        if given:
            yield f"{option('window')} counts orders by their day, but {obstacle[0]}. {obstacle[1]}."
        elif all(column.is_plain for column in export.dates.values()):
            export.steps.append(
                f"The figures are revenue so far, with no window, as {obstacle[0]}."
            )
        return

    cohorts, orders, by_date = timeline.cohorts, timeline.orders_by_day(), timeline.rows_by_date()
    entries = {cohort.date for cohort in cohorts}
    end = 1 + (max(*by_date, *entries, 0) if as_of is None else as_of.toordinal() - DAY_0)
    if given is None:
        # Those who all entered on one day have had the same time, whatever the hour.
        is_common = len(entries) == 1
        days = end - min(entries) if is_common else _longest(cohorts, end, max(orders, default=0))
        if days > 0:
            _cut(export, timeline, Window(min(days, MOST_DAYS), end, False, is_common), orders)
        return
    busy = _last_busy_date(by_date, end - 1) if by_date and as_of is None else None
    if busy is not None and max(cohort.start for cohort in cohorts) + given > busy + 1:
        yield (
            f"The orders all but stop after {_named(busy)}, but the data's latest date is "
            f"{_named(end - 1)}. Say up to which day they are complete with {option('as_of')}."
        )
    elif {own.arms for own in cohorts if own.start < end} != {own.arms for own in cohorts}:
        yield f"In some arm nobody has had a whole day by {_named(end - 1)}, so it is too early to forecast."
    else:
        _cut(export, timeline, Window(given, end, True, False), orders)
