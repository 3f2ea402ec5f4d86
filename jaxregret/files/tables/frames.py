"""Data frames as Arrow tables that DuckDB can read where they lie. Neither library is imported."""

import sys
from typing import Any

import pyarrow as pa

from jaxregret.errors import InputError


def _is_plain(kind: Any) -> bool:
    return not isinstance(getattr(kind, "value_type", kind), pa.BaseExtensionType)


def _from_pandas(column: Any) -> Any:
    try:
        array = pa.array(column, from_pandas=True)
        if _is_plain(array.type):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    # Mixed cells, intervals and periods become the text that a file would hold.
    cells = zip(column, column.isna(), strict=True)
    return pa.array([None if missing else str(cell) for cell, missing in cells], pa.string())


def as_arrow(frame: Any) -> Any:
    """The frame's columns. Of a pandas index, each named level counts as one."""
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        named = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
        table = pa.table([_from_pandas(cells) for _, cells in named], [str(n) for n, _ in named])
    else:
        try:
            table = pa.RecordBatchReader.from_stream(frame).read_all()
        except pa.ArrowException as error:
            raise InputError(f"The data is no table: {error}") from None
    if table.num_columns == 0:
        raise InputError("The table has no columns.")
    # DuckDB has no half floats.
    columns = [c.cast(pa.float32()) if pa.types.is_float16(c.type) else c for c in table.columns]
    return pa.table(columns, table.column_names)
