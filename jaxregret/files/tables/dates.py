"""Dates and times in any table, as seconds. A column has one format, which must read all its cells."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import compress

from jaxregret.errors import InputError, quoted
from jaxregret.files.tables.table import Table

_SHORT_YEARS = "%d/%m/%y|%m/%d/%y|%d.%m.%y|%d-%b-%y|%d %b %y".split("|")
_LONG_YEARS = """%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%d-%m-%Y|%m-%d-%Y|%Y-%m|%Y.%m.%d|%d %b %Y|%d %B %Y|%d-%b-%Y
|%b %d, %Y|%B %d, %Y""".replace("\n", "").split("|")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# A cell in lower case that looks like a day or a moment, also as 20240131 or in Unix time.
ANY = re.compile(
    rf"""(\d{{4}}[-/]\d\d?[-/]\d\d? | \d\d?[-/.]\d\d?[-/.]\d{{4}} | \d\d?/\d\d?/\d\d
        | \d\d?[ -]{_MONTH}[ -]\d{{2,4}} | {_MONTH}[ ]\d\d?,?[ ]\d{{4}})([t ,].*)?
        | 20[0-4]\d(0[1-9]|1[0-2])[0-3]\d | 1[4-9]\d{{8}}(\d{{3}}){{0,2}}""",
    re.VERBOSE,
)
_SERIALS = range(36_526, 55_153)  # A spreadsheet's days from 2000 to 2050.
_FIRST_ROWS = 100_000
_HALF = r"(?:\s*([AaPp])\.?[Mm]\.?)?"
_ZONE = r"\s*(?:Z|UTC|GMT)?\s*(?:([+-])(\d\d?):?(\d\d)?)?"
CLOCK = rf"[T\s,]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?{_HALF}{_ZONE}$"
ZONED = re.compile(r":\d\d.*(z|utc|gmt|[+-]\d\d?:?(\d\d)?)$|^1\d{9,18}(\.\d+)?$")
PLACEHOLDER = r"(^|[-/.])(0001|1900|1970|9999)\b"  # The years that databases write for no date.
_MACROS = f"""
CREATE OR REPLACE MACRO day_in(cell) AS regexp_replace(cell, '{CLOCK}', '');
CREATE OR REPLACE MACRO or_0(digits) AS coalesce(nullif(digits, '')::DOUBLE, 0);
CREATE OR REPLACE MACRO seconds_of(clock, in_utc) AS
    3600 * CASE lower(clock.half) WHEN '' THEN or_0(clock.h) WHEN 'a' THEN or_0(clock.h) % 12
        ELSE or_0(clock.h) % 12 + 12 END
    + 60 * or_0(clock.m) + or_0(clock.s)
    - if(in_utc, if(clock.sign = '-', -1, 1) * (3600 * or_0(clock.zone_h) + 60 * or_0(clock.zone_m)), 0);
CREATE OR REPLACE MACRO seconds_in(cell, in_utc) AS list_transform(
    [regexp_extract(cell, '{CLOCK}', ['h', 'm', 's', 'half', 'sign', 'zone_h', 'zone_m'])],
    lambda clock: seconds_of(clock, in_utc))[1];
CREATE OR REPLACE MACRO from_number(n) AS CASE
    WHEN n BETWEEN 1.9e13 AND 2.2e13 THEN epoch(try_strptime(n::BIGINT::VARCHAR, '%Y%m%d%H%M%S'))
    WHEN n >= 1e8 THEN n / power(1000, floor((log10(n) - 8) / 3))
    WHEN n >= 1e7 THEN epoch(try_strptime(n::BIGINT::VARCHAR, '%Y%m%d'))
    WHEN n BETWEEN {_SERIALS.start} AND {_SERIALS.stop} THEN round((n - 25569) * 86400)
    WHEN n = 0 THEN 0 END;
-- Databases write the years 1, 1900, 1970 and 9999 for no date. One from 2 to 99 was misread.
CREATE OR REPLACE MACRO moment_at(seconds, earliest) AS list_transform([seconds::DOUBLE], lambda moment: CASE
    WHEN moment BETWEEN earliest AND 7e9 THEN moment
    WHEN moment = '-inf' OR moment BETWEEN -6.2104e10 AND -5.9e10 THEN '-inf' END)[1];
