"""From a timeline in DuckDB to a ledger in NumPy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError
from jaxregret.files.exports.adjusting import Background
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.sales import COMPARED
from jaxregret.files.exports.timeline import COUNTED, Place, Timeline, is_in
from jaxregret.files.tables.connection import drop
from jaxregret.model.arrays import HostArray
from jaxregret.model.course import Window
from jaxregret.model.ledger import Ledger, Sales
from jaxregret.model.rules import DAY

# Orders of the last hours may be results that another clock has put too early.
_HISTORY = Place.WEEK_BEFORE, Place.LONG_BEFORE
_MOST_SLOTS = 20_000_000
NO_WINDOW = Window(1, 0, is_given=False, is_common=True)  # All that counts is then as one day.


class Codes(NamedTuple):
    """The segments and the strata that count, each sorted."""

    segments: Sequence[int]
    strata: Sequence[int]


def uses_history(export: Export, timeline: Timeline) -> bool:
    """Whether there are earlier orders, which the user has not turned off."""
    return "" not in export.layout.covariate and bool(timeline.found.keys() & _HISTORY)


def _sales(export: Export, timeline: Timeline) -> tuple[Sales, Sales, HostArray]:
    """Those that count, the earlier ones, and who bought too late. All name the customer's `who`."""

    def fetch(columns: str, condition: str) -> list[HostArray]:
        return timeline.fetch(
            f"SELECT who::INTEGER, {columns} FROM {timeline.placed} WHERE {condition}"
        )

    paid, has_history = "paid", uses_history(export, timeline)
    if export.sales.has_unpaid and export.sales.has_refund_rows:  # As `amounts_of` has it.
        left = (
            "1 + sum(unpaid) OVER (PARTITION BY who) / sum(least(paid, 0)) OVER (PARTITION BY who)"
        )
        paid = f"if(paid < 0, paid * greatest({left}, 0), paid)"
    counts = f"place IS NOT NULL AND NOT {timeline.is_outside}"
    is_late = f"{is_in(*COUNTED, Place.AFTER)} AND {timeline.is_outside}"
    return (
        Sales(*fetch(f"{'day' if export.window else 0}, {paid}", counts)),
        Sales(*fetch("day, paid", f"{has_history} AND {is_in(*_HISTORY)} AND day < 0")),
        fetch("true", f"{has_history} AND {is_late}")[0],
    )


def _among(timeline: Timeline, key: str, codes: Sequence[int]) -> str:
    """SQL that keeps the customers with one of these codes, and adds its place among them."""
    listed = timeline.table.variable(f"{key}_codes", list(codes), "BIGINT[]")
    places = (
        f"SELECT unnest({listed}) AS {key}, generate_subscripts({listed}, 1) - 1 AS {key}_place"
    )
    return f" JOIN ({places}) USING ({key})"


def members(
    export: Export, timeline: Timeline, codes: Codes, window: Window, keys: Sequence[str]
) -> list[HostArray]:
    """Each customer's `who`, segment, cell and days lived, and their values under these keys."""
    source, segment, lived = f"{timeline.entries} AS own", "0", str(window.days)
    cell = f"{np.argsort(export.order).tolist()}[bit_count((arms & {COMPARED}) - 1) + 1]"
    if export.layout.by:
        source, segment = source + _among(timeline, "segment", codes.segments), "segment_place"
    if export.period is not None:
        source += _among(timeline, "stratum", codes.strata)
        cell += f" + stratum_place * {len(export.arms)}"
    if not window.is_common:
        start = f"ceil({timeline.start('assigned_at')} / {DAY})"
        lived = f"least(greatest({window.end} - {start}, 0), {window.days})"
    columns = [f"({sql})::INTEGER" for sql in ("own.rowid", segment, cell, lived)]
    columns += [f"coalesce({key}, 'NaN')" for key in keys]
    return timeline.fetch(f"SELECT {', '.join(columns)} FROM {source} WHERE {timeline.is_member}")


def _rows(
    export: Export, fields: Sequence[HostArray], is_alone: HostArray, extent: tuple[int, ...]
) -> list[HostArray]:
    """The rows' segments, cells, days lived and copies. Those who are not alone share one with their like."""
    alone, alike = np.flatnonzero(is_alone), np.flatnonzero(~is_alone)
    kinds = np.ravel_multi_index([field.take(alike) for field in fields], extent)
    kinds, copies = np.unique(kinds, return_counts=True)
    if export.sizes is not None:  # Those without a row entered with everyone else.
        unlisted = np.take(export.unlisted, export.order)
        kinds = np.r_[kinds, np.arange(len(unlisted)) * extent[2] + fields[2].max()]
        copies = np.r_[copies, unlisted]
    shared = np.unravel_index(kinds, extent)
    return [
        *(
            np.concatenate([own.take(alone), rest], dtype=np.int32)
            for own, rest in zip(fields, shared, strict=True)
        ),
        np.concatenate([np.ones(len(alone)), copies]),
    ]


def ledger_of(
    export: Export,
    timeline: Timeline,
    codes: Codes,
    window: Window,
    cap: float | None,
    price: float,
) -> tuple[Ledger, Background]:
    """The customers in these segments and strata. This uses the timeline up."""
    days, shape = window.days, (len(codes.strata), len(export.arms))
    if days * shape[0] * shape[1] > _MOST_SLOTS:
        raise InputError(
            f"The strata times the arms times the window's days are over the limit of {_MOST_SLOTS:,}. "
            f"Give wider {option('strata')}, or a shorter {option('window')}."
        )
    who, *columns = members(export, timeline, codes, window, [own.key for own in export.covariates])
    drop(timeline.table.database, timeline.entries)
    sales, earlier, late = _sales(export, timeline)
    drop(timeline.table.database, timeline.placed)

    last = max(own.max(initial=0) for own in (who, sales.customer, earlier.customer, late))
    rows = np.full(last + 1, -1, np.int32)
    is_known = np.full(len(rows), bool(export.covariates))
    is_known[sales.customer] = is_known[earlier.customer] = True
    is_alone = is_known.take(who)
    rows[who.compress(is_alone)] = np.arange(np.count_nonzero(is_alone), dtype=np.int32)
    extent = len(codes.segments), shape[0] * shape[1], days + 1
    segment, cell, lived, copies = _rows(export, columns[:3], is_alone, extent)
    del who, columns[:3]

    def renumbered(own: Sales) -> Sales:
        customer = rows.take(own.customer)
        return own._replace(customer=customer).where(customer >= 0)

    sales, earlier, late = renumbered(sales).by_day(days), renumbered(earlier), rows[late]
    sales = sales if cap is None else sales.capped(cap)
    sales = sales._replace(amount=price * sales.amount)
    known = Background(columns, earlier, late[late >= 0])
    return Ledger(shape, segment, cell, lived, copies, sales), known
