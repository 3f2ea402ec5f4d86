"""Data frames as Arrow tables that DuckDB can read where they lie. Neither library is imported."""

import sys
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from jaxregret.errors import InputError
from jaxregret.files.tables.grids import as_text

_FRACTIONS = (float, np.floating, Decimal)


def _is_plain(kind: Any) -> bool:
    return not isinstance(getattr(kind, "value_type", kind), pa.BaseExtensionType)


def _from_pandas(column: Any) -> Any:
    try:
        array = pa.array(column, from_pandas=True)
        if _is_plain(array.type):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    # Mixed cells, intervals and periods become the text that a workbook's would.
    texts = [as_text(float(x)) if isinstance(x, _FRACTIONS) else str(x) for x in column]
    return pa.array(texts, pa.string(), mask=np.asarray(column.isna()))


def _without_wide_integers(frame: Any) -> Any:
    """Polars reads long ids as integers of 128 bits, which Arrow lacks."""
    wide = [name for name, kind in frame.schema.items() if str(kind).endswith("Int128")]
    return frame.cast(dict.fromkeys(wide, str))


def _for_duckdb(column: Any) -> Any:
    unknown = pa.types.is_float16(column.type) or pa.types.is_decimal256(column.type)
    return column.cast(pa.float64()) if unknown else column


def as_arrow(frame: Any) -> Any:
    """The frame's columns. Of a pandas index, each named level counts as one."""
    if "polars" in sys.modules and isinstance(frame, sys.modules["polars"].DataFrame):
        frame = _without_wide_integers(frame)
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        named = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
        table = pa.table([_from_pandas(cells) for _, cells in named], [str(n) for n, _ in named])
    else:
        try:
            table = pa.RecordBatchReader.from_stream(frame).read_all()
        except pa.ArrowException as error:
            raise InputError(
                f"This {type(frame).__name__} cannot be read as a table: {error}"
            ) from None
    if table.num_columns == 0:
        raise InputError("The table has no columns.")
    return pa.table(list(map(_for_duckdb, table.columns)), table.column_names)