"""


def may_be_one(cell: str) -> bool:
    """Whether a cell has the digits of a date, and is no mere time of day or duration."""
    if number := re.fullmatch(r"(\d+)(\.\d+)?", cell):
        return len(number[1]) >= 8 or int(number[1]) in _SERIALS
    return len(re.findall(r"\d", re.sub(r"\d+:[\d:.]+", "", cell))) >= 3


def has_clock(cell: str) -> bool:
    """Whether a date has a time other than midnight."""
    if clock := re.search(r"\d\d?:[\d:.]+( ?am)?", cell):
        return not re.fullmatch(r"[0:.]+|12:[0:.]+ ?am", clock[0])
    return bool(re.fullmatch(r"\d{10,}(\.\d+)?|\d{5}\.\d+", cell))


def _iso_or_number(text: str, in_utc: bool) -> str:
    day = f"day_in({text})"
    is_iso = rf"regexp_full_match({day}, '\d{{4}}[-/]\d\d?[-/]\d\d?')"
    return f"""coalesce(TRY_CAST({text} AS DOUBLE),
        CASE WHEN {is_iso} THEN epoch(TRY_CAST({day} AS DATE)) + seconds_in({text}, {in_utc}) END)"""


def readings(table: Table, text: str, source: str, *, in_utc: bool = True) -> dict[str, str]:
    """SQL for the time in `text`, by each format that reads all of `source`'s filled cells.

    A number stands for itself. A clock may have AM and PM, and an offset that counts `in_utc`.
    """
    table.define(_MACROS)
    day, clock = f"day_in({text})", f"seconds_in({text}, {in_utc})"
    forms, iso = _SHORT_YEARS + _LONG_YEARS, _iso_or_number(text, in_utc)

    def first_unread(time: str) -> str:
        is_unread = f"NOT {table.is_missing(text)} AND ({time}) IS NULL"
        return f"SELECT {day} AS day FROM {source} WHERE {is_unread} LIMIT 1"

    # One cell rules out most formats, and so saves a query for each.
    tries = ", ".join(f"try_strptime(day, '{form}') IS NOT NULL" for form in forms)
    fits = table.query(f"SELECT {tries} FROM ({first_unread(iso)})").fetchone() or ()
    times = {
        form: f"epoch(try_strptime({day}, '{form}')) + {clock}" for form in compress(forms, fits)
    }
    right = [form for form, time in times.items() if not table.query(first_unread(time)).fetchall()]
    # A year of two digits would also read as one of the first century.
    short = [form for form in right if form in _SHORT_YEARS]
    return {form: times[form] for form in short or right} or {"": iso}


def _is_typed(table: Table, column: int) -> bool:
    return table.types[column].startswith(("TIMESTAMP", "DATE"))


def _quick(table: Table, column: int) -> str:
    """SQL for a column that has a type, or its cells in the commonest form, at a tenth of the cost."""
    if _is_typed(table, column):
        return f"epoch(c{column})"
    cell, ends = table.text(column), ("___:__:__", "", "___:__:__Z")
    fits = " OR ".join(f"{cell} LIKE '____-__-__{end}'" for end in ends)
    return f"CASE WHEN {fits} THEN epoch(TRY_CAST({cell} AS TIMESTAMP)) END"


def _times_of(table: Table, columns: Sequence[int], in_utc: bool) -> list[str]:
    """A column that leaves its format open takes that of the others."""
    own = [readings(table, table.trimmed(at), table.cells, in_utc=in_utc) for at in columns]
    times = []
    for at, forms in zip(columns, own, strict=True):
        shared = [sql for form, sql in forms.items() if all(form in other for other in own)]
        first, *others = shared or forms.values()
        if others and table.has_row(f"({first}) <> ({others[0]})"):
            raise InputError(
                f"The dates in {quoted(table.names[at])} could begin with the day or the month. "
                "Write them as 2024-01-31."
            )
        times.append(f"({first})")
    return times


def time_of(table: Table, column: int) -> str:
    """SQL for a column's place in time, and NULL for a cell that has none."""
    time = _quick(table, column)
    is_other = f"CASE WHEN ({time}) IS NULL THEN NOT {table.missing(column)} END"
    if _is_typed(table, column) or not table.has_row(is_other):
        return time
    return _times_of(table, [column], in_utc=True)[0]


def _begins_in_iso(table: Table, column: int) -> bool:
    """Whether one of the first cells has the commonest form, which rules out every other format."""
    first = (
        f"FROM (FROM {table.cells} LIMIT {_FIRST_ROWS}) WHERE ({_quick(table, column)}) IS NOT NULL"
    )
    return bool(table.query(f"SELECT 1 {first} LIMIT 1").fetchall())


def moments_of(
    table: Table, columns: Sequence[int], *, in_utc: bool, may_be_old: bool = False
) -> list[str]:
    """SQL for each column in seconds since 1970: NULL where it is missing, and -inf where it is no date.

    A number is a day such as 20240131, a spreadsheet's count of days, or Unix time in any usual unit.
    Only a date that `may_be_old`, such as one of birth, can lie before 1970.
    """
    table.define(_MACROS)
    others = [at for at in columns if not (_is_typed(table, at) or _begins_in_iso(table, at))]
    times = dict(zip(others, _times_of(table, others, in_utc), strict=True))

    def seconds(at: int) -> str:
        if _is_typed(table, at):
            return _quick(table, at)
        time = times.get(at) or _iso_or_number(table.trimmed(at), in_utc)
        number = f"TRY_CAST(c{at} AS DOUBLE)"
        found = f"coalesce(if({number} IS NULL, {time}, from_number({number})), '-inf')"
        is_month = f"{table.trimmed(at)} SIMILAR TO '\\d{{4}}-\\d\\d?'"
        is_missing = f"c{at} IS NULL OR {table.missing(at)} OR {table.text(at)} LIKE '0000-00-00%'"
        slow = f"CASE WHEN {is_missing} THEN NULL ELSE if({is_month}, '-inf', {found}) END"
        return slow if at in others else f"coalesce({_quick(table, at)}, {slow})"

    earliest = datetime(1900 if may_be_old else 1970, 1, 3, tzinfo=UTC).timestamp()
    return [f"moment_at({seconds(at)}, {earliest})" for at in columns]
