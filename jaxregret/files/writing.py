"""Tables out: as dictionaries, Arrow, JSON Lines, CSV or Parquet."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxregret.caller import caller
from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.outputs import is_stream, open_output
from jaxregret.model.columns import Coded, Columns

_ENDINGS = (".jsonl", ".ndjson", ".csv", ".parquet")

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?[\d.,]+([eE][+-]?\d+)?$"
_JSON_ROWS = 10_000  # Rows turned into Python objects at once.


def _values(column: Any, rows: slice) -> list[Any]:
    if isinstance(column, Coded):
        return [column.texts[code] if code >= 0 else None for code in column.codes[rows].tolist()]
    part = column[rows]
    if str(getattr(part, "type", "")).startswith("time"):  # Python's times have no nanoseconds.
        part = part.cast("string")
    values = part if isinstance(part, list) else part.tolist()
    return [_finite(value) for value in values]


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return [_finite(item) for item in value] if isinstance(value, list) else value


def records(columns: Columns) -> Iterator[dict[str, Any]]:
    """The rows as plain dictionaries, with None for what is not finite."""
    first = next(iter(columns.values()))
    for start in range(0, len(first.codes if isinstance(first, Coded) else first), _JSON_ROWS):
        values = [_values(column, slice(start, start + _JSON_ROWS)) for column in columns.values()]
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True))


def _json_lines(file: BinaryIO) -> Callable[[Columns], None]:
    encode = json.JSONEncoder(allow_nan=False, default=str).encode

    def write(columns: Columns) -> None:
        rows = records(columns)
        while lines := "".join(f"{encode(row)}\n" for row in islice(rows, _JSON_ROWS)):
            with caller().printing() if file.isatty() else nullcontext():
                file.write(lines.encode())

    return write


def _arrow(column: Any) -> Any:
    import pyarrow as pa

    if isinstance(column, Coded):
        return pa.array(column.texts, pa.string()).take(
            pa.array(column.codes, mask=column.codes < 0)
        )
    if isinstance(column, list) and all(isinstance(cell, str) for cell in column):
        return pa.array([text.encode(errors="replace") for text in column], pa.string())
    return pa.array(column, from_pandas=True) if isinstance(column, np.ndarray | list) else column


def arrow_table(parts: Sequence[Columns]) -> Any:
    """Consecutive rows as one Arrow table, with nulls where a part lacks a column."""
    import pyarrow as pa

    tables = [pa.table({name: _arrow(column) for name, column in part.items()}) for part in parts]
    return pa.concat_tables(tables, promote_options="default")


def _as_spreadsheet_text(column: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.tolist()], pa.string()
        )
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if not pa.types.is_string(column.type):
        return column
    # Comparing texts is far quicker than a pattern, and most columns turn out to need nothing.
    is_sign = pc.and_(pc.greater_equal(column, "="), pc.less(column, "A"))
    suspects = column.filter(pc.or_(pc.less(column, "0"), is_sign))
    if pc.all(pc.match_substring_regex(suspects, _NUMBER), min_count=0).as_py():
        return column
    risky = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)


def _arrow_writer(file: BinaryIO, as_csv: bool, stack: ExitStack) -> Callable[[Columns], None]:
    import pyarrow as pa
    from pyarrow import csv, parquet

    writer: Any = None
    first: list[str] = []

    def write(columns: Columns) -> None:
        nonlocal writer, first
        if first and (odd := columns.keys() ^ set(first)):
            raise InputError(
                "The campaigns have different arms or kinds of cost, and only some have the columns "
                f"{listed(sorted(odd))}. Write them to a .jsonl file."
            )
        names = first = first or list(columns)
        arrays = [_arrow(columns[name]) for name in names]
        if as_csv:
            arrays = list(map(_as_spreadsheet_text, arrays))
            names = _as_spreadsheet_text(pa.array(names)).tolist()
        table = pa.table(arrays, names)
        if writer is None:
            coded = [name for name in names if isinstance(columns.get(name), Coded)]
            # Computed floats hardly compress, and trying costs a tenth of a batch's time.
            packed = {
                field.name: "none" if pa.types.is_floating(field.type) else "snappy"
                for field in table.schema
            }
            writer = stack.enter_context(
                csv.CSVWriter(file, table.schema)
                if as_csv
                else parquet.ParquetWriter(
                    file,
                    table.schema,
                    use_dictionary=coded,
                    compression=packed,
                    write_statistics=False,
                )
            )
        writer.write_table(table)

    return write


def table_ending(path: Path) -> str:
    """The ending that names the form. A pipe or a device without one gets JSON Lines."""
    if (ending := path.suffix.lower()) in _ENDINGS:
        return ending
    if is_stream(path):
        return ".jsonl"
    raise InputError(f"{quoted(path.name)} must end in one of {', '.join(_ENDINGS)}.")


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Columns], None]]:
    """A function that appends rows, in the form that the ending names."""
    ending = table_ending(path)
    with open_output(path) as file, ExitStack() as stack:
        if ending in (".csv", ".parquet"):
            yield _arrow_writer(file, ending == ".csv", stack)
        else:
            yield _json_lines(file)
