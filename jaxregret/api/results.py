"""What all results share: they are frozen, give their rows in any form, and show well in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from jaxregret.api.options import chart_path, output_path
from jaxregret.files import writing
from jaxregret.files.opening import PathLike
from jaxregret.files.outputs import check_outputs, write_whole
from jaxregret.model.columns import Columns
from jaxregret.report import display

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

    from jaxregret.report.drawing import Drawing

Value = TypeVar("Value")


class FrozenDict(dict[str, Value]):
    """A read-only `dict`. Unlike a mapping proxy it prints plainly, pickles, and is JSON."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("A result cannot be changed. dict() makes a copy that can.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


@dataclass(frozen=True, repr=False)
class Chart:
    """A chart, which a notebook shows by itself."""

    _drawing: "Drawing"
    _sources: Sequence[Path]

    def render(self, form: str = "svg") -> bytes:
        """The bytes of an `"svg"` or a `"png"` file."""
        from jaxregret.report.drawing import render

        return render(self._drawing, form)

    def save(self, path: PathLike) -> None:
        """Write an .svg or a .png file."""
        target = chart_path(path, "path")
        check_outputs(self._sources, target)
        write_whole(target, self.render("png" if target.suffix.lower() == ".png" else "svg"))

    def _repr_svg_(self) -> str:
        return self.render().decode()


class Figures(ABC):
    """A result of a few figures, which a notebook shows as one row."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Exactly what the command prints."""

    def _repr_html_(self) -> str:
        return display.as_html(display.Display("", [self.to_dict()], getattr(self, "notes", ())))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Tabular(ABC):
    """A result with rows. `notes` says what was assumed, and is what the command puts on stderr."""

    notes: tuple[str, ...]
    _sources: Sequence[Path]

    @abstractmethod
    def _parts(self) -> Sequence[Columns]: ...

    @abstractmethod
    def _display(self) -> display.Display: ...

    def to_dicts(self) -> list[dict[str, Any]]:
        """The rows as plain dictionaries, with None where there is no figure."""
        return list(chain.from_iterable(map(writing.records, self._parts())))

    def to_arrow(self) -> "pyarrow.Table":
        """The rows as an Arrow table."""
        return writing.arrow_table(self._parts())

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows as a pandas frame. pandas must be installed."""
        import pandas
        from pyarrow import types

        table = self.to_arrow()
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            # Beside a null these would become floats, and long ids would lose digits.
            if column.null_count and types.is_integer(column.type):
                kind = pandas.UInt64Dtype if types.is_uint64(column.type) else pandas.Int64Dtype
                frame[name] = column.to_pandas(types_mapper={column.type: kind()}.get)
        return frame

    def to_polars(self) -> "polars.DataFrame":
        """The rows as a Polars frame. Polars must be installed."""
        import polars

        return polars.DataFrame(self.to_arrow())

    def write(self, output: PathLike) -> None:
        """Write the rows to a .csv, .parquet or .jsonl file, which appears whole or not at all."""
        target, parts = output_path(output, "output"), self._parts()
        check_outputs(self._sources, target)
        with writing.table_writer(target) as append:
            for part in parts:
                append(part)

    def _first_rows(self) -> list[dict[str, Any]]:
        rows = chain.from_iterable(map(writing.records, self._parts()))
        return list(islice(rows, display.MOST_ROWS))

    def __repr__(self) -> str:
        return display.as_text(self._display())

    def _repr_html_(self) -> str:
        return display.as_html(self._display())
