"""The one table reader: CSV, TSV, Parquet or xlsx as the DuckDB view `cells`.

The view's columns are `c0`, `c1` and so on, so a name in a file never becomes SQL. Text files give
text, which `numbers.py` turns into numbers. The column `fault` says why a row has the wrong shape.
"""

import csv
import glob
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from jaxregret.errors import InputError, listed, nearest, quoted
from jaxregret.files.tables import grids
from jaxregret.model.names import plain

_OPTIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "1200MB",  # Larger groupings spill to the temporary folder.
}
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")
_MOST_COLUMNS = 10_000
_SHOWN_ROWS = 5
# Bytes. Tidying checks a row's width more strictly, and up to here costs little.
_SMALL_FILE = 2**22


class Table:
    """An open table. Use `open_table`."""

    def __init__(self, path: Path, sheet: str | None, folder: Path) -> None:
        self.database = duckdb.connect(config=_OPTIONS | {"temp_directory": str(folder / "spill")})
        self.database.execute("SET enable_progress_bar = false")
        self.name, self._folder = path.stem, folder
        self._untidy: Callable[[], Iterator[grids.Row]] | None = None
        self.place = "Line"
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            self._open_parquet(path)
        elif magic == b"PK\x03\x04":
            self.place = "Row"
            self._open_rows(partial(grids.workbook_rows, path, sheet))
            self._tidy()
        elif magic == b"\xd0\xcf\x11\xe0" or magic.startswith(b"\x1f\x8b"):
            raise InputError(
                "The file is compressed, or an old or locked workbook. Save it as CSV or xlsx."
            )
        else:
            encoding = grids.encoding_of(path)
            separator = grids.separator_of(path, encoding)
            self._open_rows(partial(grids.text_rows, path, encoding, separator))
            regular = encoding.startswith("utf-8") and self._header.line == 1
            large = path.stat().st_size > _SMALL_FILE
            if regular and large and not grids.ends_in_totals(path, separator):
                self._view_csv(path, separator, numbered=False)
            else:
                self._tidy()

    def _open_parquet(self, path: Path) -> None:
        source = self.database.read_parquet(_literal(path), hive_partitioning=False)
        self.names = [name.strip() for name in source.columns]
        self.numeric = [bool(_NUMERIC.fullmatch(str(kind))) for kind in source.types]
        self.place = "Row"
        source.create_view("source")
        columns = ", ".join(self._columns)
        self.database.execute(
            f"CREATE VIEW cells({columns}) AS SELECT *, NULL::VARCHAR AS fault FROM source"
        )
        self.database.execute(
            "CREATE VIEW numbered AS SELECT *, row_number() OVER () AS line FROM cells"
        )

    def _open_rows(self, rows: Callable[[], Iterator[grids.Row]]) -> None:
        sample = list(islice(rows(), grids.SAMPLE_ROWS))
        self._header = grids.header_of(sample)
        self._usual_width = mode(len(row.cells) for row in sample)
        self.names = [name.strip() for name in self._header.cells]
        if len(self.names) > _MOST_COLUMNS:
            raise InputError(
                f"The table has {len(self.names):,} columns, but the limit is {_MOST_COLUMNS:,}."
            )
        self.numeric = [False] * len(self.names)
        self._untidy = rows

    @property
    def _columns(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.names))]

    def _view_csv(self, path: Path, separator: str, *, numbered: bool) -> None:
        columns = dict.fromkeys(self._columns, "VARCHAR")
        columns |= {"line": "BIGINT", "fault": "VARCHAR"} if numbered else {}
        self.database.read_csv(
            _literal(path),
            columns=columns,
            sep=separator,
            header=not numbered,
            auto_detect=False,
            quotechar='"',
            escapechar='"',
            compression="none",
            # Left to guess, DuckDB takes a line break inside a cell for the file's own.
            lineterminator=duckdb.CSVLineTerminator.CARRIAGE_RETURN_LINE_FEED if numbered else None,
            hive_partitioning=False,
        ).create_view("numbered" if numbered else "source")
        select = (
            "* EXCLUDE (line) FROM numbered"
            if numbered
            else "*, NULL::VARCHAR AS fault FROM source"
        )
        self.database.execute(f"CREATE OR REPLACE VIEW cells AS SELECT {select}")

    def _tidy(self) -> bool:
        """Rewrite the rows as plain CSV with line numbers, unless that is done or needless."""
        if self._untidy is None:
            return False
        rows, self._untidy = self._untidy(), None
        width, path = len(self.names), self._folder / "tidy.csv"
        named = max(at for at, name in enumerate(self.names, 1) if name)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            for (line, cells), following in pairwise(chain(rows, [grids.Row(0, [])])):
                if line <= self._header.line:
                    continue
                fits = named <= len(cells) <= max(width, self._usual_width)
                if not fits or "".join(cells[width:]).strip():
                    fault = f"is damaged: the header has {named} cells, and it has {len(cells)}"
                elif not following.cells and grids.is_totals(cells):
                    fault = "is a totals row. Delete it"
                else:
                    fault = ""
                writer.writerow([*(cells + [""] * width)[:width], line, fault])
        self._view_csv(path, ",", numbered=True)
        return True

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> duckdb.DuckDBPyConnection:
        """Run a query to its end. A file that DuckDB finds irregular is tidied, and read again."""
        try:
            self.database.execute(f"CREATE OR REPLACE TEMP TABLE result AS {sql}", parameters)
        except duckdb.InvalidInputException:
            if not self._tidy():
                raise
            return self.query(sql, parameters)
        return self.database.execute("FROM result")

    def text(self, column: int) -> str:
        """SQL for a column as text."""
        return f"CAST(c{column} AS VARCHAR)"

    def blank(self, column: int) -> str:
        """SQL for whether a cell is empty."""
        return f"coalesce(trim({self.text(column)}, ' ' || chr(9) || chr(160)) = '', true)"

    @property
    def has_content(self) -> str:
        """SQL for whether a row holds anything. It reads every column, so large scans avoid it."""
        return f"NOT list_bool_and([{', '.join(map(self.blank, range(len(self.names))))}])"

    def faults_at(
        self, reason: str, cell: str = "NULL", parameters: Sequence[Any] = ()
    ) -> list[str]:
        """Sentences on the first rows for which the SQL `reason` is not NULL, each with its line."""
        selected = f"coalesce(fault, {reason}) AS reason, CASE WHEN fault IS NULL THEN {cell} END"
        broken = f"reason IS NOT NULL AND {self.has_content}"
        if (
            self.query(
                f"SELECT {selected} FROM cells WHERE {broken} LIMIT 1", parameters
            ).fetchall()
            == []
        ):
            return []
        self._tidy()
        found = self.query(
            f"SELECT line, {selected} FROM numbered WHERE {broken} ORDER BY line LIMIT "
            f"{_SHOWN_ROWS + 1}",
            parameters,
        ).fetchall()
        faults = [
            f"{self.place} {line} {why}{'' if text is None else ': ' + quoted(text)}."
            for line, why, text in found[:_SHOWN_ROWS]
        ]
        return faults + ["More rows follow with such faults."] * (len(found) > _SHOWN_ROWS)

    def output_names(self) -> list[str]:
        """The columns' names, with a number on each that is empty or repeated."""
        return [
            name if name and self.names.count(name) == 1 else f"{name or 'column'}_{at}"
            for at, name in enumerate(self.names, 1)
        ]

    def all_columns(self) -> dict[str, Any]:
        """Every row that holds anything, as Arrow arrays by name."""
        rows = self.database.sql(
            f"SELECT * EXCLUDE (fault) FROM cells WHERE {self.has_content}"
        ).to_arrow_table()
        return {
            name: column.combine_chunks()
            for name, column in zip(self.output_names(), rows.columns, strict=True)
        }

    def matching(self, names: Iterable[str]) -> list[int]:
        """The columns that have any of these names."""
        wanted = set(map(plain, names))
        return [at for at, name in enumerate(self.names) if name and plain(name) in wanted]

    def column(self, name: str) -> int:
        """The one column of this name."""
        found = [at for at, own in enumerate(self.names) if own == name] or self.matching([name])
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are called {quoted(name)}. Rename all but one.")
        if not found:
            raise InputError(
                f"There is no column {quoted(name)}.{nearest(name, self.names)} The columns are "
                f"{listed(self.names)}."
            )
        return found[0]

    def choose(
        self,
        given: str | None,
        usual: Sequence[str],
        option: str,
        notes: list[str],
        taken: Sequence[str] = (),
    ) -> int | None:
        """The column that the user named, or else the only free one with a usual name, if any."""
        if given is not None:
            return self.column(given)
        found = [at for at in self.matching(usual) if at not in self.matching(taken)]
        if len(found) > 1:
            raise _undecided(option, [self.names[at] for at in found])
        notes += [f"Taking {option} {quoted(self.names[at])}." for at in found]
        return found[0] if found else None

    def require(
        self,
        given: str | None,
        usual: Sequence[str],
        option: str,
        notes: list[str],
        taken: Sequence[str] = (),
    ) -> int:
        """`choose`, for a column that must exist."""
        column = self.choose(given, usual, option, notes, taken)
        if column is None:
            raise _undecided(option, self.names)
        return column


def _undecided(option: str, candidates: Sequence[str]) -> InputError:
    return InputError(f"Name the column for {option}. The candidates are {listed(candidates)}.")


def _literal(path: Path) -> str:
    """A path that DuckDB takes for one local file, not for a pattern or a URL."""
    return glob.escape(str(path.resolve()))


@contextmanager
def open_table(path: Path, sheet: str | None = None) -> Iterator[Table]:
    """Open a table. Its temporary files go when the block ends."""
    with TemporaryDirectory(prefix="jaxregret-") as folder:
        try:
            table = Table(path, sheet, Path(folder))
            with table.database:
                yield table
        except RuntimeError as error:
            if isinstance(
                error.__context__ or error.__cause__, KeyboardInterrupt
            ) or "interrupted" in str(error):
                raise KeyboardInterrupt from None  # DuckDB's form of Ctrl-C.
            raise
        except duckdb.Error as error:
            raise InputError(f"{path.name} cannot be read: {str(error).splitlines()[0]}") from None
