"""From a timeline in DuckDB to a ledger in NumPy, with the covariates that are safe to use."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, quoted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.sales import COMPARED
from jaxregret.files.exports.timeline import COUNTED, DAY, Place, Timeline, is_in
from jaxregret.model import covariates
from jaxregret.model.arrays import HostArray
from jaxregret.model.ledger import Ledger, Sales
from jaxregret.model.readback import EARLIER_SPEND

# Orders of the last hours may be results that another clock has put too early.
_HISTORY = Place.WEEK_BEFORE, Place.LONG_BEFORE
_ALL_BUT = 0.98
_MOST_SLOTS = 20_000_000


class Codes(NamedTuple):
    """The segments and the strata that count, each sorted."""

    segments: Sequence[int]
    strata: Sequence[int]


def uses_history(export: Export, timeline: Timeline) -> bool:
    """Whether there are earlier orders, which the user has not turned off."""
    return "" not in export.layout.covariate and bool(timeline.found.keys() & _HISTORY)


def _fetch(timeline: Timeline, query: str) -> list[HostArray]:
    return list(timeline.table.database.sql(query).fetchnumpy().values())


def _sales(export: Export, timeline: Timeline) -> tuple[Sales, Sales, HostArray]:
    """Those that count, the earlier ones, and who bought too late. All name the customer's `who`."""

    def fetch(columns: str, condition: str) -> list[HostArray]:
        return _fetch(
            timeline, f"SELECT who::INTEGER, {columns} FROM {timeline.placed} WHERE {condition}"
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


def _customers(export: Export, timeline: Timeline, codes: Codes) -> list[HostArray]:
    """Each customer's `who`, segment, cell, days lived and covariates."""
    table, window, lived = timeline.table, export.window, str(export.days)
    if window is not None and not window.is_common:
        start = f"ceil({timeline.start('assigned_at')} / {DAY})"
        lived = f"least(greatest({window.end} - {start}, 0), {window.days})"
    joins, places = "", {"segment": "0", "stratum": "0"}
    for key, known, is_used in zip(
        places, codes, (export.layout.by, export.period is not None), strict=True
    ):
        if is_used:
            listed = table.variable(f"{key}_codes", list(known), "BIGINT[]")
            joins += f""" JOIN (SELECT unnest({listed}) AS {key},
                generate_subscripts({listed}, 1) - 1 AS {key}_place) USING ({key})"""
            places[key] = f"{key}_place"
    arm = f"{np.argsort(export.order).tolist()}[bit_count((arms & {COMPARED}) - 1) + 1]"
    figures = [
        "own.rowid",
        places["segment"],
        f"{places['stratum']} * {len(export.arms)} + {arm}",
        lived,
    ]
    columns = [f"({sql})::INTEGER" for sql in figures] + [
        f"coalesce({own.key}, 'NaN')" for own in export.covariates
    ]
    return _fetch(
        timeline,
        f"SELECT {', '.join(columns)} FROM {timeline.entries} AS own {joins} WHERE {timeline.is_member}",
    )


def _given(
    export: Export, ledger: Ledger, columns: list[HostArray]
) -> Iterator[tuple[str, HostArray]]:
    for (name, _, is_category), values in zip(export.covariates, columns, strict=True):
        read = covariates.from_categories if is_category else covariates.from_numbers
        figures = list(read(values))
        is_missing = ~np.isfinite(values)
        if is_missing.any() and covariates.differs_by_arm(ledger, is_missing):
            raise InputError(
                f"{quoted(name)} is missing far more often in one arm than in another, so it may depend "
                f"on the test. {option('covariate')} takes only columns that were fixed before it."
            )
        if any(covariates.differs_by_arm(ledger, own) for own in figures):
            raise InputError(
                f"{quoted(name)} differs between the arms far beyond chance, so it is likely an outcome "
                f"of the test. {option('covariate')} takes only columns that were fixed before it."
            )
        if not figures:
            export.steps.append(f"{quoted(name)} sets too few customers apart to be used.")
        yield from ((name, own) for own in figures)


def _earlier(
    export: Export, ledger: Ledger, earlier: Sales, late: HostArray
) -> list[tuple[str, HostArray]]:
    figures = list(covariates.from_earlier_sales(earlier, len(ledger.cell)))
    if not figures:
        return []
    bought_later = np.zeros(len(ledger.cell), bool)
    bought_later[ledger.sales.customer] = bought_later[late] = True
    if bought_later[earlier.customer].mean() > _ALL_BUT:
        export.steps.append("Earlier spend is not used, as the table has it only for later buyers.")
    elif any(covariates.differs_by_arm(ledger, own) for own in figures):
        export.differed_before = True
    else:
        return [(EARLIER_SPEND, own) for own in figures]
    return []


def _rows(
    export: Export, fields: Sequence[HostArray], is_alone: HostArray, extent: tuple[int, ...]
) -> list[HostArray]:
    """The rows' segments, cells, days lived and copies. Those who are not alone share one with their like."""
    alone, alike = np.flatnonzero(is_alone), np.flatnonzero(~is_alone)
    kinds = np.ravel_multi_index([field.take(alike) for field in fields], extent)
    kinds, copies = np.unique(kinds, return_counts=True)
    if export.sizes is not None:  # Those without a row entered with everyone else.
        unlisted = np.subtract(export.sizes, export.by_arm("customers"))[list(export.order)]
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
    export: Export, timeline: Timeline, codes: Codes, cap: float | None, price: float
) -> tuple[Ledger, list[str]]:
    """The customers in these segments and strata, and the names of their covariates."""
    days, shape = export.days, (len(codes.strata), len(export.arms))
    if days * shape[0] * shape[1] > _MOST_SLOTS:
        raise InputError(
            f"The strata times the arms times the window's days are over the limit of {_MOST_SLOTS:,}. "
            f"Give wider {option('strata')}, or a shorter {option('window')}."
        )
    who, *columns = _customers(export, timeline, codes)
    timeline.drop(timeline.entries)
    sales, earlier, late = _sales(export, timeline)
    rows = np.full(
        1 + max(own.max(initial=0) for own in (who, sales.customer, earlier.customer, late)),
        -1,
        np.int32,
    )
    timeline.drop(timeline.placed)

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
    ledger = Ledger(
        shape, segment, cell, lived, copies, sales._replace(amount=price * sales.amount)
    )
    named = [*_earlier(export, ledger, earlier, late[late >= 0]), *_given(export, ledger, columns)]
    used = list(dict.fromkeys(name for name, _ in named))
    return ledger._replace(covariates=[own for _, own in named]), used
