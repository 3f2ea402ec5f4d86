"""The one table reader: CSV, TSV, Parquet or xlsx, or a data frame, as a view in DuckDB.

The view's columns are `c0`, `c1` and so on, so a name in a file never becomes SQL. Text files give
text, which `numbers.py` turns into numbers. The column `fault` says why a row has the wrong shape.
"""

import csv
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
from jaxregret.files.opening import Format
from jaxregret.files.tables import grids, parquet, workbooks
from jaxregret.model.names import MISSING, plain
from jaxregret.model.readback import columns_used

_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")
_MOST_COLUMNS = 10_000
_SHOWN_ROWS = 5
_WORKBOOK = b"PK\x03\x04"
_TOTALS_ROW = "is a totals row. Delete it"
_SERIAL = count()
# With a text that no cell holds as its NULL, DuckDB refuses a surplus cell even if it is empty.
_NO_NULL = "\x01"
_PASSES_SURPLUS = duckdb.__version__.startswith("1.")  # Even then. So every text file is tidied.


def _misfit(cells: list[str], named: int) -> str:
    """What is wrong with a row that has too few cells, or too many."""
    if any(grids.is_totals([cell]) for cell in cells):
        return _TOTALS_ROW
    fault = f"is damaged: the header has {named} cells, and it has {len(cells)}"
    return f"{fault}. If {quoted(cells[0])} is a note, delete it" if len(cells) == 1 else fault


