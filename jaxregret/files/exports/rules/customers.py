"""Is each id one person, and is everybody there?"""

from collections.abc import Iterator
from itertools import permutations

from jaxregret.caller import option
from jaxregret.errors import counted, listed, quoted
from jaxregret.files.exports import vocabulary as words
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.sales import (
    BLANK_ARM,
    COMPARED,
    DISAGREEING,
    NO_ID,
    OTHER_ARM,
    UNASSIGNED,
)
from jaxregret.files.tables import ids
from jaxregret.model import arm_labels

# An id with this many rows, and this many times the others', stands out.
_BUSY, _FAR_BUSIER = 10, 5
_MOST_MIXED = 0.5  # Of an arm's ids. Beyond it, those who are left say little about the arm.
_FEWEST_MATCHED, _ENOUGH_MATCHED = 0.1, 100  # A share of the orders, and a number of buyers.
_PROOF_OF_ID = 30  # Buyers.
_FEWEST_NEGATIVE, _FEWEST_STRIPPED = 5, 3


def everyone_has_an_id(export: Export) -> Iterator[str]:
    """No id is missing, and none has lost digits in a spreadsheet."""
    rows = export.grouped[0]
    if (at := rows.roles.id) is None:
        return
    table, per_row = rows.table, f"To count each row as a customer, pass {option('id', '')}"
    if any(group.arms & NO_ID for group in export.groups):
        without = option("where", f"{table.names[at]}!=")
        advice = f"has no usable id. {per_row}. To leave out those with none, pass {without}"
        yield from table.faults_at(
            f"CASE WHEN ({ids.key(table, at)}) IS NULL THEN ? END", parameters=[advice]
        )
    long = [cell for cell in rows.roles.filled(at) if cell.isdigit() and len(cell) > 15]
    if (
        len(set(long)) > _BUSY
        and len(set(long)) < len(long)
        and not any(cell[15:].strip("0") for cell in long)
    ):
        export.holds_several_tests = True  # That explains why ids are in several arms.
        yield (
            f"The ids in {quoted(table.names[at])} have only 15 digits left, as a spreadsheet rounds "
            f"them, so different customers share one. Export them as text. {per_row}."
        )


def ids_are_people(export: Export) -> Iterator[str]:
    """No id stands for many people, and few are in several arms. Those few are left out."""
    rows = export.grouped[0]
    named = [
        group for group in export.groups if group.busiest is not None and group.arms & COMPARED
    ]
    mixed = [group for group in export.groups if group.is_mixed]
    export.leave_out(mixed, lambda n: f"{counted(n, 'customer')} in more than one arm")
    per_row = f"count each row as a customer with {option('id', '')}"
    if named and rows.roles.id is not None:
        usual = sum(group.rows for group in named) / sum(group.customers for group in named)
        in_one_arm = max((group.most_rows for group in export.kept), default=1)
        top = max(named, key=lambda group: group.most_rows)
        is_no_one = words.fits(words.NO_ONE, top.busiest or "") and top.busiest != "1"
        others = usual if is_no_one else in_one_arm
        if top.most_rows >= max(_BUSY, _FAR_BUSIER * others):
            without = option("where", f"{rows.table.names[rows.roles.id]}!={top.busiest}")
            yield (
                f"The id {quoted(top.busiest)} has {top.most_rows:,} rows, so it may be a placeholder "
                f"for many customers. Leave them out with {without}, or {per_row}."
            )
    shares = zip(
        export.arms, export.by_arm("customers", mixed), export.by_arm("customers"), strict=True
    )
    for name, shared, seen in shares:
        if shared > _MOST_MIXED * seen and not export.holds_several_tests:
            restart = f" If each arm numbers its own customers, {per_row}."
            yield (
                f"{shared:,.0f} of the {seen:,.0f} ids in {quoted(name)} are in another arm too."
                f"{restart if len(export.grouped) == 1 else ''} If the table holds several tests, choose "
                f"one with {option('where')}."
            )
            return


def _zeros_were_lost(export: Export) -> bool:
    """Whether ids such as 007 in one table are 7 in the other."""
    samples = [
        set(own.roles.filled(at)) for own in export.grouped if (at := own.roles.id) is not None
    ]
    return any(
        len({cell.lstrip("0") for cell in own - other} & (other - own)) >= _FEWEST_STRIPPED
        for own, other in permutations(samples, 2)
    )


def orders_find_their_customers(export: Export) -> Iterator[str]:
    """A file of orders belongs to the test beside it. The orders that match nobody are left out."""
    if export.sales is export.people:
        return
    strays = [group for group in export.groups if not group.arms]
    is_filtered = bool(export.people.roles.where)
    among = " in the rows kept" if is_filtered else ""
    export.leave_out(strays, lambda n: f"{counted(n, 'order')} that matched nobody{among}", "rows")
    unmatched = sum(max(group.buyers, group.rows) for group in strays)
    matched = sum(group.customers - group.idle for group in export.groups if group.arms)
    share = matched / max(matched + unmatched, 1)
    is_few = share < _FEWEST_MATCHED / 10 or (share < _FEWEST_MATCHED and matched < _ENOUGH_MATCHED)
    # A test may be a small part of a shop, or of the first table.
    is_few &= not ((export.layout.id and matched >= _PROOF_OF_ID) or (is_filtered and matched))
    if unmatched and not is_few and _zeros_were_lost(export):
        yield (
            f"{counted(unmatched, 'order')} match nobody, and only one of the tables has ids that "
            "begin with 0. A spreadsheet may have dropped those zeros. Export the ids as text."
        )
    if unmatched and is_few:
        keyword = "id" if len(export.grouped) > 1 else "arm"
        examples = [
            f"{quoted(rows.table.names[at])} has {listed(rows.roles.examples(at, 3))}"
            for rows in export.tables
            if (at := rows.roles.parts.get(keyword)) is not None
        ]
        yield (
            f"Nearly none of the orders match: {counted(unmatched, 'order')} belong to nobody in the "
            f"test, and {counted(matched, 'customer')} have one. {', and '.join(examples)}. Name the "
            f"column that both tables share with {option(keyword)}, also if it is this one."
        )


