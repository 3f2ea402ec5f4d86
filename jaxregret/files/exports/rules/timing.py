"""Which orders are results of the test? None from before a customer's assignment, or after the end."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import counted, quoted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.rules.dating import both_dates, one_date
from jaxregret.files.exports.timeline import (
    COUNTED,
    EARLY,
    WEEK,
    ZONES,
    Cohort,
    Found,
    Place,
    Timeline,
)
from jaxregret.model.readback import LeftOut

_ENOUGH_ORDERS = 5
_BEYOND_CHANCE = 4.0  # Standard deviations.
_HOUR = 3600  # Arms whose entries differ by less had the same time to buy.
_MEANINGS = {
    "assigned_at": "when each customer was assigned",
    "ordered_at": "when each order was made",
}


def _unreadable(export: Export) -> Iterator[str]:
    for keyword, column in export.dates.items():
        advice = (
            f"has a {quoted(column.name)} that cannot be read as a date. Write them all as "
            f"2024-01-31 09:00, or ignore that column with {option(keyword, '')}"
        )
        reason, table = (
            f"CASE WHEN isinf({column.rows.times[keyword]}) THEN ? END",
            column.rows.table,
        )
        yield from table.faults_at(reason, table.text(column.at), [advice])


def _differ(cohorts: Sequence[Cohort]) -> bool:
    """Whether one arm was assigned later than another, on average."""
    entries = []
    for arm in {cohort.arms for cohort in cohorts}:
        sizes, means, variances = np.array([own[-3:] for own in cohorts if own.arms == arm]).T
        mean = np.average(means, weights=sizes)
        variance = np.average(variances + (means - mean) ** 2, weights=sizes)
        entries.append((mean, variance / sizes.sum()))
    return any(
        abs(one - other) > max(_HOUR, _BEYOND_CHANCE * math.sqrt(noise + other_noise))
        for (one, noise), (other, other_noise) in combinations(entries, 2)
    )


def _orders(found: Mapping[Place, Found], *places: Place) -> int:
    return sum(found[place].orders for place in places if place in found)


def _pile_up(found: Mapping[Place, Found]) -> bool:
    """Whether the last hours before assignment have far more orders than the week before them."""
    usual = _orders(found, Place.WEEK_BEFORE) * ZONES / WEEK
    most = 1.5 * usual + _BEYOND_CHANCE * math.sqrt(usual) + _ENOUGH_ORDERS
    return _orders(found, Place.HOURS_BEFORE) >= most


def _doubts(export: Export, timeline: Timeline, found: Mapping[Place, Found]) -> Iterator[str]:
    """Why leaving out these orders could be wrong, the weightiest reason first."""
    layout, assigned = export.layout, export.dates.get("assigned_at")
    uses_entries = bool(found.keys() & {*EARLY, Place.ENTERED_AFTER})
    every = f"count orders whatever their date with {option('assigned_at', '')}"
    for keyword, column in export.dates.items():
        if not column.is_plain and (uses_entries or keyword == "ordered_at"):
            yield (
                f"If {quoted(column.name)} says {_MEANINGS[keyword]}, some orders lie outside the test. "
                f"Leave them out with {option(keyword, column.name)}, or ignore that column with "
                f"{option(keyword, '')}."
            )
    if not _orders(found, *COUNTED):
        yield (
            "No order lies between its customer's assignment and the test's end. Check the dates, "
            f"and {option('assigned_at')}, {option('ordered_at')} and {option('as_of')}."
        )
    if assigned and uses_entries and (unplaced := _orders(found, Place.UNASSIGNED)):
        yield (
            f"Some orders lie outside the test, but the customers of {counted(unplaced, 'order')} have no "
            f"{quoted(assigned.name)}, so theirs would all count. Fill it in, give {one_date()}, or {every}."
        )
    if (layout.assigned_at and layout.ordered_at) or not _orders(found, *EARLY):
        return
    confirm = f"If the times are right, pass {both_dates(export)}."
    if assigned and export.period is None and _differ(timeline.cohorts):
        yield (
            f"The arms differ in their {quoted(assigned.name)}, so one would have longer to buy than "
            f"another. Give {one_date()}. {confirm}"
        )
    if _pile_up(found):
        yield (
            f"{counted(_orders(found, Place.HOURS_BEFORE), 'order')} came within hours before the "
            "customer's assignment, so the clocks may be in different time zones. Write both times "
            f"with their offsets, or {every}. {confirm}"
        )


def _left_out(export: Export, found: Mapping[Place, Found]) -> Iterator[LeftOut]:
    after = f"after {export.layout.as_of}"
    for places, when in ((EARLY, "before the customer's assignment"), ((Place.AFTER,), after)):
        if own := [found[place] for place in places if place in found]:
            what = f"{counted(_orders(found, *places), 'order')} from {when}"
            yield LeftOut(what, sum(part.revenue for part in own))
    if later := found.get(Place.ENTERED_AFTER):
        yield LeftOut(f"{counted(later.customers, 'customer')} assigned {after}", later.revenue)


def orders_in_time(export: Export) -> Iterator[str]:
    """Leave out the orders that lie outside the test, and the customers who entered after its end."""
    if not export.arms or not (export.dates or any(rows.carried for rows in export.tables)):
        return
    ordered = export.dates.get("ordered_at")
    has_clock = ordered is not None and ordered.rows.roles.has_clock(ordered.at)
    timeline = Timeline(export.grouped, export.layout.as_of, has_clock=has_clock)
    found = timeline.found
    if Place.UNREADABLE in found:
        yield from _unreadable(export)
        return
    if any(place.is_outside for place in found):
        if doubt := next(_doubts(export, timeline, found), None):
            yield doubt
            return
        export.left_out += _left_out(export, found)
    export.timeline = timeline
    for keyword, column in export.dates.items():
        if column.is_plain:
            column.rows.roles.parts[keyword] = column.at
    if ordered and ordered.is_plain and (undated := _orders(found, Place.UNDATED)):
        export.steps.append(f"Counted {counted(undated, 'order')} without a date.")