class Table:
    """An open table, whose rows are the view `cells`. Use `opening.open_table`.

    `notes` gathers what its readers assume, and `used` the column that they took for each option.
    """

    def __init__(self, database: duckdb.DuckDBPyConnection, name: str, form: Format) -> None:
        self.database, self.name, self.decimal = database, name, form.decimal
        self.shared_format = form._replace(sheet=None, is_shared=True)  # For the tables beside it.
        self.cells = f"cells_{next(_SERIAL)}"
        self._source, self._numbered = f"{self.cells}_source", f"{self.cells}_numbered"
        self.notes: list[str] = []
        self.used: dict[str, str] = {}
        self.has_written_numbers = False
        self.merged: set[int] = set()  # The columns in which a workbook's cell spans rows.
        self._untidy: Callable[[], Iterator[grids.Row]] | None = None
        self._defined: set[str] = set()
        self.place, self.encoding = "Row", "utf-8"

    def open_frame(self, frame: Any, form: Format) -> None:
        """View an Arrow table where it lies."""
        _refuse(form, "sheet", "encoding")
        own = frame.rename_columns([f"c{at}" for at in range(frame.num_columns)])
        self.database.register(f"{self.cells}_frame", own)
        for zone in filter(None, (getattr(kind, "tz", None) for kind in frame.schema.types)):
            # So that a month's first hour is not labelled as in the last.
            with suppress(duckdb.Error):
                self.database.execute("SET TimeZone = ?", [zone])
        last = frame.slice(max(len(frame) - 1, 0)).columns
        texts = [next((str(cell) for cell in column if cell.is_valid), "") for column in last]
        ends_in_totals = f"CASE WHEN row_number() OVER () = {len(frame)} THEN '{_TOTALS_ROW}' END"
        fault = ends_in_totals if grids.is_totals(texts) else "NULL"
        self._open_typed(self.database.view(f"{self.cells}_frame"), frame.column_names, fault)

    def open_file(self, path: Path, form: Format, folder: Path) -> None:
        """View a file, by what its first bytes say that it is, or a folder of Parquet parts."""
        self._folder, magic = folder, parquet.MAGIC
        if not path.is_dir():
            with path.open("rb") as file:
                magic = file.read(4)
        if magic == parquet.MAGIC:
            _refuse(form, "sheet", "encoding")
            self._open_typed(*parquet.read_parquet(self.database, path), "NULL")
        elif magic == _WORKBOOK:
            _refuse(form, "encoding")
            sheet = workbooks.open_sheet(path, form.sheet, form.sheet_option)
            self.merged = sheet.merged_columns
            self._open_rows(sheet.rows)
            self._tidy()
        elif magic == b"\xd0\xcf\x11\xe0":
            raise InputError("The file is an old or locked workbook. Save it as CSV or xlsx.")
        else:
            _refuse(form, "sheet")
            self._open_text(path, form.encoding or grids.encoding_of(path))

    def _open_text(self, path: Path, encoding: str) -> None:
        """DuckDB reads a file of any size where it lies, until it meets something irregular."""
        self.place, self.encoding = "Line", encoding
        if not encoding.startswith("utf"):
            self.notes.append(
                f"The text is read as {encoding}. If labels look wrong, give {option('encoding')}."
            )
        path = grids.as_utf8(path, encoding, self._folder / "utf-8.csv")
        separator = grids.separator_of(path)
        self._open_rows(partial(grids.text_rows, path, separator))
        is_ragged = self._usual_width != len(self.names)
        if is_ragged or _PASSES_SURPLUS or grids.ends_in_totals(path, separator):
            self._tidy()
        else:
            if titles := self._header.line - 1 - "".join(self._header.cells).count("\n"):
                path = grids.below(path, titles, self._folder / "untitled.csv")
            try:
                self._view_csv(path, separator, numbered=False)
            except duckdb.InvalidInputException:
                self._tidy()

    def _open_typed(self, source: duckdb.DuckDBPyRelation, names: list[str], fault: str) -> None:
        self._name_columns(names)
        self.types = list(map(str, source.types))
        self.numeric = [bool(_NUMERIC.fullmatch(kind)) for kind in self.types]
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
        self.types, self.numeric = ["VARCHAR"] * len(self.names), [False] * len(self.names)
        self._untidy = rows

    @property
    def _columns(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.names))]

    def _view_csv(self, path: Path, separator: str, *, numbered: bool) -> None:
        columns = dict.fromkeys(self._columns, "VARCHAR")
        columns |= {"line": "BIGINT", "fault": "VARCHAR"} if numbered else {}
        self.database.read_csv(
            parquet.literal(path),
            columns=columns,
            sep=separator,
            header=True,
            na_values=["" if numbered else _NO_NULL],
            # Nothing is left to detect, but DuckDB then knows how many rows to make room for.
            auto_detect=True,
            sample_size=1,
            skiprows=0,
            comment="",
            strict_mode=True,
            null_padding=False,
            quotechar='"',
            escapechar='"',
            compression="none",
            hive_partitioning=False,
        ).create_view(self._numbered if numbered else self._source)
        cells = ", ".join(f"nullif({column}, '') AS {column}" for column in self._columns)
        rest = (
            f"fault FROM {self._numbered}"
            if numbered
            else f"NULL::VARCHAR AS fault FROM {self._source}"
        )
        self.database.execute(f"CREATE OR REPLACE VIEW {self.cells} AS SELECT {cells}, {rest}")

    def _tidy(self) -> bool:
        """Rewrite the rows as plain CSV with line numbers, unless that is done or needless."""
        if self._untidy is None:
            return False
        rows, self._untidy = self._untidy(), None
        width, path = len(self.names), self._folder / "tidy.csv"
        named = max(at for at, name in enumerate(self.names, 1) if name)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            # DuckDB takes the first line break for the file's own, even inside a cell.
            writer.writerow([*self._columns, "line", "fault"])
            for (line, cells), following in pairwise(chain(rows, [grids.Row(0, [])])):
                if line <= self._header.line:
                    continue
                fits = named <= len(cells) <= max(width, self._usual_width)
                if not fits or "".join(cells[width:]).strip():
                    fault = _misfit(cells, named)
                elif not following.cells and grids.is_totals(cells):
                    fault = _TOTALS_ROW
                else:
                    fault = ""
                writer.writerow([*(cells + [""] * width)[:width], line, fault])
        self._view_csv(path, ",", numbered=True)
        return True

    def store(self, name: str, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Keep a query's rows as a table. A file that DuckDB finds irregular is tidied, and read again."""
        try:
            self.database.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {sql}", parameters)
        except duckdb.InvalidInputException:
            if not self._tidy():
                raise
            self.store(name, sql, parameters)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> duckdb.DuckDBPyConnection:
        """Run a query to its end, as the table `result`."""
        self.store("result", sql, parameters)
        return self.database.execute("FROM result")

    def has_row(self, condition: str) -> bool:
        """Whether the SQL holds for any row."""
        return bool(self.query(f"SELECT 1 FROM {self.cells} WHERE {condition} LIMIT 1").fetchall())

    def define(self, macros: str) -> None:
        """Create some macros, unless that is done."""
        if macros not in self._defined:
            self.database.execute(macros)
            self._defined.add(macros)

    def variable(self, name: str, value: Any, kind: str) -> str:
        """SQL for a value from the user's file, which so never becomes SQL itself."""
        self.database.execute(f"SET VARIABLE {self.cells}_{name} = ?::{kind}", [value])
        return f"getvariable('{self.cells}_{name}')"

    def all_notes(self) -> list[str]:
        """What was assumed, once the table has been read."""
        notes = [columns_used(self.used)] if self.used else []
        if self.decimal is not None and not self.has_written_numbers:
            notes.append(f"{option('decimal')} has no effect, as no number is read from text.")
        return [*notes, *self.notes]

    def text(self, column: int) -> str:
        """SQL for a column as text."""
        return f"CAST(c{column} AS VARCHAR)"

    def passed(self, column: int) -> str:
        """SQL for a column that is only handed on. Few libraries could take DuckDB's durations."""
        return (
            f"{self.text(column)} AS c{column}"
            if self.types[column] == "INTERVAL"
            else f"c{column}"
        )

    def trimmed(self, column: int) -> str:
        """SQL for a column as text, without the spaces around it."""
        return f"trim({self.text(column)}, ' ' || chr(9) || chr(160))"

    def blank(self, column: int) -> str:
        """SQL for whether a cell is empty."""
        if self.numeric[column]:
            return f"c{column} IS NULL"
        return f"coalesce({self.trimmed(column)} = '', true)"

    def is_missing(self, text: str) -> str:
        """SQL for whether a trimmed text stands for no value, as `NULL` and `#N/A` do."""
        return f"coalesce(lower({text}) IN {sql_list(MISSING)}, true)"

    def missing(self, column: int) -> str:
        """`is_missing` for a column."""
        return self.is_missing(self.trimmed(column))

    @property
    def has_content(self) -> str:
        """SQL for whether a row holds anything. It reads every column, so large scans avoid it."""
        filled = (f"WHEN NOT ({self.blank(at)}) THEN true" for at in range(len(self.names)))
        # Most rows begin with a visible character, which shows without trimming.
        plainly = "WHEN c0 BETWEEN '!' AND '~' THEN true" * (self.types[0] == "VARCHAR")
        return f"CASE {plainly} {' '.join(filled)} ELSE false END"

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
        columns = ", ".join(map(self.passed, range(len(self.names))))
        rows = self.database.sql(
            f"SELECT {columns} FROM {self.cells} WHERE {self.has_content}"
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

    def require(self, given: str | None, keyword: str, *usual: Sequence[str]) -> int:
        """The column that the user named, or else the only one with a usual name.

        Each list of `usual` names counts only where no column has a name of those before.
        """
        found = next(filter(None, map(self.matching, usual)), [])
        if given is None and len(found) != 1:
            raise InputError(undecided(keyword, [self.names[at] for at in found] or self.names))
        column = found[0] if given is None else self.column(given)
        self.used[keyword] = self.names[column]
        return column


def sql_list(words: Iterable[str]) -> str:
    """Words of our own, for SQL's `IN`."""
    return "('" + "', '".join(sorted(words)) + "')"


def undecided(keyword: str, candidates: Sequence[str]) -> str:
    """The question for a column that no usual name points to, or several do."""
    return f"Name the column for {option(keyword)}. The candidates are {listed(candidates)}."


def same_column(*keywords: str) -> InputError:
    """The error for options that point to one column."""
    return InputError(f"{', '.join(map(option, keywords))} must each name a different column.")


def _refuse(form: Format, *keywords: str) -> None:
    kinds = {"sheet": "a workbook", "encoding": "a text file"}
    for keyword in keywords:
        if getattr(form, keyword) is not None and (keyword == "sheet" or not form.is_shared):
            name = form.sheet_option if keyword == "sheet" else keyword
            raise InputError(f"{option(name)} goes with {kinds[keyword]}, but this table is none.")
