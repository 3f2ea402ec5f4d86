"""A column of labels, in which case and stray spaces do not matter."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.tables.table import Table
from jaxregret.model.names import folded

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
    """The labels in the first `rows`, or in all."""
    source = "cells" if rows is None else f"(FROM cells LIMIT {rows})"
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


def merge(counts: Mapping[str | None, int]) -> tuple[list[str], dict[str, int]]:
    """The sorted labels behind these spellings, each named by its most frequent one, and their indices."""
    filled = {text: count for text, count in counts.items() if text and text.strip()}
    tidy: Counter[str] = Counter()
    for text, count in filled.items():
        tidy[" ".join(text.split())] += count
    names: dict[str, str] = {}
    for text, _ in tidy.most_common():
        names.setdefault(folded(text), text)
    codes = {key: at for at, key in enumerate(sorted(names))}
    return [names[key] for key in codes], {text: codes[folded(text)] for text in filled}
