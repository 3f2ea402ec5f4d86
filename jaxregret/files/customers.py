"""A table with a row a customer, or a row an order, added up by arm inside DuckDB."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.grouping import Group, Grouping
from jaxregret.files.inputs import MOST_ARMS, Inputs, assemble, check_totals
from jaxregret.files.tables import grids, labels, numbers
from jaxregret.files.tables.table import Table
from jaxregret.model.names import plain, position
from jaxregret.model.records import Arms, Numbers

_ARM_COLUMNS = """arm group variant variation treatment segment bucket cell cohort condition ab_group
    test_group variant_name group_name experiment_group experiment_variant treatment_group""".split()
_REVENUE_COLUMNS = """revenue spend spent amount sales value price order_value order_total
    total_spend total_revenue purchase_amount net_revenue""".split()
ID_COLUMNS = """id user customer visitor user_id customer_id visitor_id client_id member_id
    subscriber_id account_id""".split()
# The second kind counts only where no arm has a name of the first.
_CONTROL_NAMES = (
    {
        "control",
        "controlgroup",
        "ctrl",
        "holdout",
        "baseline",
        "noemail",
        "nomail",
        "none",
        "untreated",
    },
    {"a", "groupa", "0", "false", "no"},
)
_TOTALS = re.compile(
    rf".*\s(sub)?total|(average|mean|count):?|{grids.TOTALS.pattern}", re.IGNORECASE
)
_NO_LABEL = {"null", "na", "nan"}
_STRAY_ROWS, _STRAY_SHARE = 2, 0.01  # An arm this small, beside the largest, is a slip or a footer.
_MOST_SEGMENT_VALUES = 1000
_FEWEST_NON_BUYERS = 0.02  # Below this share, the rows look like orders with a few free ones.
_PRICE_SAMPLE = 100_000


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
        WHEN {no_id} THEN 'has no usable id. To count each row as a customer, pass --id ""' END"""
    cell = f"CASE WHEN {amount} AND NOT {table.blank(found.arms.column)} THEN {table.text(revenue)} END"
    return table.faults_at(reason, cell)


def _refuse_false_arms(table: Table, arms: labels.Labels, groups: list[Group]) -> None:
    """Totals, placeholders and slips in the arm column would be decided as actions, and could win."""
    everything = sum(group.revenue for group in groups)
    members = [
        [group for group in groups if group.arms >> arm & 1] for arm in range(len(arms.names))
    ]
    sizes = [sum(group.customers for group in own) for own in members]
    for arm, (name, own, size) in enumerate(zip(arms.names, members, sizes, strict=True)):
        revenue = sum(group.revenue for group in own)
        is_sum = (
            size == 1 and len(sizes) > 2 and revenue > 0 and abs(2 * revenue - everything) < 0.01
        )
        if is_sum or (_TOTALS.fullmatch(name) and size < len(sizes)):
            reason = "is a totals row. Delete it"
        elif plain(name) in _NO_LABEL:
            reason = "has a placeholder for its arm"
        elif size <= min(_STRAY_ROWS, _STRAY_SHARE * max(sizes)):
            reason = "has an arm that hardly any other row has. Mend or delete it"
        else:
            continue
        condition = f"CASE WHEN {arms.sql(table)} = {arm} THEN '{reason}' END"
        raise InputError(*table.faults_at(condition, table.text(arms.column)))


def _control(names: list[str], given: str | None, notes: list[str]) -> int:
    if len(names) < 2:
        raise InputError(
            f"A decision needs two arms, but the table has only {listed(names) or 'a header'}."
        )
    if given is not None:
        return position(given, names, "--control")
    for usual in _CONTROL_NAMES:
        if found := [at for at, name in enumerate(names) if plain(name) in usual]:
            break
    if len(found) != 1:
        raise InputError(
            f"Name the control arm with --control. The candidates are {listed(names)}."
        )
    notes.append(f"Taking --control {quoted(names[found[0]])}.")
    return found[0]


