"""Columns that describe customers, as numbers in SQL."""

from jaxregret.errors import InputError, quoted
from jaxregret.files.tables import dates, numbers
from jaxregret.files.tables.labels import lookup
from jaxregret.files.tables.table import Table
from jaxregret.model.customers import Feature
from jaxregret.model.names import merge
from jaxregret.model.rules import DAY

_MOST_LEVELS, _MOST_SPELLINGS = 1000, 20_000


def figures(table: Table, at: int, *, is_date: bool, decimal: str | None = None) -> str:
    """SQL for a column's numbers or moments. It is not finite for a cell that is neither.

    `decimal` is the mark to take where the column does not show its own.
    """
    if is_date:
        return dates.moments_of(table, [at], in_utc=False, may_be_old=True)[0]
    if table.types[at] == "INTERVAL":
        return f"epoch(c{at})"
    form = numbers.survey(table, [at], numbers.SAMPLE_ROWS)
    form = form._replace(decimal=form.decimal or decimal)
    form.require_clear()
    number = form._replace(decimal=form.decimal or ".").sql(table, at)
    return f"coalesce({form.percentage(table, at)}, {number})" if form.has_percentages else number


def values_of(table: Table, at: int, feature: Feature, decimal: str | None = None) -> str:
    """The same for a feature without levels. Its dates are whole days."""
    sql = figures(table, at, is_date=feature.is_date, decimal=decimal)
    return f"floor(({sql}) / {DAY}) * {DAY}" if feature.is_date else sql


def finite(sql: str) -> str:
    """SQL for the same number, or NULL where it is not finite. It is worked out once."""
    return f"list_transform([{sql}], lambda x: if(isfinite(x), x, NULL))[1]"


def categories(table: Table, at: int) -> tuple[Feature, str]:
    """A column of labels, and SQL for each row's index among them."""
    name = table.names[at]
    spellings = table.query(
        f"SELECT {table.text(at)}, count(*) FROM {table.cells} GROUP BY ALL LIMIT {_MOST_SPELLINGS}"
    ).fetchall()
    levels, codes = merge(dict(spellings))
    if len(levels) > _MOST_LEVELS or len(spellings) == _MOST_SPELLINGS:
        raise InputError(
            f"{quoted(name)} has more than the limit of {_MOST_LEVELS:,} different labels. Group them, "
            "or leave that column out."
        )
    return Feature(name, levels), lookup(table, f"c{at}", codes, "DOUBLE")
