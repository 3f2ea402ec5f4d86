"""What did each customer cost? A column may belong to their orders, or to them, and may stand repeated."""

from collections.abc import Iterator
from typing import NamedTuple

from jaxregret.caller import Placeholder, option
from jaxregret.errors import InputError, quoted
from jaxregret.files.exports.export import CostColumn, Export
from jaxregret.files.exports.layout import is_money
from jaxregret.files.exports.rows import Carried, Rows
from jaxregret.files.tables import dates, numbers

_MOST_COLUMNS = 10
_STRAYS = 0.1  # The share of an orders' column that may stand beside no amount, as for free orders.


class _Pattern(NamedTuple):
    """How a column's values lie among the rows of each customer, or of each order.

    Attributes:
        is_repeated: Whether all who have it on several rows have one value on them.
        without_sale: Whether it is usual for a row to have a cost and no amount.
        is_log: Whether some have a cost on several rows, and no amount on any.
    """

    lowest: float
    highest: float
    is_flag: bool
    is_whole: bool
    is_repeated: bool
    without_sale: bool
    is_log: bool


def _pattern(rows: Rows, key: str, owner: str) -> _Pattern:
    [found] = rows.table.query(f"""
        SELECT coalesce(min(low), 0), coalesce(max(high), 0), coalesce(bool_and(is_flag), false),
            coalesce(bool_and(is_whole), true),
            coalesce(bool_and(low = high) FILTER (is_shared AND has_cost), false),
            coalesce(sum(unsold) > {_STRAYS} * sum(costs), false),
            count_if(is_shared AND has_cost AND is_idle) > 0
        FROM (
            SELECT min({key}) AS low, max({key}) AS high, bool_and({key} IN (0, 1)) AS is_flag,
                {owner} IS NOT NULL AND count({key}) > 1 AS is_shared, bool_or({key} <> 0) AS has_cost,
                count_if({key} <> 0 AND amount = 0 AND refund = 0) AS unsold, count_if({key} <> 0) AS costs,
                bool_and({key} = floor({key})) AS is_whole,
                bool_and(amount = 0) AS is_idle
            FROM ({rows.source()}) WHERE {rows.kept} GROUP BY {owner}
        )""").fetchall()
    return _Pattern(*found)


def _values(rows: Rows, at: int) -> str:
    """SQL for a column's numbers. A yes or a date is one event."""
    table, roles = rows.table, rows.roles
    if roles.holds_dates(at):
        is_no_date = f"regexp_matches({table.text(at)}, '{dates.PLACEHOLDER}')"
        return f"(NOT ({table.missing(at)} OR {is_no_date}))::DOUBLE"
    if roles.holds_flags(at) and not roles.holds_figures(at):
        sql = rows.flags(at)
    else:
        form = numbers.survey(table, [at])
        form = form._replace(decimal=form.decimal or rows.number_format.decimal)
        form.require_clear()
        sql = form.sql(table, at, any_currency=bool(roles.layout.exchange))
    reason = f"has a {quoted(table.names[at])} that is no number"
    if faults := table.faults_at(
        f"CASE WHEN NOT isfinite({sql}) THEN ? END", table.text(at), [reason]
    ):
        raise InputError(*faults)
    return sql


def _owner(export: Export, name: str) -> Rows:
    owners = [rows for rows in export.grouped if rows.table.matching([name])]
    if len(owners) > 1:
        raise InputError(f"Both tables have a column {quoted(name)}. Rename one.")
    return owners[0] if owners else export.sales


def _doubt(name: str, found: _Pattern) -> str | None:
    """Why a column cannot be taken for money."""
    if found.is_flag and found.highest:
        example = option("cost_column", {name: Placeholder("COST")})
        return (
            f"{quoted(name)} only says whether something happened. Give what that costs: {example}."
        )
    if found.lowest < 0 and found.highest <= 0:
        return (
            f"{quoted(name)} has only negative amounts. If those are costs, pass "
            f"{option('cost_column', {name: -1})}, and if they are income, "
            f"{option('cost_column', {name: 1})}."
        )
    return None


def _in_currency(
    export: Export, rows: Rows, name: str, price: float | None, found: _Pattern
) -> bool:
    """Whether a column is money, which follows the scale and the rates of exchange, and no count."""
    if found.is_flag:
        return False
    if not export.layout.exchange:
        if is_scaled := rows.roles.scale != 1 and is_money(price):
            export.steps.append(f"{quoted(name)} is taken to be in the same unit as the revenue.")
        return is_scaled
    if not is_money(price) and found.is_whole:
        raise InputError(
            f"{quoted(name)} holds whole numbers, which could be money in several currencies, or a count. "
            "Put its cost in the table, in each row's currency, and name that column without a price."
        )
    export.steps.append(f"{quoted(name)} is taken to be in the same currencies as the revenue.")
    return True


def _add(export: Export, rows: Rows, at: int, price: float | None) -> Iterator[str]:
    key, name = f"cost_{len(export.cost_columns)}", rows.table.names[at]
    rows.carried[key] = Carried(_values(rows, at))
    found, has_one_table = _pattern(rows, key, "customer"), export.people is export.sales
    if price is None and (doubt := _doubt(name, found)):
        yield doubt
    of_orders = rows is export.sales and not (has_one_table and found.without_sale)
    is_copied = (
        not of_orders
        and found.is_repeated
        and (found.is_flag or not (has_one_table and found.is_log))
    )
    on_each_line = rows.roles.order_id is not None and _pattern(rows, key, "order_id").is_repeated
    rows.carried[key] = rows.carried[key]._replace(
        over_lines="min" if on_each_line else "sum",
        over_rows=None if of_orders else "min" if is_copied else "sum",
        is_money=_in_currency(export, rows, name, price, found),
        needs_payment=of_orders and not found.is_flag,
    )
    export.cost_columns.append(CostColumn(name, key, 1 if price is None else price, of_orders))
    if on_each_line or is_copied:
        whose = "a customer" if is_copied else "an order"
        export.steps.append(
            f"{quoted(name)} is the same on all rows of {whose}, so it counts once."
        )


def cost_columns(export: Export) -> Iterator[str]:
    """Give the rows their costs. One that a join has copied to a customer's every row counts once."""
    if len(export.layout.cost_column) > _MOST_COLUMNS:
        raise InputError(f"{option('cost_column')} takes at most {_MOST_COLUMNS} columns.")
    for name, price in export.layout.cost_column.items():
        rows = _owner(export, name)
        at = rows.table.column(name)
        if at in rows.roles.parts.values() or any(
            own.name == rows.table.names[at] for own in export.cost_columns
        ):
            yield f"{quoted(name)} has a part already, so it cannot be a {option('cost_column')} too."
        else:
            yield from _add(export, rows, at, price)
