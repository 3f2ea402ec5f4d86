"""The steps from an export's tables to what the test saw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxregret.errors import InputError
from jaxregret.files.exports import rules
from jaxregret.files.exports.assigning import assign
from jaxregret.files.exports.export import Export, Rule
from jaxregret.files.exports.groups import Grouping
from jaxregret.files.exports.layout import Layout, Pricing
from jaxregret.files.exports.ledgers import Codes
from jaxregret.files.exports.one_by_one import cost_sentences, customers_of
from jaxregret.files.exports.reading_back import capping, read_back
from jaxregret.files.exports.refining import Refined, refine
from jaxregret.files.exports.rows import Rows
from jaxregret.files.exports.rules.rows import readable
from jaxregret.files.tables.table import Table
from jaxregret.model.arrays import HostArray
from jaxregret.model.observed import Actions, Observed, Prices
from jaxregret.model.outlays import moments, outlays_of
from jaxregret.model.records import Arms, Outlays
from jaxregret.model.spread import FEWEST_ROWS, squares_at


def _questions(export: Export, chosen: Sequence[Rule]) -> Iterator[str]:
    for rule in chosen:
        try:
            yield from rule(export)
        except InputError as error:
            yield from error.args


def _interpret(
    table: Table, sales: Table | None, layout: Layout, pricing: Pricing
) -> tuple[Export, Grouping]:
    """Run every rule that can run, and ask all their questions at once."""
    roles = assign(table, sales, layout)
    tables = {own: Rows(own) for own in dict.fromkeys(roles)}
    export = Export(layout, pricing, tables[roles[0]], tables[roles[1]])
    unnamed = [question for own in tables for question in own.questions]
    faults = [fault for rows in tables.values() for fault in readable(rows)]
    questions = [*unnamed, *faults, *_questions(export, () if faults else rules.ON_ROWS)]
    if unnamed or faults or not export.arms:
        raise InputError(*questions)
    grouping = Grouping(export.grouped, export.timeline, layout.cap, once=export.is_flags)
    export.groups = grouping.groups
    if questions := [*questions, *_questions(export, rules.ON_CUSTOMERS)]:
        raise InputError(*questions)
    return export, grouping


def _spread_of_rows(rows: Rows) -> float | None:
    """The prices' variance over their squared mean, from how the mean price varies between totals."""
    found = rows.table.query(f"""
        SELECT sum(squared_means * rate * rate) / power(sum(revenue * rate) / sum(buyers), 2) - sum(buyers),
            sum(selling) - 1
        FROM ({rows.meant(rows.tally)}) WHERE NOT is_unpaid GROUP BY arms
        HAVING sum(buyers) > 0 AND sum(revenue) > 0""").fetchall()
    scatter, freedom = np.sum(found, axis=0) if found else (0, 0)
    return max(scatter, 0) / freedom if freedom >= FEWEST_ROWS else None


def _totals(export: Export) -> tuple[Codes, HostArray, HostArray]:
    """The codes of the segments and strata, `[4, segments, strata, arms]` totals, and the largest amounts."""
    kept = export.kept
    segments, of_segment = np.unique([group.segment or 0 for group in kept], return_inverse=True)
    periods = [0 if export.period is None else group.stratum or 0 for group in kept]
    strata, of_stratum = np.unique(periods, return_inverse=True)
    places: Any = of_segment, of_stratum, [group.arm or 0 for group in kept]
    figures = [[group.customers, group.buyers, group.revenue, group.squares] for group in kept]
    totals = np.zeros((len(segments), len(strata), len(export.arms), 4))
    np.add.at(totals, places, np.array(figures, float))
    largest = np.zeros((len(segments), len(export.arms)))
    np.maximum.at(largest, places[::2], [group.largest for group in kept])
    if export.sizes is not None:
        # Those without a row are added, and those who were left out stay out.
        totals[0, 0, :, 0] += export.unlisted
    # Twelve digits hide the order in which threads happened to add.
    totals[..., 2:] = np.char.mod("%.12g", totals[..., 2:]).astype(float)
    order = list(export.order)
    codes = Codes(segments.tolist(), strata.tolist())
    return codes, np.moveaxis(totals, -1, 0)[..., order], largest[:, order]


def _orders(export: Export, codes: Codes, conversions: HostArray) -> HostArray:
    """The buyers' orders, `[segments, arms]`. Where there are no amounts, those are the `conversions`."""
    if export.is_conversions:
        return conversions
    orders, kept = np.zeros_like(conversions), export.kept
    segments = np.searchsorted(codes.segments, [group.segment or 0 for group in kept])
    np.add.at(
        orders,
        (segments, np.array([group.arm or 0 for group in kept])),
        [group.orders for group in kept],
    )
    return orders[:, list(export.order)]