def _stated_customers(
    layout: Layout, names: list[str], seen: Numbers, groups: list[Group]
) -> Numbers:
    """The arms' sizes for a file of orders, less the customers who were left out."""
    if layout.by:
        raise InputError("--by needs a row for every customer, so it cannot go with --customers.")
    stated = {
        position(name, names, "--customers"): count for name, count in layout.customers.items()
    }
    if missing := [name for at, name in enumerate(names) if at not in stated]:
        raise InputError(f"--customers gives no figure for {listed(missing)}.")
    mixed = [group for group in groups if group.arms.bit_count() > 1]
    left_out = [
        sum(group.customers for group in mixed if group.arms >> at & 1) for at in range(len(names))
    ]
    sizes = np.array([[stated[at] - left_out[at] for at in range(len(names))]], np.float64)
    for at in np.flatnonzero(sizes < seen).tolist():
        raise InputError(
            f"--customers gives {quoted(names[at])} {stated[at]:,.0f} customers, "
            f"but the table has {seen[0, at] + left_out[at]:,.0f} in that arm."
        )
    return sizes


def read_customers(
    table: Table,
    layout: Layout,
    supplied: Mapping[str, float],
    decimal: str | None,
    *,
    with_prices: bool = False,
) -> Inputs:
    """One campaign, or one a segment. Its costs are NaN, as a table does not hold them."""
    notes: list[str] = []
    arm = table.require(layout.arm, _ARM_COLUMNS, "--arm", notes, taken=layout.by)
    revenue = table.require(layout.revenue, _REVENUE_COLUMNS, "--revenue", notes)
    identity = None if layout.id == "" else table.choose(layout.id, ID_COLUMNS, "--id", notes)
    by = [table.column(name) for name in layout.by]
    if len({arm, revenue, identity, *by}) < 3 + len(by):
        raise InputError("--arm, --revenue, --id and --by must each name a different column.")

    # The first rows nearly always show every label and the number format, which saves a pass.
    for rows in (numbers.SAMPLE_ROWS, None):
        found = Grouping(
            table,
            labels.survey(table, arm, MOST_ARMS, rows),
            [labels.survey(table, column, _MOST_SEGMENT_VALUES, rows) for column in by],
            revenue,
            numbers.survey(table, [revenue], decimal, rows),
            identity,
        )
        groups, unreadable = found.add_up()
        if not unreadable:
            break
    found.number_format.require_clear()
    if unreadable and (faults := _unreadable(found)):
        raise InputError(*faults)
    _refuse_false_arms(table, found.arms, groups)

    names = found.arms.names
    control = _control(names, layout.control, notes)
    kept = [group for group in groups if group.arms.bit_count() == 1]
    if mixed := sum(group.customers for group in groups if group.arms.bit_count() > 1):
        notes.append(f"Left out {mixed:,} customers who are in more than one arm.")
    if not kept:
        raise InputError(
            'Every id is in more than one arm. If each arm numbers its own customers, pass --id "".'
        )
    if any(group.segment is None for group in kept):
        raise InputError(
            "Some customers' rows disagree in a --by column. A customer belongs to one segment."
        )
    segments = {
        key: at for at, key in enumerate(sorted({tuple(np.ravel(group.segment)) for group in kept}))
    }
    totals = np.zeros((5, len(segments), len(names)))
    for group in kept:
        # Twelve digits hide the order in which threads happened to add.
        figures = group.customers, group.buyers, *(float(f"{x:.12g}") for x in group[4:7])
        totals[:, segments[tuple(np.ravel(group.segment))], group.arms.bit_length() - 1] = figures
    if layout.customers:
        totals[0] = _stated_customers(layout, names, totals[0], groups)
    elif sum(group.idle for group in kept) < _FEWEST_NON_BUYERS * totals[0].sum():
        example = " ".join(f"--customers {quoted(name + '=N')}" for name in names)
        raise InputError(
            "Everyone in this table bought, or nearly so, and it may list orders only. "
            f"Give each arm's number of customers, buyers or not: {example}."
        )

    order = [control, *(at for at in range(len(names)) if at != control)]
    customers, buyers, total, squares, largest = totals[:, :, order]
    campaigns = assemble(Arms(customers, buyers, total), np.nan, supplied)
    inputs = Inputs(
        tuple(names[at] for at in order),
        campaigns,
        squares,
        np.arange(len(segments)) + 1,
        notes=notes,
    )
    inputs.labels = {
        table.names[values.column]: [[*values.names, ""][key[at]] for key in segments]
        for at, values in enumerate(found.segments)
    } or {"name": [table.name]}
    inputs.largest = largest.max(axis=0)
    if with_prices:
        prices = found.prices(_PRICE_SAMPLE)
        inputs.prices = [prices[at] for at in order]
    check_totals(inputs)
    return inputs
