"""Tables and pages out. A file appears whole or not at all."""

import json
import math
import os
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from jaxregret.errors import InputError, listed, quoted

Columns = Mapping[str, Any]  # Each a NumPy array, an Arrow array, a list or `Coded`.
TABLE_ENDINGS = (".jsonl", ".ndjson", ".csv", ".parquet")

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?[\d.,]+([eE][+-]?\d+)?$"
_JSON_ROWS = 10_000  # Rows turned into Python objects at once.


class Coded(NamedTuple):
    """A text column with few different values. A negative code is an empty cell."""

    codes: Any
    texts: Sequence[str]


def beside(passed: Columns, own: Columns) -> dict[str, Any]:
    """The input's columns, renamed where the output has one of the same name."""
    kept: dict[str, Any] = {}
    for name, column in passed.items():
        free = name
        while free in own or free in kept or (free != name and free in passed):
            free = f"input_{free}"
        kept[free] = column
    return kept


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and move into its place only once all is on the disk."""
    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise InputError(f"{path} was not written: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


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
    return lambda columns: file.writelines(f"{encode(row)}\n".encode() for row in records(columns))


def _arrow(column: Any) -> Any:
    import pyarrow as pa

    if isinstance(column, Coded):
        return pa.array(column.texts, pa.string()).take(
            pa.array(column.codes, mask=column.codes < 0)
        )
    if isinstance(column, list):
        return pa.array([text.encode(errors="replace") for text in column], pa.string())
    return pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column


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
        names, arrays = list(columns), [_arrow(column) for column in columns.values()]
        if writer is not None and names != first:
            raise InputError(
                f"The campaigns have different arms, which needs the new columns "
                f"{listed(name for name in names if name not in first)}. Write them to a .jsonl "
                "file."
            )
        first = names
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


@contextmanager
def table_writer(path: Path | None) -> Iterator[Callable[[Columns], None]]:
    """A function that appends rows: JSON Lines on stdout, or the form that the ending names."""
    if path is None:
        yield _json_lines(sys.stdout.buffer)
        return
    ending = path.suffix.lower()
    if ending not in TABLE_ENDINGS:
        raise InputError(f"{quoted(path.name)} must end in one of {', '.join(TABLE_ENDINGS)}.")
    with whole_file(path) as file, ExitStack() as stack:
        yield (
            _json_lines(file)
            if ending in TABLE_ENDINGS[:2]
            else _arrow_writer(file, ending == ".csv", stack)
        )
