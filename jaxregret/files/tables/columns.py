"""Whole columns of a table as NumPy arrays: numbers as floats, and labels as indices."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxregret.errors import InputError, quoted
from jaxregret.files.tables import numbers
from jaxregret.files.tables.table import Table
from jaxregret.model.columns import Column
from jaxregret.model.names import merge

_ROWS_AT_ONCE = 2**16
_MOSTLY_NUMBERS = 0.8  # A column with this share of numbers has slips in it, not categories.


def numeric_among(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns whose first rows are mostly numbers."""
    if not columns:
        return []
    found = numbers.survey(table, columns, _ROWS_AT_ONCE // 8)
    lenient = found._replace(decimal=found.decimal or ".")
    shares = ", ".join(f"avg(isfinite({lenient.sql(table, at)})::INTEGER)" for at in columns)
    [row] = table.query(
        f"SELECT {shares} FROM (FROM {table.cells} LIMIT {_ROWS_AT_ONCE // 8})"
    ).fetchall()
    return [
        at
        for at, share in zip(columns, row, strict=True)
        if share is None or share >= _MOSTLY_NUMBERS
    ]


def read_columns(
    table: Table, as_numbers: Sequence[int], as_labels: Sequence[int]
) -> dict[int, Column]:
    """These columns of every row that holds anything."""
    if faults := table.faults_at("NULL"):
        raise InputError(*faults)
    [(count,)] = table.query(
        f"SELECT count(*) FROM {table.cells} WHERE {table.has_content}"
    ).fetchall()
    for rows in (_ROWS_AT_ONCE // 8, None):
        number_format = numbers.survey(table, as_numbers, rows)
        found, unreadable = _fetch(table, count, as_numbers, as_labels, number_format)
        if not unreadable:
            return found
    number_format.require_clear()
    faults = []
    for at in unreadable:
        reason = f"CASE WHEN NOT isfinite({number_format.sql(table, at)}) THEN ? END"
        faults += table.faults_at(
            reason, table.text(at), [f"has a {quoted(table.names[at])} that is no number"]
        )
    raise InputError(*faults)


def _fetch(
    table: Table,
    count: int,
    as_numbers: Sequence[int],
    as_labels: Sequence[int],
    number_format: numbers.NumberFormat,
) -> tuple[dict[int, Column], list[int]]:
    selected = [f"{number_format.sql(table, at)} AS x{at}" for at in as_numbers]
    selected += [f"{table.text(at)} AS x{at}" for at in as_labels]
    query = f"SELECT {', '.join(selected)} FROM {table.cells} WHERE {table.has_content}"
    values: dict[int, Any] = {at: np.empty(count) for at in as_numbers} | {
        at: np.empty(count, np.int32) for at in as_labels
    }
    spellings: dict[int, dict[str | None, int]] = {at: {} for at in as_labels}
    unreadable, done = set(), 0
    for batch in table.database.sql(query).to_arrow_reader(_ROWS_AT_ONCE):
        rows = slice(done, done := done + len(batch))
        for at in as_numbers:
            values[at][rows] = batch[f"x{at}"].to_numpy(zero_copy_only=False)
            if np.sum(~np.isfinite(values[at][rows])) > batch[f"x{at}"].null_count:
                unreadable.add(at)
        for at, known in spellings.items():
            coded = batch[f"x{at}"].dictionary_encode(null_encoding="encode")
            codes = np.array(
                [known.setdefault(text, len(known)) for text in coded.dictionary.to_pylist()]
            )
            values[at][rows] = codes[coded.indices.to_numpy()]

    found = {at: Column(table.names[at], values[at]) for at in as_numbers}
    for at, known in spellings.items():
        counts = Counter(dict(zip(known, np.bincount(values[at]).tolist(), strict=True)))
        names, places = merge(counts)
        codes = np.array([places.get(text or "", -1) for text in known], np.int32)
        found[at] = Column(table.names[at], codes[values[at]], names)
    return found, sorted(unreadable)


def read_features(
    table: Table, columns: Sequence[int], numeric: Sequence[int] = ()
) -> dict[int, Column]:
    """Columns as numbers where they hold numbers, and else as categories. `numeric` must be numbers."""
    as_numbers = [*numeric, *numeric_among(table, [at for at in columns if at not in numeric])]
    return read_columns(table, as_numbers, [at for at in columns if at not in as_numbers])


def read_like(table: Table, known: Sequence[Any]) -> list[Any]:
    """The values of another table's columns, each with a `name` and `levels`, coded as there."""
    places = [table.column(column.name) for column in known]
    as_numbers = [at for at, column in zip(places, known, strict=True) if column.levels is None]
    found = read_columns(table, as_numbers, [at for at in places if at not in as_numbers])
    return [
        found[at].values if column.levels is None else found[at].coded_as(column.levels)
        for at, column in zip(places, known, strict=True)
    ]
