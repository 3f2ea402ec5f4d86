"""Text cells into numbers, in one place: decimal commas, thousands separators, currency signs.

A file has one `NumberFormat`, which its own cells must prove. A cell that does not fit is no
number, and is never read in some other way.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jaxregret.caller import option
from jaxregret.errors import InputError, quoted
from jaxregret.files.tables.table import Table
from jaxregret.model.rules import CURRENCY

SAMPLE_ROWS = 100_000
_GAP = r"[\s\p{Z}''’]"  # Spaces and apostrophes can only separate thousands.


def _pattern(decimal: str, thousands: str) -> str:
    western = rf"[1-9]\d{{0,2}}([{thousands}]\d{{3}})+"
    indian = rf"[1-9]\d?([{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return rf"(\d*|{western}|{indian}|\d{{1,3}}({_GAP}\d{{3}})+)([{decimal}]\d+)?([eE][+-]?\d+)?"


_MACROS = rf"""
CREATE OR REPLACE MACRO digits(cell) AS regexp_extract(cell, '[.,]?\d(.*\d)?');
CREATE OR REPLACE MACRO frame(cell) AS
    regexp_replace(replace(cell, digits(cell), ''), '[\s\p{{Z}}]', '', 'g');
CREATE OR REPLACE MACRO sign_in(cell) AS regexp_replace(frame(cell), '[-+−()]', '', 'g');
CREATE OR REPLACE MACRO by_point(text) AS CASE WHEN regexp_full_match(text, '{_pattern(".", ",")}')
    THEN TRY_CAST(regexp_replace(text, ',|{_GAP}', '', 'g') AS DOUBLE) END;
CREATE OR REPLACE MACRO by_comma(text) AS CASE WHEN regexp_full_match(text, '{_pattern(",", ".")}')
    THEN TRY_CAST(replace(regexp_replace(text, '[.]|{_GAP}', '', 'g'), ',', '.') AS DOUBLE) END;
CREATE OR REPLACE MACRO by_either(text) AS CASE WHEN by_point(text) = by_comma(text) THEN by_point(text) END;
CREATE OR REPLACE MACRO signum(cell, currency) AS CASE replace(frame(cell), currency, '')
    WHEN '' THEN 1 WHEN '+' THEN 1 WHEN '-' THEN -1 WHEN '−' THEN -1 WHEN '()' THEN -1 END;
