"""From a timeline in DuckDB to a ledger in NumPy, with the covariates that are safe to use."""

from collections.abc import Iterator, Sequence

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


def uses_history(export: Export, timeline: Timeline) -> bool:
    """Whether there are earlier orders, which the user has not turned off."""
    return "" not in export.layout.covariate and bool(timeline.found.keys() & _HISTORY)


def _sales(export: Export, timeline: Timeline, days: int) -> Sales:
    """Earlier ones have a negative day, and those that are too late one beyond the window."""
    has_history = uses_history(export, timeline)
    rows = f"""
        SELECT who, paid, unpaid, CASE WHEN NOT {timeline.is_outside} THEN {"day" if export.window else 0}
            WHEN {is_in(*_HISTORY)} THEN if(day < 0, day, NULL)
            WHEN {is_in(*COUNTED, Place.AFTER)} THEN {days} END AS own_day
        FROM {timeline.placed} WHERE place IS NOT NULL"""
    paid = "paid"
    if export.sales.has_unpaid and export.sales.has_refund_rows:  # As `amounts_of` has it.
        own = f"OVER (PARTITION BY who, own_day BETWEEN 0 AND {days - 1})"
        paid = f"if(paid < 0, paid * greatest(1 + sum(unpaid) {own} / sum(least(paid, 0)) {own}, 0), paid)"
    kept = "IS NOT NULL" if has_history else f"BETWEEN 0 AND {days - 1}"
    found = timeline.table.database.execute(
        f"SELECT who::INTEGER, own_day::INTEGER, {paid} FROM ({rows}) WHERE own_day {kept}"
    )
    return Sales(*found.fetchnumpy().values())


def _customers(export: Export, timeline: Timeline, days: int) -> dict[str, HostArray]:
    """The columns `who`, `bit`, `lived`, `segment` and `stratum`, and the covariates."""
    window, lived = export.window, str(days)
    if window is not None and not window.is_common:
        lived = f"least(greatest({window.end} - ceil({timeline.start('assigned_at')} / {DAY}), 0), {days})"
    columns = {
        "who": "rowid::INTEGER",
        "bit": f"bit_count((arms & {COMPARED}) - 1)::TINYINT",
        "lived": f"{lived}::SMALLINT",
        "segment": "coalesce(segment, 0::TINYINT)",
        "stratum": "0::TINYINT" if export.period is None else "coalesce(stratum, 0)::SMALLINT",
        **{own.key: f"coalesce({own.key}, 'NaN')" for own in export.covariates},
    }
    selected = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    query = f"SELECT {selected} FROM {timeline.entries} WHERE {timeline.is_member}"
    return dict(timeline.table.database.execute(query).fetchnumpy())


def _places(codes: HostArray, known: Sequence[int]) -> HostArray:
    """Each code's index among the sorted `known` ones, or -1."""
    if len(known) == 1:
        return (codes == known[0]).astype(np.int8) - 1
    places = np.searchsorted(known, codes).astype(np.int32)
    return np.where(np.take(known, places, mode="clip") == codes, places, -1)


def _given(
    export: Export, ledger: Ledger, columns: dict[str, HostArray]
) -> Iterator[tuple[str, HostArray]]:
    for name, key, is_category in export.covariates:
        read = covariates.from_categories if is_category else covariates.from_numbers
        figures = list(read(columns.pop(key)))
        if any(covariates.differs_by_arm(ledger, own) for own in figures):
            raise InputError(
                f"{quoted(name)} differs between the arms far beyond chance, so it is likely an outcome "
                f"of the test. {option('covariate')} takes only columns that were fixed before it."
            )
        if not figures:
            export.steps.append(f"{quoted(name)} sets too few customers apart to be used.")
        yield from ((name, own) for own in figures)


def _earlier(export: Export, ledger: Ledger, sales: Sales) -> list[tuple[str, HostArray]]:
    earlier, rows = sales.where(sales.day < 0), len(ledger.copies)
    figures = list(covariates.from_earlier_sales(earlier, rows))
    if not figures:
        return []
    bought_later = np.zeros(rows, bool)
    bought_later[sales.customer[sales.day >= 0]] = True
    if bought_later[earlier.customer].mean() > _ALL_BUT:
        export.steps.append("Earlier spend is not used, as the table has it only for later buyers.")
    elif any(covariates.differs_by_arm(ledger, own) for own in figures):
        export.differed_before = True
    else:
        return [(EARLIER_SPEND, own) for own in figures]
    return []


def ledger_of(
    export: Export,
    timeline: Timeline,
    codes: tuple[Sequence[int], Sequence[int]],
    cap: float | None,
    price: float,
) -> tuple[Ledger, list[str]]:
    """The customers in these segments and strata, by their `codes`, and the covariates' names."""
    days, shape = export.window.days if export.window else 1, (len(codes[1]), len(export.arms))
    if days * shape[0] * shape[1] > _MOST_SLOTS:
        raise InputError(
            f"The strata times the arms times the window's days are over the limit of {_MOST_SLOTS:,}. "
            f"Give wider {option('strata')}, or a shorter {option('window')}."
        )
    sales, columns = _sales(export, timeline, days), _customers(export, timeline, days)
    segment, stratum = map(_places, (columns.pop("segment"), columns.pop("stratum")), codes)
    arm = np.argsort(export.order).astype(np.int32)[columns.pop("bit")]
    cell, who, lived = stratum * np.int32(shape[1]) + arm, columns.pop("who"), columns.pop("lived")

    # Customers of whom nothing more is known share a row with their like.
    is_known = np.full(1 + who.max(), bool(export.covariates))
    is_known[sales.customer] = True
    is_kept = (segment >= 0) & (stratum >= 0)
    alone, alike = is_kept & is_known[who], is_kept & ~is_known[who]
    extent = len(codes[0]), shape[0] * shape[1], days + 1
    kinds, counts = np.unique(
        np.ravel_multi_index((segment[alike], cell[alike], lived[alike]), extent),
        return_counts=True,
    )
    if export.sizes is not None:  # Those without a row entered with everyone else.
        unlisted = np.subtract(export.sizes, export.by_arm("customers"))[list(export.order)]
        kinds = np.r_[kinds, np.arange(shape[1]) * (days + 1) + lived.max()]
        counts = np.r_[counts, unlisted]
    segment, cell, lived = [
        np.concatenate([own[alone], shared], dtype=np.int32)
        for own, shared in zip((segment, cell, lived), np.unravel_index(kinds, extent), strict=True)
    ]
    rows = np.full(len(is_known), -1, np.int32)
    rows[who[alone]] = np.arange(np.count_nonzero(alone), dtype=np.int32)
    sales = sales._replace(customer=rows[sales.customer])
    sales = sales if is_kept.all() else sales.where(sales.customer >= 0)

    counted = sales.where((sales.day >= 0) & (sales.day < days)).by_day(days)
    counted = counted if cap is None else counted.capped(cap)
    count = np.concatenate([np.ones(np.count_nonzero(alone)), counts])
    ledger = Ledger(
        shape, segment, cell, lived, count, counted._replace(amount=price * counted.amount)
    )
    # Those without a row have no covariates either, so there are then none.
    named = [*_given(export, ledger, {key: own[alone] for key, own in columns.items()})]
    named = [*_earlier(export, ledger, sales), *named]
    used = list(dict.fromkeys(name for name, _ in named))
    return ledger._replace(covariates=[own for _, own in named]), used
