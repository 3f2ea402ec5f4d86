"""What is a row, and which rows are meant?"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from jaxregret.caller import option
from jaxregret.errors import listed, quoted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.layout import apart
from jaxregret.files.exports.rows import OTHER_VALUE, Rows
from jaxregret.model.names import folded, is_missing

_STRAY_WEIGHT, _UNLIKELY = 10, 1e-6
_HARMLESS = 0.001  # The share of the customers whose loss moves no figure, as with one odd order.
_FREE_ORDERS = 0.005  # The share of the rows without an amount that may still be orders.


def readable(rows: Rows) -> Iterator[str]:
    """Every row is whole, and every figure a number. Nothing else is judged until that holds."""
    roles, table = rows.roles, rows.table
    if rows.is_readable:
        return
    if unclear := rows.number_format.question:
        yield unclear
        return
    reasons = {
        roles.revenue: "has a revenue that is no amount, or is written unlike the others",
        roles.refunds: "has a refund that is no amount",
        roles.converted: "does not say whether it converted, by 1 or 0, true or false, yes or no",
        roles.count: "has a number of customers that is no whole number",
        roles.buyers: "has a number of buyers that is no whole number",
        roles.squares: "has a sum of squares that is missing or no number",
    }
    broken = {at: f"WHEN NOT isfinite({rows.figure(at)})" for at in reasons if at is not None}
    if roles.times is not None and roles.revenue is not None:
        reasons.setdefault(roles.times, "has an amount, and no number to multiply it by")
        amount, factor = rows.figure(roles.revenue), rows.figure(roles.times)
        broken[roles.times] = f"WHEN {amount} <> 0 AND NOT coalesce(isfinite({factor}), false)"
    if roles.buyers is not None and roles.revenue is not None:
        reasons[roles.revenue] += ", or has only one of buyers and revenue"
        broken[roles.revenue] += f" OR {rows.lacks_a_total}"
    reason = " ".join(f"{when} THEN '{reasons[at]}'" for at, when in broken.items())
    cell = " ".join(f"{when} THEN {table.text(at)}" for at, when in broken.items())
    yield from table.faults_at(
        f"CASE WHEN false THEN '' {reason} END", f"CASE WHEN false THEN '' {cell} END"
    ) or [f"{quoted(table.name)} has amounts that are too large to add up."]


def filters_match(export: Export) -> Iterator[str]:
    """Each value that a filter names is in the table."""
    # A filter that both tables have is held against the first.
    filters = {
        choice: (rows, at, column)
        for rows in reversed(export.tables)
        for at, (column, choice) in enumerate(rows.roles.where)
    }
    for choice, (rows, at, column) in filters.items():
        seen = {label for (label,) in rows.by(f"w{at}", where="true")} - {OTHER_VALUE}
        known = {*map(folded, seen), *("" for label in seen if is_missing(label))}
        if absent := [value for value in apart(choice.values, seen) if folded(value) not in known]:
            examples = rows.roles.examples(column, 10)
            yield (
                f"{option('where')} names {listed(absent)}, which no row has as its "
                f"{quoted(choice.column)}. That holds such values as {listed(examples)}."
            )


def _is_of_sales(rows: Rows, column: int) -> bool:
    """Whether the rows without an amount share one value, such as a blank, that most sales do not have."""
    [(idle, sales)] = rows.table.query(f"""
        SELECT idle / sum(idle) OVER (), sales / sum(sales) OVER () FROM (
            SELECT count_if(amount = 0) AS idle, count_if(amount > 0) AS sales
            FROM ({rows.source(more=f", c{column} AS cell")}) GROUP BY cell
        ) ORDER BY idle DESC LIMIT 1""").fetchall()
    return bool(idle > 1 - _FREE_ORDERS and sales < 0.5)


def _lost_buyers(rows: Rows) -> int:
    """How many of those who bought have no row that passes the filters."""
    if rows.roles.id is None:
        return rows.total(f"NOT {rows.kept}").sales
    [(lost,)] = rows.table.query(f"""
        SELECT count(*) FROM (
            SELECT customer FROM ({rows.source()}) GROUP BY customer
            HAVING NOT bool_or({rows.kept}) AND max(amount) > 0
        )""").fetchall()
    return int(lost)


def filters_keep_buyers(export: Export) -> Iterator[str]:
    """No filter is on a column that only sales have. It would take their buyers out of the arms."""
    rows, roles = export.people, export.people.roles
    if rows is not export.sales or roles.count is not None or export.layout.customers:
        return
    names_people = {roles.id, roles.arm, *roles.tests}
    for at, (column, choice) in enumerate(roles.where):
        idle = [sums.idle for sums in rows.by(f"w{at}", where="true").values()]
        may_be = (
            max(idle, default=0) > (1 - _FREE_ORDERS) * sum(idle) and column not in names_people
        )
        few = _HARMLESS * sum(idle)
        is_suspect = may_be and rows.total(f"NOT {rows.kept}").sales > few
        if is_suspect and _is_of_sales(rows, column) and _lost_buyers(rows) > few:
            unpaid = f"{choice.column}{'=' if choice.is_negated else '!='}{','.join(choice.values)}"
            yield (
                f"Only sales have a {quoted(choice.column)}, so {option('where')} would take customers "
                f"out of the test for what they bought. Leave out just the sales with "
                f"{option('unpaid', unpaid)}."
            )


def no_id_is_overlooked(export: Export) -> Iterator[str]:
    """Rows that are taken for customers have no other id whose rows keep to one arm."""
    roles, names = export.people.roles, export.people.table.names
    if export.layout.id is not None or roles.arm is None or {"id", "count"} & roles.parts.keys():
        return
    labels = roles.cells[roles.arm]
    by_chance = sum((count / len(labels)) ** 2 for count in Counter(labels).values())
    for at in (at for at in roles.others if roles.is_key(at) and not roles.holds_dates(at)):
        arms = defaultdict(list)
        for cell, arm in zip(roles.cells[at], labels, strict=True):
            arms[cell].append(arm)
        repeated = [set(own) for cell, own in arms.items() if cell and len(own) > 1]
        alone = [own for own in repeated if len(own) == 1]
        # Each value that is in several arms outweighs many that are not.
        evidence = len(alone) - _STRAY_WEIGHT * (len(repeated) - len(alone))
        # What only one arm can have, such as a discount, keeps to it too.
        if evidence > 0 and len(set().union(*alone)) > 1 and by_chance**evidence < _UNLIKELY:
            yield (
                f"Rows with the same {quoted(names[at])} keep to one arm. If they are one customer's, "
                f"pass {option('id', names[at])}. If each row is a customer, pass {option('id', '')}."
            )
            return


def no_merged_amounts(export: Export) -> Iterator[str]:
    """No figure that is added up stands in a cell that spans several rows."""
    for rows in export.tables:
        merged = rows.table.merged.intersection(rows.figures)
        for at in merged if rows.roles.order_id is None else ():
            yield (
                f"{quoted(rows.table.names[at])} has cells that are merged over several rows, and "
                f"could count once or in each. Unmerge them, or give {option('order_id')}."
            )
