"""Over how many days from their assignment do customers' orders count?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import counted, quoted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.rules.dating import one_date
from jaxregret.files.exports.stopping import last_full_date
from jaxregret.files.exports.timeline import DAY_0, Cohort, Found, Place, Timeline, date_of
from jaxregret.model.course import Window
from jaxregret.model.readback import LeftOut
from jaxregret.model.rules import MOST_DAYS

_ENOUGH = 0.25  # The share of every arm that has finished the default window.
_FEW_DAYS = 7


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
            f"{quoted(ordered.name)} is missing, or stands for no date, in some rows with an amount",
            f"Fill it in{without * (export.sales is not export.people)}",
        )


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


def _default(export: Export, timeline: Timeline, end: int) -> Window:
    """Tests of their own share the longest one, of which each takes what it has reached."""
    if len(dates := {cohort.date for cohort in timeline.cohorts}) == 1:
        return Window(min(end - min(dates), MOST_DAYS), end, is_given=False, is_common=True)
    tests = defaultdict(list)
    for cohort in timeline.cohorts:
        tests[cohort.segment if export.are_tests else None].append(cohort)
    last_sale = max(timeline.orders_by_day, default=0)
    days = max(_longest(cohorts, end, last_sale) for cohorts in tests.values())
    return Window(min(days, MOST_DAYS), end, is_given=False, is_common=False)


def _trusted_end(export: Export, timeline: Timeline, days: int, end: int) -> int:
    """The first date that nobody has lived through, as far as the orders show."""
    starts = [cohort.start for cohort in timeline.cohorts]
    full = last_full_date(timeline.rows_by_date, min(starts), end - 1) + 1
    if full == end or max(starts) + days <= full:
        return end
    stop, is_far = f"The orders all but stop after {date_of(full - 1)}", end - full > _FEW_DAYS
    # Where that would leave nothing to forecast, a few quiet days do little harm.
    if max(starts) + days <= end and (export.layout.as_of or not is_far):
        if is_far:
            export.sales.table.notes.append(
                f"{stop}. If the export ends there, give that day as {option('as_of')}."
            )
        return end
    export.steps.append(
        f"{stop}, as where an export is cut off, so later days count as still to come."
    )
    return full


def _cut(export: Export, timeline: Timeline, window: Window) -> Iterator[str]:
    later = [found for day, found in timeline.orders_by_day.items() if day >= window.days]
    lost, every = (
        sum(own.orders for own in some) for some in (later, timeline.orders_by_day.values())
    )
    if not window.is_given and 2 * lost > every:
        yield (
            f"Most orders come more than {counted(window.days, 'day')} after the assignment, which few "
            f"customers have had yet. Say how many days count with {option('window')}."
        )
    export.window, timeline.window = window, window.days
    if later:
        what = f"{counted(lost, 'order')} from after the window"
        export.left_out.append(LeftOut(what, sum(own.revenue for own in later)))
    why = "" if window.is_given else ", the longest that enough customers have finished"
    export.steps.append(
        f"The window is {counted(window.days, 'day')} from each customer's assignment{why}. "
        f"The data runs to {date_of(window.end - 1)}."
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

    cohorts = timeline.cohorts
    latest = max([*timeline.rows_by_date, *(cohort.date for cohort in cohorts)])
    end = 1 + (latest if as_of is None else as_of.toordinal() - DAY_0)
    if given is None:
        if (window := _default(export, timeline, end)).days > 0:
            yield from _cut(export, timeline, window)
        return
    end = _trusted_end(export, timeline, given, end)
    if {own.arms for own in cohorts if own.start < end} != {own.arms for own in cohorts}:
        yield f"In some arm nobody has had a whole day by {date_of(end - 1)}, so it is too early to forecast."
    else:
        yield from _cut(export, timeline, Window(given, end, is_given=True, is_common=False))
