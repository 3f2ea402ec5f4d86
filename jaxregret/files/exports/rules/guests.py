"""Whose are the orders without a customer's id? A guest's may still have a known address."""

from collections.abc import Iterable

from jaxregret.errors import counted, quoted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.rows import Rows
from jaxregret.files.tables import ids


def _keys(rows: Rows) -> list[str]:
    """SQL for a table's id and for its spare one, if it has both."""
    columns = [at for at in (rows.roles.id, rows.roles.spare_id) if at is not None]
    return [f"({ids.key(rows.table, at, as_text=True)})" for at in columns if len(columns) == 2]


def by_another_id(export: Export) -> Iterable[str]:
    """Such an order goes to the one customer who has its other id."""
    people, sales = export.people.table, export.sales.table
    keys = _keys(export.people), _keys(export.sales)
    if not all(keys):
        return []
    (known, known_spare), (own, spare) = keys
    is_guest, guests = f"coalesce({own} = '0', true)", f"{sales.cells}_guests"
    if not sales.has_row(f"{is_guest} AND {spare} IS NOT NULL"):
        return []
    people.store(
        guests,
        f"""SELECT spare, min(id) AS id, min(orders) AS orders
        FROM (SELECT {known} AS id, {known_spare} AS spare FROM {people.cells})
        JOIN (
            SELECT {spare} AS spare, count(*) AS orders FROM {sales.cells} WHERE {is_guest} GROUP BY ALL
        ) USING (spare)
        GROUP BY spare HAVING count(DISTINCT id) = 1""",
    )
    [(found,)] = people.query(f"SELECT sum(orders) FROM {guests}").fetchall()
    if found:
        theirs = f"(SELECT guest.id FROM {guests} AS guest WHERE guest.spare = {spare})"
        export.sales.guests = f"if({is_guest}, coalesce({theirs}, {own}), {own})"
        name = sales.names[export.sales.roles.spare_id or 0]
        export.steps.append(
            f"Matched {counted(found, 'row')} of orders without an id by {quoted(name)}."
        )
    return []
