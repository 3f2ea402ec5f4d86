"""What was made of an export, in words and figures for its owner."""

from collections.abc import Iterator, Sequence

from jaxregret.errors import counted
from jaxregret.files.exports import orders
from jaxregret.files.exports.export import Export
from jaxregret.model.arrays import HostArray
from jaxregret.model.readback import ArmTotals, LeftOut, ReadBack


def _kind_of_row(export: Export) -> str:
    people, sales = export.people.roles, export.sales.roles
    if people.count is not None:
        row = "a total of several customers"
    elif export.layout.customers:
        row = "a buyer's order"
    elif people.id is None:
        row = "a customer, as there is no id"
    else:
        repeated = people is sales and (
            export.sales.has_lines or any(group.most_rows > 1 for group in export.groups)
        )
        row = "a customer, or one of a customer's several rows" if repeated else "a customer"
    if people is sales:
        return row
    return f"{row}, and {counted(export.sales.total('true').rows, 'row')} of orders"


def _left_out(export: Export) -> Iterator[LeftOut]:
    for rows in export.tables:
        if rows.roles.where and (others := rows.total(f"NOT {rows.kept}")).rows:
            yield LeftOut(f"{counted(others.rows, 'row')} that the filter excludes", others.revenue)
    sales = export.sales
    if sales.repeats:
        [(count, revenue)] = sales.table.query(
            f"SELECT count(*), sum(amount * rate) FROM ({orders.marked_lines(sales)}) WHERE is_repeat"
        ).fetchall()
        if count:
            yield LeftOut(f"{counted(count, 'row')} that only repeated an order's amount", revenue)
    if buyers := sum(group.unpaid_buyers for group in export.kept):
        what = (
            f"sales to {counted(buyers, 'customer')} whose {' or whose '.join(export.unpaid_words)}"
        )
        yield LeftOut(what, sum(group.unpaid for group in export.kept))
    yield from export.left_out


def read_back(export: Export, names: Sequence[str], totals: HostArray, price: float) -> ReadBack:
    """`totals` is `[4, segments, strata, arms]`, and `price` what one unit of an amount is worth."""
    columns = {}
    for rows in export.tables:
        for part, at in rows.roles.parts.items():
            columns[f"orders_{part}" if part in columns else part] = rows.table.names[at]
    arms = {
        name: ArmTotals(int(customers), int(buyers), float(f"{revenue:.12g}"))
        for name, (customers, buyers, revenue) in zip(
            names, totals[:3].sum(axis=(1, 2)).T, strict=True
        )
    }
    left_out = [
        LeftOut(what, float(f"{price * revenue:.12g}")) for what, revenue in _left_out(export)
    ]
    return ReadBack(
        export.people.total("true").rows,
        _kind_of_row(export),
        columns,
        arms,
        left_out,
        export.steps,
    )


def capping(export: Export, level: float) -> str:
    """The sentence on what a cap at this level removed."""
    capped, removed, left = (
        sum(getattr(group, key) for group in export.kept)
        for key in ("capped", "removed", "revenue")
    )
    cap, where = export.layout.cap, f"{level:,.10g}"
    if cap and cap.is_quantile:
        where += f", the {100 * cap.value:g}% point of the buyers' amounts"
    return (
        f"Amounts are capped at {where}. That removed {removed:,.2f} from {counted(capped, 'customer')}, "
        f"or {removed / max(left + removed, 1e-300):.1%} of the revenue."
    )
