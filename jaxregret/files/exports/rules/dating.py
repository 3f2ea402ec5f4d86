"""Which columns say when each customer was assigned, and when each order was made?"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from re import Pattern

from jaxregret.caller import option
from jaxregret.errors import InputError
from jaxregret.files.exports import vocabulary as words
from jaxregret.files.exports.export import DateColumn, Export
from jaxregret.files.exports.roles import Roles
from jaxregret.files.exports.rows import Rows
from jaxregret.files.tables import dates

_OPTIONS = ("assigned_at", "ordered_at", "as_of", "window")
_FEWEST_IDLE = 3  # Rows without an amount, to show what a column holds for those.
_HARDLY_ANY = 0.1  # A share of those rows.


def one_date() -> str:
    """The advice that settles most doubts about the dates of assignment."""
    return f"one date for everybody with {option('assigned_at', 'YYYY-MM-DD')}"


def both_dates(export: Export) -> str:
    """The options that are still needed to vouch for both columns of dates."""
    unnamed = {
        key: own.name for key, own in export.dates.items() if not getattr(export.layout, key)
    }
    return " and ".join(map(option, unnamed, unnamed.values()))


def _common_start(export: Export) -> datetime | None:
    """The one date for everybody, if that was given in place of a column."""
    text = export.layout.assigned_at
    if not text or any(rows.table.matching([text]) for rows in export.tables):
        return None
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        return None


def _dates_called(roles: Roles, *usual: Pattern[str]) -> list[int]:
    """In the order of the patterns, and for each a column with a time before one with only a day."""
    found = (filter(roles.may_hold_dates, roles.called(pattern)) for pattern in usual)
    return [at for own in found for at in sorted(own, key=lambda at: not roles.has_clock(at))]


def _idle_share(roles: Roles, column: int) -> float | None:
    """The share of the rows without an amount in which a column is filled, if there are enough."""
    amount = roles.converted if roles.revenue is None else roles.revenue
    pairs = () if amount is None else zip(roles.cells[column], roles.cells[amount], strict=True)
    filled = [bool(cell) for cell, paid in pairs if not re.search("[1-9]|^[ty]", paid)]
    return sum(filled) / len(filled) if len(filled) >= _FEWEST_IDLE else None


def _is_only_for_sales(roles: Roles, column: int) -> bool:
    return (share := _idle_share(roles, column)) is not None and share < _HARDLY_ANY


def _assignment(export: Export) -> DateColumn | None:
    people, name = export.grouped[0], export.layout.assigned_at
    if name == "":
        return None
    if name is not None:
        rows = next((own for own in export.grouped if own.table.matching([name])), people)
        try:
            return DateColumn(rows, rows.table.column(name))
        except InputError as error:
            advice = f"{option('assigned_at')} takes a column, or a date such as 2024-01-31."
            raise InputError(f"{advice} {error}") from None
    for rows in export.grouped:
        # Among orders, what was sent is the parcel.
        usual = words.ASSIGNED_AT + (words.SENT_AT,) * (rows is export.people)
        for at in _dates_called(rows.roles, *usual):
            if not _is_only_for_sales(rows.roles, at):
                return DateColumn(rows, at)
    if people is export.people:
        for at in _dates_called(people.roles, words.ANY_TIME):
            if not _is_only_for_sales(people.roles, at):
                return DateColumn(people, at, is_plain=False)
    return None


def ordering(export: Export) -> DateColumn | None:
    """The column that says when each order was made."""
    rows, roles, name = export.sales, export.sales.roles, export.layout.ordered_at
    if name is not None:
        return DateColumn(rows, rows.table.column(name)) if name else None
    is_orders = rows is not export.people
    general = _dates_called(roles, words.CREATED_AT, words.ANY_TIME, words.PAID_AT)
    of_sales = [at for at in general if is_orders or _is_only_for_sales(roles, at)]
    if usual := _dates_called(roles, *words.ORDERED_AT) + of_sales:
        # If those who bought nothing have one too, it may be that of a first or last purchase.
        is_plain = is_orders or (_idle_share(roles, usual[0]) or 0) < _HARDLY_ANY
        return DateColumn(rows, usual[0], is_plain)
    others = [
        at
        for at in filter(roles.holds_dates, roles.others)
        if (is_orders or _is_only_for_sales(roles, at))
        and not roles.is_called(at, words.NO_ORDER_TIME, *words.ASSIGNED_AT, words.SENT_AT)
    ]
    possible = _dates_called(roles, words.ANY_TIME) + others
    return DateColumn(rows, possible[0], is_plain=False) if possible else None


def _columns(export: Export, *, has_start: bool) -> dict[str, DateColumn]:
    assigned, ordered = None if has_start else _assignment(export), ordering(export)
    if assigned and ordered and assigned[:2] == ordered[:2]:
        if export.layout.assigned_at and export.layout.ordered_at:
            both = f"{option('assigned_at')} and {option('ordered_at')}"
            raise InputError(f"{both} must name different columns.")
        assigned, ordered = (assigned, None) if export.layout.assigned_at else (None, ordered)
    found = {"assigned_at": assigned, "ordered_at": ordered}
    return {keyword: column for keyword, column in found.items() if column}


def _read(rows: Rows, columns: dict[str, DateColumn], *, in_utc: bool) -> None:
    own = {key: column.at for key, column in columns.items() if column.rows is rows}
    try:
        moments = dates.moments_of(rows.table, list(own.values()), in_utc=in_utc)
    except InputError as error:
        keyword = "assigned_at" if "assigned_at" in own else "ordered_at"
        other = f"give {one_date()}, or " * (keyword == "assigned_at")
        raise InputError(f"{error} Or {other}ignore them with {option(keyword, '')}.") from None
    rows.times |= zip(own, moments, strict=True)


def _beside_totals(export: Export, given: Sequence[str]) -> Iterator[str]:
    if export.sales.roles.count is not None and given:
        yield f"{', '.join(map(option, given))} cannot go with rows of totals."
    elif export.people.roles.count is not None and "as_of" in given:
        yield f"{option('as_of')} cannot go with totals, which do not say when each customer entered."


def dated_rows(export: Export) -> Iterator[str]:
    """Give the rows their times, where both dates are known, or the orders' and the test's end."""
    layout, start = export.layout, _common_start(export)
    given = [key for key in _OPTIONS if getattr(layout, key)]
    yield from (refused := list(_beside_totals(export, given)))
    if refused or export.sales.roles.count is not None:
        return
    columns, notes = _columns(export, has_start=start is not None), export.sales.table.notes
    if "ordered_at" not in columns:
        if given:
            yield f"{option(given[0])} needs the orders' dates. Name them with {option('ordered_at')}."
        elif columns and layout.ordered_at is None and export.sales is not export.people:
            notes.append(f"Every order counts, unless {option('ordered_at')} names their dates.")
        return
    if start is None and "assigned_at" not in columns:
        if layout.window:
            yield (
                f"{option('window')} starts at each customer's assignment. Name that column, or give "
                f"{one_date()}."
            )
            return
        if layout.ordered_at and not layout.as_of:
            yield f"{option('ordered_at')} needs {option('assigned_at')} or {option('as_of')}."
        elif layout.assigned_at is None and columns["ordered_at"].is_plain:
            notes.append(
                "Nothing says when customers were assigned, so orders from before that would count. "
                f"{option('assigned_at')} takes a column, or one date for everybody."
            )
        if not layout.as_of:
            return

    # Beside a date without a zone, a time is taken as it stands on its own clock.
    in_utc = all(column.rows.roles.has_zone(column.at) for column in columns.values())
    in_utc &= "assigned_at" in columns if start is None else start.tzinfo is not None
    for rows in export.grouped:
        _read(rows, columns, in_utc=in_utc)
    if start is not None:
        seconds = (start if in_utc else start.replace(tzinfo=UTC)).timestamp()
        export.grouped[0].times["assigned_at"] = f"{seconds!r}::DOUBLE"
    export.dates = columns
