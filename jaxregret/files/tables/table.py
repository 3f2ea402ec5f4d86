"""The one table reader: CSV, TSV, Parquet or xlsx, or a data frame, as a view in DuckDB.

The view's columns are `c0`, `c1` and so on, so a name in a file never becomes SQL. Text files give
text, which `numbers.py` turns into numbers. The column `fault` says why a row has the wrong shape.
"""

import csv
import glob
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count, islice, pairwise
from pathlib import Path
from statistics import mode
from typing import Any

import duckdb

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, nearest, quoted
from jaxregret.files.tables import grids
from jaxregret.model.names import plain

_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")
_MOST_COLUMNS = 10_000
_SHOWN_ROWS = 5
_WORKBOOK = b"PK\x03\x04"
_TOTALS_ROW = "is a totals row. Delete it"
_SERIAL = count()
# Bytes. Tidying checks a row's width more strictly, and up to here costs little.
_SMALL_FILE = 2**22


class Table:
    """An open table, whose rows are the view `cells`. Use `opening.open_table`.

    `notes` gathers what its readers assume.
    """

    def __init__(self, database: duckdb.DuckDBPyConnection, name: str, decimal: str | None) -> None:
        self.database, self.name, self.decimal = database, name, decimal
        self.cells = f"cells_{next(_SERIAL)}"
        self._source, self._numbered = f"{self.cells}_source", f"{self.cells}_numbered"
        self.notes: list[str] = []
        self.has_written_numbers = False
        self.instants: list[int] = []  # The columns of times with a zone.
        self._untidy: Callable[[], Iterator[grids.Row]] | None = None
        self.place = "Row"

    def open_frame(self, frame: Any, sheet: str | None) -> None:
        """View an Arrow table where it lies."""
        _refuse_sheet(sheet)
        own = frame.rename_columns([f"c{at}" for at in range(frame.num_columns)])
        self.database.register(f"{self.cells}_frame", own)
        for zone in filter(None, (getattr(kind, "tz", None) for kind in frame.schema.types)):
            with suppress(
                duckdb.Error
            ):  # So that a month's first hour is not labelled as in the last.
                self.database.execute("SET TimeZone = ?", [zone])
        last = frame.slice(max(len(frame) - 1, 0)).columns
        texts = [next((str(cell) for cell in column if cell.is_valid), "") for column in last]
        ends_in_totals = f"CASE WHEN row_number() OVER () = {len(frame)} THEN '{_TOTALS_ROW}' END"
        fault = ends_in_totals if grids.is_totals(texts) else "NULL"
        self._open_typed(self.database.view(f"{self.cells}_frame"), frame.column_names, fault)

    def open_file(self, path: Path, sheet: str | None, folder: Path) -> None:
        """View a file, by what its first bytes say that it is."""
        self._folder = folder
        with path.open("rb") as file:
            magic = file.read(4)
        if magic != _WORKBOOK:
            _refuse_sheet(sheet)
        if magic == b"PAR1":
            source = self.database.read_parquet(_literal(path), hive_partitioning=False)
            self._open_typed(source, source.columns, "NULL")
        elif magic == _WORKBOOK:
            self._open_rows(partial(grids.workbook_rows, path, sheet))
            self._tidy()
        elif magic == b"\xd0\xcf\x11\xe0" or magic.startswith(b"\x1f\x8b"):
            raise InputError(
                "The file is compressed, or an old or locked workbook. Save it as CSV or xlsx."
            )
        else:
            self.place = "Line"
            encoding = grids.encoding_of(path)
            separator = grids.separator_of(path, encoding)
            self._open_rows(partial(grids.text_rows, path, encoding, separator))
            regular = encoding.startswith("utf-8") and self._header.line == 1
            large = path.stat().st_size > _SMALL_FILE
            if regular and large and not grids.ends_in_totals(path, separator):
                self._view_csv(path, separator, numbered=False)
            else:
                self._tidy()

    def _open_typed(self, source: duckdb.DuckDBPyRelation, names: list[str], fault: str) -> None:
        self._name_columns(names)
        self.numeric = [bool(_NUMERIC.fullmatch(str(kind))) for kind in source.types]
        self.instants = [at for at, kind in enumerate(source.types) if "TIME ZONE" in str(kind)]
        source.create_view(self._source)
        self.database.execute(f"""
            CREATE TEMP VIEW {self.cells}({", ".join(self._columns)}) AS
                SELECT *, ({fault})::VARCHAR AS fault FROM {self._source};
            CREATE TEMP VIEW {self._numbered} AS SELECT *, row_number() OVER () AS line FROM {self.cells}""")

    def _name_columns(self, names: list[str]) -> None:
        if len(names) > _MOST_COLUMNS:
            raise InputError(
                f"The table has {len(names):,} columns, but the limit is {_MOST_COLUMNS:,}."
            )
        self.names = [name.strip() for name in names]

    def _open_rows(self, rows: Callable[[], Iterator[grids.Row]]) -> None:
        sample = list(islice(rows(), grids.SAMPLE_ROWS))
        self._header = grids.header_of(sample)
        self._usual_width = mode(len(row.cells) for row in sample)
        self._name_columns(self._header.cells)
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
        ).create_view(self._numbered if numbered else self._source)
        select = (
            f"* EXCLUDE (line) FROM {self._numbered}"
            if numbered
            else f"*, NULL::VARCHAR AS fault FROM {self._source}"
        )
        self.database.execute(f"CREATE OR REPLACE VIEW {self.cells} AS SELECT {select}")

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
                    fault = _TOTALS_ROW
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

    def variable(self, name: str, value: Any, kind: str) -> str:
        """SQL for a value from the user's file, which so never becomes SQL itself."""
        self.database.execute(f"SET VARIABLE {self.cells}_{name} = ?::{kind}", [value])
        return f"getvariable('{self.cells}_{name}')"

    def all_notes(self) -> list[str]:
        """What was assumed, once the table has been read."""
        if self.decimal is None or self.has_written_numbers:
            return self.notes
        return [*self.notes, f"{option('decimal')} has no effect, as no number is read from text."]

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
                f"SELECT {selected} FROM {self.cells} WHERE {broken} LIMIT 1", parameters
            ).fetchall()
            == []
        ):
            return []
        self._tidy()
        found = self.query(
            f"SELECT line, {selected} FROM {self._numbered} WHERE {broken} ORDER BY line LIMIT "
            f"{_SHOWN_ROWS + 1}",
            parameters,
        ).fetchall()
        faults = [
            f"{self.place} {line} {why}{'' if text is None else ': ' + quoted(text)}."
            for line, why, text in found[:_SHOWN_ROWS]
        ]
        return (
            [*faults, "More rows follow with such faults."] if len(found) > _SHOWN_ROWS else faults
        )

    def output_names(self) -> list[str]:
        """The columns' names, with a number on each that is empty or repeated."""
        return [
            name if name and self.names.count(name) == 1 else f"{name or 'column'}_{at}"
            for at, name in enumerate(self.names, 1)
        ]

    def all_columns(self) -> dict[str, Any]:
        """Every row that holds anything, as Arrow arrays by name."""
        rows = self.database.sql(
            f"SELECT * EXCLUDE (fault) FROM {self.cells} WHERE {self.has_content}"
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
        self, given: str | None, usual: Sequence[str], keyword: str, taken: Sequence[str] = ()
    ) -> int | None:
        """The column that the user named, or else the only free one with a usual name, if any."""
        if given is not None:
            return self.column(given)
        found = [at for at in self.matching(usual) if at not in self.matching(taken)]
        if len(found) > 1:
            raise _undecided(keyword, [self.names[at] for at in found])
        self.notes += [f"Taking {option(keyword, self.names[at])}." for at in found]
        return found[0] if found else None

    def require(
        self, given: str | None, usual: Sequence[str], keyword: str, taken: Sequence[str] = ()
    ) -> int:
        """`choose`, for a column that must exist."""
        column = self.choose(given, usual, keyword, taken)
        if column is None:
            raise _undecided(keyword, self.names)
        return column


def _undecided(keyword: str, candidates: Sequence[str]) -> InputError:
    return InputError(
        f"Name the column for {option(keyword)}. The candidates are {listed(candidates)}."
    )


def same_column(*keywords: str) -> InputError:
    """The error for options that point to one column."""
    return InputError(f"{', '.join(map(option, keywords))} must each name a different column.")


def _refuse_sheet(sheet: str | None) -> None:
    if sheet is not None:
        raise InputError(f"{option('sheet')} goes with a workbook, but this table is none.")


def _literal(path: Path) -> str:
    """A path that DuckDB takes for one local file, not for a pattern or a URL."""
    return glob.escape(str(path.resolve()))
