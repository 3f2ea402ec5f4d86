"""Orders that have several rows: repeats, line items and continuation lines."""

from typing import NamedTuple

from jaxregret.files.exports.rows import Rows

SAME_AMOUNT, SAME_ROW = "amount", "content"
_MOST_COMPARED = 250_000


class Repeats(NamedTuple):
    """Counts of the orders that have an amount on several rows.

    Attributes:
        equal: Those with one amount on all rows.
        amounts: How many different amounts those have.
        with_copies: Those in which two rows are equal in every cell.
    """

    orders: int
    equal: int
    amounts: int
    with_copies: int
    example: str


def gather_lines(rows: Rows, *, ids_as_text: bool) -> Repeats | None:
    """Set aside the rows of such orders, if there are any. A blank cell takes its order's value."""
    table = rows.table
    cells = ", ".join(f"c{at}" for at in range(len(table.names)))
    source = rows.source(ids_as_text=ids_as_text, more=f", hash({cells}) AS content")
    found = table.query(f"""
        SELECT order_id FROM ({source}) WHERE order_id IS NOT NULL GROUP BY ALL HAVING count(*) > 1""")
    if found.fetchone() is None:
        return None
    found.execute(f"CREATE TEMP TABLE {rows.lines}_orders AS FROM result")
    blanks = [key for key in (*rows.keys, "customer") if key != f"c{rows.roles.arm}"]
    filled = ", ".join(f"coalesce({key}, max({key}) OVER own) AS {key}" for key in blanks)
    lines = f"""
        SELECT * REPLACE ({filled}) FROM ({source}) SEMI JOIN {rows.lines}_orders USING (order_id)
        WINDOW own AS (PARTITION BY order_id)"""
    table.store(rows.lines, lines)
    rows.has_lines = True
    [counts] = table.query(f"""
        SELECT count(*), count(*) FILTER (equal), count(DISTINCT amount) FILTER (equal),
            count(*) FILTER (copied), coalesce(min(order_id) FILTER (equal OR copied), '')
        FROM (
            SELECT order_id, min(amount) AS amount, min(amount) = max(amount) AS equal,
                count(DISTINCT content) < count(*) AS copied
            FROM {rows.lines} WHERE amount > 0 AND {rows.kept}
            GROUP BY order_id, customer HAVING count(*) > 1
        )""").fetchall()
    return Repeats(*counts)


def repeated_amounts(rows: Rows) -> tuple[int, int, int]:
    """How many buyers have several amounts, how many of them one on all rows, and how many those are."""
    [counts] = rows.table.query(f"""
        SELECT count(*), count(*) FILTER (low = high), count(DISTINCT low) FILTER (low = high) FROM (
            SELECT min(amount) AS low, max(amount) AS high FROM ({rows.source()})
            WHERE amount <> 0 AND {rows.kept} GROUP BY customer HAVING count(*) > 1
        )""").fetchall()
    return counts


def copies(rows: Rows, time: int) -> tuple[int, int]:
    """How many of the first sales have a time, and how many of them repeat a customer, time and amount."""
    source = rows.source(more=f", c{time} AS moment")
    # An order may be listed under each test, and again whenever its status changes.
    labels = "".join(f", c{at}" for at in (*rows.roles.tests, *rows.roles.statuses))
    [counts] = rows.table.query(f"""
        SELECT count(*), count(*) - count(DISTINCT (customer, moment, amount {labels})) FROM (
            SELECT customer, moment, amount {labels} FROM ({source})
            WHERE amount > 0 AND customer IS NOT NULL AND moment IS NOT NULL AND {rows.kept}
            LIMIT {_MOST_COMPARED}
        )""").fetchall()
    return counts


class Twins(NamedTuple):
    """Counts of the customers who have a `marked` row.

    Attributes:
        with_sale: Those whose other rows add up to as much.
        with_twin: Those who have another row of the same amount.
        usual_share: How often other buyers have one amount twice.
    """

    marked: int
    with_sale: int
    with_twin: int
    usual_share: float


def twins(rows: Rows, is_marked: str) -> Twins:
    """How the rows for which the SQL holds go with the same customers' other sales."""
    is_sale = f"NOT {rows.meanings['takes_back']}"
    if "returns_units" in rows.keys:
        is_sale += f" AND ({is_marked} OR NOT returns_units)"
    [counts] = rows.table.query(f"""
        SELECT count(*) FILTER (marked > 0), count(*) FILTER (marked > 0 AND others >= marked - 0.005),
            count(*) FILTER (has_twin), coalesce(avg(is_double::INTEGER) FILTER (marked = 0), 0)
        FROM (
            SELECT sum(amount * marked) AS marked, sum(amount * others) AS others,
                bool_or(marked > 0 AND others > 0) AS has_twin, bool_or(others > 1) AS is_double
            FROM (
                SELECT customer, amount, count_if({is_marked}) AS marked, count_if(NOT {is_marked}) AS others
                FROM ({rows.source()}) WHERE amount > 0 AND {rows.kept} AND {is_sale}
                GROUP BY ALL
            ) AS amounts GROUP BY customer
        )""").fetchall()
    return Twins(*counts)


def marked_lines(rows: Rows) -> str:
    """SQL for those rows with their meanings, and whether each `is_repeat` of another."""
    # An order that is listed as paid and again as refunded is refunded.
    # One that failed and was then paid is paid.
    own = f"order_id, customer, takes_back, {rows.repeats}"
    rank = f"row_number() OVER (PARTITION BY {own} ORDER BY is_undone DESC, is_unpaid)"
    is_repeat = f"amount <> 0 AND {rank} > 1" if rows.repeats else "false"
    return f"SELECT *, {is_repeat} AS is_repeat FROM ({rows.meant(rows.lines)})"
