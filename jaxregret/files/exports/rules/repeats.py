"""How often does an amount count that stands on several rows?"""

from collections.abc import Iterator

from jaxregret.caller import option
from jaxregret.errors import quoted
from jaxregret.files.exports import orders
from jaxregret.files.exports import vocabulary as words
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.rules.dating import ordering
from jaxregret.files.exports.sales import needs_text_ids

_ENOUGH_ORDERS = 3  # So many orders with one amount on every line are no coincidence.
_ENOUGH_CUSTOMERS = 5
_HARMLESS_COPIES = 0.01  # A share of the sales.


def no_copies_of_orders(export: Export) -> Iterator[str]:
    """Orders without an id are not there twice, as after a join or from exports that overlap."""
    rows, roles = export.sales, export.sales.roles
    has_no_order = export.layout.order_id is None and roles.order_id is None
    is_line = roles.called(words.ITEM) or roles.is_called(roles.revenue, words.ONE_LINE)
    if roles.id is None or roles.revenue is None or is_line or not has_no_order:
        return
    if (time := ordering(export)) is None or not roles.has_clock(time.at):
        return
    sales, copies = orders.copies(rows, time.at)
    if copies >= max(_ENOUGH_ORDERS, _HARMLESS_COPIES * sales):
        export.has_copies = True
        yield (
            f"{copies / sales:.0%} of the sales repeat another's customer, amount and {quoted(time.name)}. "
            f"Count each once with {option('order_id', time.name)}, or add every row with "
            f"{option('order_id', '')}."
        )


def repeated_orders(export: Export) -> Iterator[str]:
    """An order counts once, however many rows it has. Lines with amounts of their own add up."""
    rows = export.sales
    roles, is_vouched = rows.roles, bool(export.layout.order_id)
    if roles.order_id is None:
        return
    found = orders.gather_lines(rows, ids_as_text=needs_text_ids(export.grouped))
    if found is None or not (found.equal or found.with_copies or roles.order_id_is_time):
        return
    if roles.order_id_is_time:
        rows.repeats = orders.SAME_AMOUNT
        return
    is_total = roles.is_called(roles.revenue, words.WHOLE_ORDER)
    is_line = roles.is_called(roles.revenue, words.ONE_LINE) or roles.times is not None
    if 2 * found.equal > found.orders and not is_line:
        rows.repeats = orders.SAME_AMOUNT
        is_varied = found.equal >= _ENOUGH_ORDERS and found.amounts > 1
        has_one_line_each = found.with_copies == found.equal or not roles.called(words.ITEM)
        is_plain = found.equal == found.orders and (is_total or is_varied or has_one_line_each)
    else:
        rows.repeats = orders.SAME_ROW
        # With a quantity, a second unit would not be a second row.
        has_units = roles.times is not None or roles.called(words.QUANTITY, words.LINE_NUMBER)
        is_plain = not found.with_copies or bool(has_units)
    if not (is_plain or is_vouched):
        name = rows.table.names[roles.order_id]
        yield (
            f"Some orders, such as {quoted(found.example)}, have the same amount on several rows. "
            f"Count it once with {option('order_id', name)}, or add every row with {option('order_id', '')}."
        )


def _repeats_non_buyers(export: Export) -> bool:
    """Whether non-buyers have several rows too, while no buyer has a row without an amount."""
    rows = export.sales
    further_rows = sum(group.idle_rows - group.idle for group in export.kept)
    all_idle = sum(group.idle_rows for group in export.groups) >= rows.total(rows.kept).idle
    return rows is export.people and all_idle and further_rows >= _ENOUGH_CUSTOMERS


def no_total_on_every_row(export: Export) -> Iterator[str]:
    """Rows of visits or of items, with no order's id, do not repeat a total."""
    rows, roles = export.sales, export.sales.roles
    has_no_order = export.layout.order_id is None and roles.order_id is None
    if roles.id is None or export.is_flags or export.has_copies or not has_no_order:
        return
    of_visits = _repeats_non_buyers(export)
    of_items = roles.called(words.ITEM) and not roles.is_called(roles.revenue, words.ONE_LINE)
    several, equal, amounts = orders.repeated_amounts(rows) if of_visits or of_items else (0, 0, 0)
    # Items that are bought again have a few prices, and totals have many.
    is_total = equal == several if of_visits else 2 * equal > several and 2 * amounts > equal
    if is_total and equal >= _ENOUGH_CUSTOMERS:
        name = rows.table.names[roles.id]
        yield (
            "Buyers have the same amount on all their rows, so it may be a total. Count it once by "
            f"naming the order or the customer, as in {option('order_id', name)}, or add every row "
            f"with {option('order_id', '')}."
        )