def everyone_has_an_arm(export: Export) -> Iterator[str]:
    """Customers outside the test are left out. A blank arm could also be the control's, so it is asked."""
    outside = [group for group in export.groups if group.arms and not group.arms & COMPARED]
    others = [group for group in outside if group.arms & OTHER_ARM]
    unassigned = [group for group in outside if group.arms & (OTHER_ARM | UNASSIGNED) == UNASSIGNED]
    blank = [group for group in outside if group.arms & ~NO_ID == BLANK_ARM]
    export.leave_out(others, lambda n: f"{counted(n, 'customer')} in other arms")
    export.leave_out(
        unassigned,
        lambda n: f"{counted(n, 'customer')} in {listed(export.unassigned)}, which is no action",
    )
    export.leave_out(blank, lambda n: f"{counted(n, 'customer')} with no arm")
    rows = export.grouped[0]
    if blank and not export.layout.arms and (arm := rows.roles.arm) is not None:
        table, condition = rows.table, rows.table.missing(arm)
        if rows.roles.id is not None:
            example = table.variable("armless", blank[0].busiest, "VARCHAR")
            customer = ids.key(table, rows.roles.id, as_text=True)
            condition += f" AND ({customer}) IS NOT DISTINCT FROM {example}"
        advice = (
            "has no arm. Fill it in, or delete a totals row or a note. If such rows are outside the "
            f"test, pass {option('arms', ','.join(export.arms))}"
        )
        yield from table.faults_at(f"CASE WHEN {condition} THEN ? END", parameters=[advice])


def arms_are_real(export: Export) -> Iterator[str]:
    """No arm is a totals row or a slip of the pen, either of which could win."""
    rows = export.people
    if export.layout.arms or rows.roles.arm is None:
        return
    sums = rows.of_arms(len(export.arms))
    if rows.roles.count is None and not export.layout.customers:
        sizes = export.by_arm("customers")
    else:
        sizes = [arm.customers for arm in sums]
    revenues = [arm.revenue for arm in sums]
    if found := arm_labels.false_arm(export.arms, sizes, revenues, [arm.rows for arm in sums]):
        others = ",".join(name for at, name in enumerate(export.arms) if at != found[0])
        advice = f"{found[1]}, or pass {option('arms', others)}"
        condition = f"CASE WHEN {rows.meanings['arms']} = {1 << found[0]} THEN ? END"
        yield from rows.table.faults_at(condition, rows.table.text(rows.roles.arm), [advice])


def one_segment_each(export: Export) -> Iterator[str]:
    """A customer's rows agree on the segment."""
    if any(group.segment == DISAGREEING for group in export.kept):
        yield f"Some customers' rows disagree in a {option('by')} column. A customer belongs to one segment."


def non_buyers_are_there(export: Export) -> Iterator[str]:
    """Those who bought nothing have rows, or the arms' sizes come from elsewhere."""
    people, seen = export.people, export.by_arm("customers")
    yield from (net := list(_net_of_costs(export)))
    if export.layout.customers:
        least = seen if export.sales.roles.count is None else export.by_arm("buyers")
        export.sizes = arm_labels.stated_sizes(export.layout.customers, export.arms, least)
    elif people.roles.count is not None and people is not export.sales:
        export.sizes = [arm.customers for arm in people.of_arms(len(seen))]
        for name, size, buyers in zip(export.arms, export.sizes, seen, strict=True):
            if size < buyers:
                yield f"{quoted(name)} has {size:,.0f} customers, but {buyers:,.0f} have an order."
    elif people.roles.count is None and people is export.sales and export.kept and not net:
        sizes = export.by_arm("customers", export.kept)
        idle = sum(group.idle for group in export.kept) + export.unconverted
        all_are_orders = not people.total(f"{people.kept} AND NOT has_order").rows
        if arm_labels.looks_like_orders(sizes, idle) or (all_are_orders and 2 * idle < sum(sizes)):
            parts = people.roles.parts
            column = people.table.names[parts.get("revenue", parts.get("converted", 0))]
            yield arm_labels.only_orders(export.arms, column)


def _net_of_costs(export: Export) -> Iterator[str]:
    """Negative amounts are refunds, and not the cost of reaching those who bought nothing."""
    figures = [export.by_arm(key, export.kept) for key in ("negative", "idle", "customers")]
    for name, negative, idle, customers in zip(export.arms, *figures, strict=True):
        if negative >= _FEWEST_NEGATIVE and negative > max(idle, customers / 4):
            yield (
                f"{negative:,.0f} of the {customers:,.0f} customers in {quoted(name)} have negative "
                "amounts, so these seem to be net of costs. Name the revenue before costs with "
                f"{option('revenue')}, and give the cost with {option('cost')}."
            )
            return
