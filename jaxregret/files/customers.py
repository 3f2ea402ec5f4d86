"""A table with a row a customer, or a row an order, added up by arm inside DuckDB."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError
from jaxregret.files.grouping import Group, Grouping
from jaxregret.files.tables import labels, numbers
from jaxregret.files.tables.columns import ID_COLUMNS
from jaxregret.files.tables.table import Table, same_column
from jaxregret.model import arm_labels
from jaxregret.model.observed import Actions, Observed
from jaxregret.model.records import Arms
from jaxregret.model.rules import MOST_ARMS

_ARM_COLUMNS = """arm group variant variation treatment segment bucket cell cohort condition ab_group
    test_group variant_name group_name experiment_group experiment_variant treatment_group""".split()
_REVENUE_COLUMNS = """revenue spend spent amount sales value price order_value order_total
    total_spend total_revenue purchase_amount net_revenue""".split()
_MOST_SEGMENT_VALUES = 1000


class Layout(NamedTuple):
    """What the user said about the table. None leaves the choice to the usual names."""

    arm: str | None = None
    revenue: str | None = None
    id: str | None = None  # The empty name says that there is no id.
    control: str | None = None
    customers: Mapping[str, float] = {}
    by: Sequence[str] = ()


def _unreadable(found: Grouping) -> list[str]:
    table, revenue = found.table, found.revenue
    amount = f"NOT isfinite({found.amount})"
    no_id = f"{found.customer} IS NULL"
    reason = f"""CASE
        WHEN {table.blank(found.arms.column)} THEN 'has no arm. If it is a totals row or a note, delete it'
        WHEN {amount} THEN 'has a revenue that is no amount, or is written unlike the others'
        WHEN {no_id} THEN ? END"""
    cell = f"CASE WHEN {amount} AND NOT {table.blank(found.arms.column)} THEN {table.text(revenue)} END"
    advice = f"has no usable id. To count each row as a customer, pass {option('id', '')}"
    return table.faults_at(reason, cell, [advice])


def _by_arm(groups: list[Group], arms: int, figure: str) -> list[float]:
    """A figure's sum over the customers who were seen in each arm."""
    return [
        sum(getattr(group, figure) for group in groups if group.arms >> arm & 1)
        for arm in range(arms)
    ]


def _refuse_false_arms(table: Table, arms: labels.Labels, groups: list[Group]) -> None:
    sizes, revenues = (_by_arm(groups, len(arms.names), key) for key in ("customers", "revenue"))
    everything = sum(group.revenue for group in groups)
    if found := arm_labels.false_arm(arms.names, sizes, revenues, everything):
        condition = f"CASE WHEN {arms.sql(table)} = {found[0]} THEN ? END"
        raise InputError(*table.faults_at(condition, table.text(arms.column), [found[1]]))


def _add_up(table: Table, layout: Layout) -> tuple[Grouping, list[Group]]:
    arm = table.require(layout.arm, _ARM_COLUMNS, "arm", taken=layout.by)
    revenue = table.require(layout.revenue, _REVENUE_COLUMNS, "revenue")
    identity = None if layout.id == "" else table.choose(layout.id, ID_COLUMNS, "id")
    by = [table.column(name) for name in layout.by]
    if len({arm, revenue, identity, *by}) < 3 + len(by):
        raise same_column("arm", "revenue", "id", "by")

    # The first rows nearly always show every label and the number format, which saves a pass.
    for rows in (numbers.SAMPLE_ROWS, None):
        found = Grouping(
            table,
            labels.survey(table, arm, MOST_ARMS, rows),
            [labels.survey(table, column, _MOST_SEGMENT_VALUES, rows) for column in by],
            revenue,
            numbers.survey(table, [revenue], rows),
            identity,
        )
        groups, unreadable = found.add_up()
        if not unreadable:
            break
    found.number_format.require_clear()
    if unreadable and (faults := _unreadable(found)):
        raise InputError(*faults)
    _refuse_false_arms(table, found.arms, groups)
    return found, groups


def read_customers(table: Table, layout: Layout) -> Observed:
    """One campaign, or one a segment."""
    if layout.by and layout.customers:
        raise InputError(
            f"{option('by')} needs a row for every customer, so it cannot go with {option('customers')}."
        )
    found, groups = _add_up(table, layout)
    names = found.arms.names
    order = arm_labels.control_first(names, layout.control)
    if layout.control is None:
        table.notes.append(f"Taking {option('control', names[order[0]])}.")
    kept = [group for group in groups if group.arms.bit_count() == 1]
    if mixed := sum(group.customers for group in groups if group.arms.bit_count() > 1):
        table.notes.append(f"Left out {mixed:,} customers who are in more than one arm.")
    if not kept:
        raise InputError(
            "Every id is in more than one arm. If each arm numbers its own customers, pass "
            f"{option('id', '')}."
        )
    if any(group.segment is None for group in kept):
        raise InputError(
            f"Some customers' rows disagree in a {option('by')} column. A customer belongs to one segment."
        )
    segments = {
        key: at for at, key in enumerate(sorted({tuple(np.ravel(group.segment)) for group in kept}))
    }
    totals = np.zeros((5, len(segments), len(names)))
    for group in kept:
        # Twelve digits hide the order in which threads happened to add.
        amounts = (float(f"{x:.12g}") for x in (group.revenue, group.squares, group.largest))
        segment, arm = segments[tuple(np.ravel(group.segment))], group.arms.bit_length() - 1
        totals[:, segment, arm] = group.customers, group.buyers, *amounts
    if layout.customers:
        # Those without a row are added, and those who were left out stay out.
        seen = _by_arm(groups, len(names), "customers")
        totals[0] += np.subtract(arm_labels.stated_sizes(layout.customers, names, seen), seen)
    elif sum(group.idle for group in kept) < arm_labels.FEWEST_NON_BUYERS * totals[0].sum():
        raise arm_labels.only_orders(names)

    customers, buyers, revenue, squares, largest = totals[:, :, order]
    segment_labels = {
        table.names[values.column]: [[*values.names, ""][key[at]] for key in segments]
        for at, values in enumerate(found.segments)
    }
    return Observed(
        Actions(tuple(names[at] for at in order)),
        Arms(customers, buyers, revenue),
        squares,
        np.arange(len(segments)) + 1,
        labels=segment_labels or {"name": [table.name]},
        notes=table.all_notes(),
        largest=largest.max(axis=0),
        prices=[found.prices(arm) for arm in order],
    )