"""
_BY_MARK = {".": "by_point", ",": "by_comma", None: "by_either"}


class NumberFormat(NamedTuple):
    """The decimal mark, or None where no cell has shown it, and the currency signs."""

    decimal: str | None
    currencies: tuple[str, ...] = ()  # The most frequent first.
    unclear: str | None = None  # A cell that reads differently under the two marks.
    has_percentages: bool = False

    def sql(
        self, table: Table, column: int, *, any_currency: bool = False, missing: str = "NULL"
    ) -> str:
        """SQL for a column's numbers: `missing` for no value, and not finite for what is no number.

        A currency other than the most frequent one is no number, unless `any_currency`.
        """
        if table.numeric[column]:
            # Data-frame libraries write a missing number as NaN. Parquet's statistics leave NaN out,
            # and from them DuckDB would conclude that `isnan` is always false.
            number = f"c{column}::DOUBLE"
            return f"if(isfinite({number}) OR isinf({number}), {number}, {missing})"
        currency = table.variable(f"currency_{column}", "".join(self.currencies[:1]), "VARCHAR")
        currency = f"coalesce({self.currency(table, column)}, '')" if any_currency else currency
        cell = table.text(column)
        # Letters sort after digits, and DuckDB would take "nan" for a number.
        plain = f"{cell} < 'A'" + ("" if self.decimal == "." else f" AND NOT contains({cell}, '.')")
        direct = f"CASE WHEN {plain} THEN TRY_CAST({cell} AS DOUBLE) END"
        macro = _BY_MARK[self.decimal]
        written = f"coalesce(signum({cell}, {currency}) * {macro}(digits({cell})), 'NaN'::DOUBLE)"
        # A spreadsheet's accounting format shows nothing as a dash.
        is_dash = f"digits({cell}) = '' AND replace(frame({cell}), {currency}, '') = '-'"
        is_filled = f"{cell} IS NOT NULL AND NOT {table.missing(column)} AND NOT ({is_dash})"
        return f"coalesce({direct}, if({is_filled}, {written}, {missing}))"

    def currency(self, table: Table, column: int) -> str:
        """SQL for the currency sign in a cell, if it has one."""
        known = table.variable(f"currencies_{column}", list(self.currencies), "VARCHAR[]")
        return f"{known}[list_position({known}, sign_in({table.text(column)}))]"

    def percentage(self, table: Table, column: int) -> str:
        """SQL for the share in a cell such as `40%`, and NULL for any other."""
        if table.numeric[column]:
            return "NULL::DOUBLE"
        cell = table.text(column)
        return (
            f"CASE WHEN frame({cell}) = '%' THEN {_BY_MARK[self.decimal]}(digits({cell})) / 100 END"
        )

    @property
    def question(self) -> str | None:
        """What to ask if the file could be read in two ways."""
        if self.decimal is not None or self.unclear is None:
            return None
        return (
            f"The number {quoted(self.unclear)} is ambiguous: its mark could set off decimals or "
            "thousands, and no other cell shows which. Settle it with "
            f"{option('decimal', 'point')} or {option('decimal', 'comma')}."
        )

    def require_clear(self) -> None:
        """Stop with that question."""
        if self.question:
            raise InputError(self.question)


def is_negative(table: Table, column: int) -> str:
    """SQL for whether a cell is a number below 0, whatever its decimal mark."""
    written = rf"regexp_matches({table.trimmed(column)}, '^[-−(][0.,]*[1-9]|[1-9][\d.,]*-$')"
    return f"coalesce(TRY_CAST(c{column} AS DOUBLE) < 0, {written}, false)"


def survey(table: Table, columns: Sequence[int], rows: int | None = None) -> NumberFormat:
    """The format that these columns show in their first `rows`, or in all. The user's mark overrules."""
    texts = [table.text(column) for column in columns if not table.numeric[column]]
    if not texts:
        return NumberFormat(".")
    decimal, table.has_written_numbers = table.decimal, True
    table.define(_MACROS)
    source = table.cells if rows is None else f"(FROM {table.cells} LIMIT {rows})"
    found = table.query(f"""
        WITH texts AS (SELECT unnest([{", ".join(texts)}]) AS cell FROM {source} WHERE fault IS NULL),
        shapes AS (
            -- Cells that differ only in their digits read alike, so each shape is judged once.
            SELECT translate(cell, '23456789', '11111111') AS shape, count(*) AS cells, min(cell) AS example
            FROM texts WHERE TRY_CAST(cell AS BIGINT) IS NULL OR contains(cell, '.') GROUP BY ALL
        ),
        readings AS (
            SELECT *, by_point(digits(shape)) AS point, by_comma(digits(shape)) AS comma,
                sign_in(shape) AS sign
            FROM shapes
        )
        SELECT sign, sum(cells), sum(cells) FILTER (comma IS NULL), sum(cells) FILTER (point IS NULL),
            min(example) FILTER (point <> comma)
        FROM readings WHERE coalesce(point, comma) IS NOT NULL GROUP BY sign ORDER BY 2 DESC, 1
    """).fetchall()
    currencies = tuple(sign for sign, *_ in found if CURRENCY.fullmatch(sign))
    amounts = [row for row in found if row[0] in ("", "%", *currencies)]
    points, commas = (sum(row[at] or 0 for row in amounts) for at in (2, 3))
    if decimal is None and points + commas:
        decimal = "." if points >= commas else ","
    unclear = next((row[4] for row in amounts if row[4]), None)
    return NumberFormat(decimal, currencies, unclear, any(row[0] == "%" for row in found))
