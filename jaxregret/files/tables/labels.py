"""A column of labels, in which case and stray spaces do not matter."""

from typing import NamedTuple

from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.tables.table import Table
from jaxregret.model.names import merge

_FEW = 16  # Up to here a chain of comparisons beats a list search.


class Labels(NamedTuple):
    """A column's distinct labels in sorted order, and the label of each spelling."""

    column: int
    names: list[str]
    spellings: dict[str, int]

    def sql(self, table: Table) -> str:
        """SQL for each row's index into `names`: NULL for an empty or unknown label."""
        spellings = table.variable(f"spellings_{self.column}", list(self.spellings), "VARCHAR[]")
        codes = table.variable(f"codes_{self.column}", list(self.spellings.values()), "INTEGER[]")
        cell = table.text(self.column)
        if not 0 < len(self.spellings) <= _FEW:
            return f"{codes}[list_position({spellings}, {cell})]"
        cases = (
            f"WHEN {cell} = {spellings}[{at}] THEN {code}"
            for at, code in enumerate(self.spellings.values(), 1)
        )
        return f"CASE {' '.join(cases)} END"


def survey(table: Table, column: int, most: int, rows: int | None = None) -> Labels:
    """The labels in the first `rows`, or in all."""
    source = table.cells if rows is None else f"(FROM {table.cells} LIMIT {rows})"
    found = table.query(
        f"SELECT {table.text(column)} AS label, count(*) FROM {source} WHERE fault IS NULL "
        f"GROUP BY label ORDER BY 2 DESC, 1 LIMIT {20 * most}"
    ).fetchall()
    names, spellings = merge(dict(found))
    if len(names) > most or len(found) == 20 * most:
        raise InputError(
            f"The column {quoted(table.names[column])} has more than the limit of {most:,} "
            f"different values: {listed(names[:5])}, ..."
        )
    return Labels(column, names, spellings)
