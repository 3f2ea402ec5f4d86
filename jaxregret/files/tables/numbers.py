"""Text cells into numbers, in one place: decimal commas, thousands separators, currency signs.

A file has one `NumberFormat`, which its own cells must prove. A cell that does not fit is no
number, and is never read in some other way.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxregret.caller import option
from jaxregret.errors import InputError, quoted
from jaxregret.files.tables.table import Table

SAMPLE_ROWS = 100_000
_CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB|TRY|KRW"
_CURRENCY = re.compile(rf"[A-Z]{{0,2}}[$¢-¥\u20a0-\u20bf]|{_CODES}|kr\.?|Fr\.|zł|Kč")
_GAP = r"[\s\p{Z}''’]"  # Spaces and apostrophes can only separate thousands.


def _pattern(decimal: str, thousands: str) -> str:
    western = rf"[1-9]\d{{0,2}}([{thousands}]\d{{3}})+"
    indian = rf"[1-9]\d?([{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return rf"(\d*|{western}|{indian}|\d{{1,3}}({_GAP}\d{{3}})+)([{decimal}]\d+)?([eE][+-]?\d+)?"


_MACROS = rf"""
CREATE OR REPLACE MACRO digits(cell) AS regexp_extract(cell, '[.,]?\d(.*\d)?');
CREATE OR REPLACE MACRO frame(cell) AS
    regexp_replace(replace(cell, digits(cell), ''), '[\s\p{{Z}}]', '', 'g');
CREATE OR REPLACE MACRO by_point(text) AS CASE WHEN regexp_full_match(text, '{_pattern(".", ",")}')
    THEN TRY_CAST(regexp_replace(text, ',|{_GAP}', '', 'g') AS DOUBLE) END;
CREATE OR REPLACE MACRO by_comma(text) AS CASE WHEN regexp_full_match(text, '{_pattern(",", ".")}')
    THEN TRY_CAST(replace(regexp_replace(text, '[.]|{_GAP}', '', 'g'), ',', '.') AS DOUBLE) END;
CREATE OR REPLACE MACRO by_either(text) AS CASE WHEN by_point(text) = by_comma(text) THEN by_point(text) END;
CREATE OR REPLACE MACRO signum(cell, currency) AS CASE replace(frame(cell), currency, '')
    WHEN '' THEN 1 WHEN '+' THEN 1 WHEN '-' THEN -1 WHEN '−' THEN -1 WHEN '()' THEN -1 END;
"""


class NumberFormat(NamedTuple):
    """The decimal mark, or None where no cell has shown it, and the currency sign."""

    decimal: str | None
    currency: str = ""
    unclear: str | None = None  # A cell that reads differently under the two marks.

    def sql(self, table: Table, column: int) -> str:
        """SQL for a column's numbers: NULL for an empty cell, and not finite for one that is no number."""
        if table.numeric[column]:
            # Data-frame libraries write a missing number as NaN. Parquet's statistics leave NaN out,
            # and from them DuckDB would conclude that `isnan` is always false.
            number = f"c{column}::DOUBLE"
            return f"CASE WHEN isfinite({number}) OR isinf({number}) THEN {number} END"
        currency = table.variable("currency", self.currency, "VARCHAR")
        cell = table.text(column)
        direct = f"TRY_CAST({cell} AS DOUBLE)"
        if self.decimal != ".":
            direct = f"CASE WHEN NOT contains({cell}, '.') THEN {direct} END"
        macro = {".": "by_point", ",": "by_comma", None: "by_either"}[self.decimal]
        written = f"coalesce(signum({cell}, {currency}) * {macro}(digits({cell})), 'NaN'::DOUBLE)"
        return f"coalesce({direct}, CASE WHEN NOT {table.blank(column)} THEN {written} END)"

    def require_clear(self) -> None:
        """Stop if the file could be read in two ways."""
        if self.decimal is None and self.unclear is not None:
            raise InputError(
                f"The number {quoted(self.unclear)} is ambiguous: its mark could set off decimals "
                "or thousands, and no other cell shows which. Settle it with "
                f"{option('decimal', 'point')} or {option('decimal', 'comma')}."
            )


def survey(table: Table, columns: Sequence[int], rows: int | None = None) -> NumberFormat:
    """The format that these columns show in their first `rows`, or in all. The user's mark overrules."""
    texts = [table.text(column) for column in columns if not table.numeric[column]]
    if not texts:
        return NumberFormat(".")
    decimal, table.has_written_numbers = table.decimal, True
    table.database.execute(_MACROS)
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
                regexp_replace(frame(shape), '[-+−()]', '', 'g') AS sign
            FROM shapes
        )
        SELECT sign, sum(cells), sum(cells) FILTER (comma IS NULL), sum(cells) FILTER (point IS NULL),
            min(example) FILTER (point <> comma)
        FROM readings WHERE coalesce(point, comma) IS NOT NULL GROUP BY sign ORDER BY 2 DESC, 1
    """).fetchall()
    currency = next((sign for sign, *_ in found if _CURRENCY.fullmatch(sign)), "")
    amounts = [row for row in found if row[0] in ("", currency)]
    points, commas = (sum(row[at] or 0 for row in amounts) for at in (2, 3))
    if decimal is None and points + commas:
        decimal = "." if points >= commas else ","
    return NumberFormat(decimal, currency, next((row[4] for row in amounts if row[4]), None))
