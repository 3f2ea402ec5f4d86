"""A column of labels, in which case and stray spaces do not matter."""

from collections import Counter
from typing import NamedTuple

from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.names import folded
from jaxregret.files.table import Table

_FEW = 16  # Up to here a chain of comparisons beats a list search.


class Labels(NamedTuple):
    """A column's distinct labels in sorted order, and the label of each spelling."""

    column: int
    names: list[str]
    spellings: dict[str, int]

    def sql(self, table: Table) -> str:
        """SQL for each row's index into `names`: NULL for an empty or unknown label."""
        spellings, codes = f"spellings_{self.column}", f"codes_{self.column}"
        table.database.execute(f"SET VARIABLE {spellings} = ?::VARCHAR[]", [list(self.spellings)])
        table.database.execute(
            f"SET VARIABLE {codes} = ?::INTEGER[]", [list(self.spellings.values())]
        )
        cell = table.text(self.column)
        if not 0 < len(self.spellings) <= _FEW:
            return f"getvariable('{codes}')[list_position(getvariable('{spellings}'), {cell})]"
        cases = (
            f"WHEN {cell} = getvariable('{spellings}')[{at}] THEN {code}"
            for at, code in enumerate(self.spellings.values(), 1)
        )
        return f"CASE {' '.join(cases)} END"


def survey(table: Table, column: int, most: int, rows: int | None = None) -> Labels:
    """The labels in the first `rows`, or in all. Each is named by its most frequent spelling."""
    source = "cells" if rows is None else f"(FROM cells LIMIT {rows})"
    found = table.query(
        f"SELECT {table.text(column)} AS label, count(*) FROM {source} WHERE fault IS NULL "
        f"GROUP BY label ORDER BY 2 DESC, 1 LIMIT {20 * most}"
    ).fetchall()
    counts = {label: count for label, count in found if label and label.strip()}
    tidy: Counter[str] = Counter()
    for label, count in counts.items():
        tidy[" ".join(label.split())] += count
    names: dict[str, str] = {}
    for label, _ in tidy.most_common():
        names.setdefault(folded(label), label)
    if len(names) > most or len(found) == 20 * most:
        raise InputError(
            f"The column {quoted(table.names[column])} has more than the limit of {most:,} different values: "
            f"{listed(list(names.values())[:5])}, ..."
        )
    codes = {key: at for at, key in enumerate(sorted(names))}
    return Labels(
        column, [names[key] for key in codes], {label: codes[folded(label)] for label in counts}
    )
