"""The rows of an export's tables as one list in SQL, with what each paid and when."""

from collections.abc import Sequence

from jaxregret.files.exports import orders
from jaxregret.files.exports.rows import Rows
from jaxregret.files.tables import ids
from jaxregret.model.rules import MOST_ARMS

# A customer's `arms` has a bit for each arm that is compared, and these beyond them.
COMPARED = 2**MOST_ARMS - 1
OTHER_ARM, UNASSIGNED, BLANK_ARM, NO_ID = (2 ** (MOST_ARMS + at) for at in range(4))
DISAGREEING = -1  # The segment of a customer whose rows are in several.

_PAID = "if(is_unpaid, 0, if(takes_back, -amount, amount) * rate)"
_UNPAID = "(if(is_unpaid, amount, 0) + refund) * rate"


def is_kept(arms: str) -> str:
    """SQL for whether a customer with these bits counts in an arm."""
    return f"(bit_count({arms} & {COMPARED}) = 1 AND {arms} & {OTHER_ARM} = 0)"


def needs_text_ids(tables: Sequence[Rows]) -> bool:
    """Whether ids must be compared as text, which is slower than as numbers."""
    return not all(
        at.roles.id is not None and at.guests is None and ids.is_integer(at.table, at.roles.id)
        for at in tables
    )


def sales_in(rows: Rows, tables: Sequence[Rows]) -> str:
    """SQL for every row of one of the tables, with the lines of an order as one."""
    # The first of two tables may hold the currency of each customer's orders.
    scale = "NULL::DOUBLE" if rows is tables[-1] else "rate"
    source = f"({rows.source(ids_as_text=needs_text_ids(tables))})"
    if rows.has_lines:
        source += f" ANTI JOIN {rows.lines}_orders USING (order_id)"
    values = {key: own.counted(key) for key, own in rows.carried.items()}
    is_copy = "is_repeat" if rows.repeats == orders.SAME_ROW else "false"
    of_lines = "".join(
        f", {own.over_lines}({values[key]}) FILTER (NOT {is_copy})"
        for key, own in rows.carried.items()
    )
    single = f"""
        SELECT customer, arms, segment, stratum, test, {_PAID} AS paid, {_UNPAID} AS unpaid,
            {scale} AS scale, assigned_at, ordered_at, orders
            {"".join(f", {x} AS {key}" for key, x in values.items())}
        FROM ({rows.meant(source)})"""
    if not rows.has_lines:
        return single
    return f"""{single} UNION ALL
        SELECT customer, bit_or(arms), min(segment), min(stratum), test,
            sum(if(is_repeat, 0, {_PAID})), sum(if(is_repeat, 0, {_UNPAID})), NULL,
            min(assigned_at), min(ordered_at), max(orders) {of_lines}
        FROM ({orders.marked_lines(rows)}) GROUP BY order_id, customer, test"""


def all_sales(tables: Sequence[Rows]) -> str:
    """`sales_in` all the tables."""
    return " UNION ALL BY NAME ".join(sales_in(rows, tables) for rows in tables)


def labels_of(rows: Rows, *, needs_id: bool = True) -> str:
    """SQL for a customer's `arms`, `segment` and `stratum`, in a grouping of the first table's rows.

    Each aggregate costs memory for every id, so only those that are needed run.
    """
    no_id = f" | if(customer IS NULL AND bit_or(arms) > 0, {NO_ID}, 0)"
    segment = stratum = "NULL::TINYINT"
    if rows.has("segment"):
        segment = f"if(min(segment) <> max(segment), {DISAGREEING}, min(segment))"
    if rows.has("stratum"):
        stratum = "min(stratum)"
    return f"""bit_or(arms) {no_id * needs_id} AS arms,
        {segment} AS segment, {stratum} AS stratum"""


def amounts_of(rows: Rows, scale: str = "1") -> str:
    """The same for their `amount` and `orders`, the `unpaid` amount, and whether they were `idle`."""
    amount, unpaid = "sum(paid)", "sum(unpaid)" if rows.has_unpaid else "0::DOUBLE"
    idle = "sum(paid) = 0"
    counted = "count(if(paid > 0, true, NULL))"  # Quicker than count_if, whose sums have 128 bits.
    if rows.roles.order_count is not None:
        counted = "sum(if(paid > 0, orders, 0))"
    if rows.has_refund_rows:
        if rows.has_unpaid:  # A negative row first takes back a sale that is already left out.
            amount = f"(sum(paid) + greatest(least({unpaid}, -sum(least(paid, 0))), 0))"
        # Sales and refunds that cancel can leave a rounding error, which is no purchase.
        amount = f"if(abs({amount}) > 1e-12 * max(abs(paid)), {amount}, 0)"
        idle = "max(abs(paid)) = 0"
    return f"""{amount} * {scale} AS amount, {counted} AS orders,
        {unpaid} * {scale} AS unpaid, {idle} AND {unpaid} = 0 AS idle"""