def _per_buyer(orders: HostArray, buyers: HostArray) -> HostArray | None:
    """None where nobody has more than one."""
    if np.allclose(orders, buyers) or not buyers.any():
        return None
    return np.where(buyers > 0, orders / np.maximum(buyers, 1), orders.sum() / buyers.sum())


def _means(totals: HostArray) -> HostArray:
    return totals[2] / np.where(totals[0] > 0, totals[0], 1)


def _outlays(export: Export, sums: HostArray, totals: HostArray) -> Outlays | None:
    if not export.cost_columns:
        return None
    prices, of_orders = map(np.array, zip(*(own[2:] for own in export.cost_columns), strict=True))
    return outlays_of(sums, 1.0 * prices, of_orders, _means(totals))


def read_export(table: Table, sales: Table | None, layout: Layout, pricing: Pricing) -> Observed:
    """One campaign, or one a segment. `sales` is the table of orders, if they have their own."""
    export, grouping = _interpret(table, sales, layout, pricing)
    if not export.kept:
        raise InputError("No customer is left in any arm.")
    codes, totals, largest = _totals(export)
    names, roles = tuple(export.arms[at] for at in export.order), export.sales.roles
    prices: list[Prices | None] = [grouping.prices(arm) for arm in export.order]
    price, spread = 1.0, None
    if roles.count is not None:
        largest, prices = np.full_like(largest, np.nan), [None] * len(names)
    if export.is_conversions:
        price = pricing.price or 1.0
        export.steps.append(
            f"Each conversion is worth {price:g}."
            if pricing.price
            else "Figures are in conversions, each worth 1."
        )
        totals[3] = totals[3] if roles.count is None else totals[1]
        totals[2:], largest = (
            totals[2:] * np.reshape([price, price**2], (2, 1, 1, 1)),
            largest * price,
        )
        prices = [own and own._replace(amounts=own.amounts * price) for own in prices]
    elif roles.count is not None and roles.squares is None:
        spread = _spread_of_rows(export.sales)
        totals[3] = squares_at(totals[1], totals[2], 1 if spread is None else spread)
        if spread is not None:
            shape = f"{1 / spread:.2g}" if spread > 0.01 else "over 100"
            export.steps.append(
                f"The prices' spread is estimated from the rows' mean prices: a shape of {shape}."
            )
    if grouping.cap is not None:
        export.steps.append(capping(export, grouping.cap))
    sums, customers = None, None
    if export.timeline and (export.cost_columns or export.features):
        everyone, customers = customers_of(export, export.timeline, codes, grouping.cap, price)
        sums = moments(everyone, totals.shape[1:])
        sums[..., 0, 0] = totals[0]  # With those who have no row.
    whole, segments = refine(export, totals, codes, grouping.cap, price)
    if sums is not None and (
        outlays := _outlays(export, sums.sum(axis=0, keepdims=True), whole.totals)
    ):
        export.steps += cost_sentences(export, names, outlays, _means(whole.totals)[0])
    reading = read_back(export, names, totals, price)
    has_spread = export.is_conversions or roles.count is None or roles.squares is not None

    orders = _orders(export, codes, totals[2].sum(axis=1) / price)

    def observed(
        refined: Refined, joined: Callable[[HostArray], HostArray], largest: HostArray
    ) -> Observed:
        """`joined` adds up the segments that make one campaign."""
        used, counts = refined.totals, np.array([joined(own) for own in totals.sum(axis=2)])
        return Observed(
            Actions(names),
            Arms(*used[:3]),
            used[3] if has_spread or spread is not None else np.full_like(used[3], np.nan),
            np.arange(len(largest)) + 1,
            labels={"name": [table.name]},
            notes=[
                *reading.sentences(),
                *dict.fromkeys(note for own in export.tables for note in own.table.all_notes()),
            ],
            largest=largest,
            prices=prices,
            reading=reading,
            counted=Arms(*counts[:3]),
            orders=_per_buyer(joined(orders), counts[1]),
            cost_columns=[column.name for column in export.cost_columns],
            outlays=None if sums is None else _outlays(export, joined(sums), used),
            customers=customers,
            unreadable=refined.faults,
            courses=refined.courses,
            narrowing=refined.narrowing,
            differed_before=export.differed_before,
            is_conversions=np.full(len(largest), export.is_conversions),
            spread_is_estimated=spread is not None,
        )

    test = observed(
        whole, partial(np.sum, axis=0, keepdims=True), largest.max(axis=0, keepdims=True)
    )
    if not layout.by:
        return test
    places = np.unravel_index(codes.segments, list(map(len, export.segments)))
    labels = {
        table.names[column]: [values[at] for at in own.tolist()]
        for column, values, own in zip(export.people.roles.by, export.segments, places, strict=True)
    }
    parts = observed(segments, np.asarray, largest)
    return replace(parts, labels=labels, whole=test, are_tests=export.are_tests)
