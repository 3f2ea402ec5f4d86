"""From a timeline in DuckDB to its customers in NumPy, for cost columns and for targeting."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, counted, money, quoted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.ledgers import NO_WINDOW, Codes, members
from jaxregret.files.exports.sales import amounts_of
from jaxregret.files.exports.timeline import Timeline
from jaxregret.model.arrays import HostArray
from jaxregret.model.customers import Customers
from jaxregret.model.records import Outlays

_FEWEST_FINISHED = 0.1  # Of every arm, for rules to be fitted on those alone.


def _of_orders(export: Export, timeline: Timeline) -> list[HostArray]:
    """Who has orders that count, and their amounts, numbers and costs."""
    costs = "".join(
        f", coalesce(sum({own.key}), 0)" for own in export.cost_columns if own.of_orders
    )
    # A row without an amount has no place, and so only its day tells.
    in_time = f"place IS NOT NULL OR coalesce(day >= 0 AND day < '{timeline.window}'::DOUBLE, true)"
    return timeline.fetch(f"""
        SELECT * EXCLUDE (unpaid, idle) FROM (
            SELECT who, {amounts_of(export.sales)} {costs} FROM {timeline.placed}
            WHERE who >= 0 AND NOT {timeline.is_outside} AND ({in_time}) GROUP BY who)""")


def _finished(export: Export, customers: Customers, has_finished: HostArray) -> Customers:
    if has_finished.all():
        return customers
    arms = len(export.arms)
    shares = np.bincount(customers.arm, has_finished, arms) / np.bincount(customers.arm, None, arms)
    if shares.min() < _FEWEST_FINISHED:
        raise InputError(
            "Too few customers have finished the window to find rules from, and one customer's sales "
            f"cannot be forecast. Wait, or give a shorter {option('window')}."
        )
    export.steps.append(
        f"The rules rest on the {counted(has_finished.sum(), 'customer')} who have finished."
    )
    return customers.where(has_finished)


def customers_of(
    export: Export, timeline: Timeline, codes: Codes, cap: float | None, price: float
) -> tuple[Customers, Customers | None]:
    """All who have a row and, if there are features, those of them who have finished the window."""
    own_costs = [column.key for column in export.cost_columns if not column.of_orders]
    covariates = [own.key for own in export.covariates] if export.features else []
    window = export.window or NO_WINDOW
    keys = [*own_costs, *export.features, *covariates]
    who, segment, cell, lived, *found = members(export, timeline, codes, window, keys)
    buyers, *of_buyers = _of_orders(export, timeline)

    def for_all(values: HostArray) -> HostArray:
        return np.bincount(buyers, values, who.max() + 1).take(who)

    amount, orders, *order_costs = map(for_all, of_buyers)
    amount = np.minimum(amount, 1 if export.is_flags else np.inf if cap is None else cap)
    orders = np.maximum(amount, 0) if export.is_conversions else orders * (amount > 0)
    costs = [order_costs.pop(0) if own.of_orders else found.pop(0) for own in export.cost_columns]
    outlays = np.nan_to_num(np.reshape(costs, (len(costs), len(who))).T)
    stratum, arm = np.divmod(cell, len(export.arms))
    features = list(export.features.values())
    everyone = Customers(
        arm,
        segment,
        stratum,
        price * amount,
        orders,
        outlays,
        features,
        found[: len(features)],
        found[len(features) :],
    )
    return everyone, _finished(export, everyone, lived >= window.days) if features else None


def cost_sentences(
    export: Export, names: Sequence[str], outlays: Outlays, revenue: HostArray
) -> Iterator[str]:
    """What each cost column comes to in the whole test, whose arms have this `revenue` per customer."""
    by_column = outlays.price[0] * (outlays.base[0] + outlays.slope[0] * revenue[:, None])
    for column, means in zip(export.cost_columns, by_column.T, strict=True):
        each = (f"{money(mean)} in {quoted(name)}" for name, mean in zip(names, means, strict=True))
        price = "" if column.price == 1 else f", at {column.price:g} each,"
        yield f"Per customer, {quoted(column.name)}{price} has cost {', '.join(each)}."
