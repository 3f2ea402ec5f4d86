"""The columns that the user vouches were fixed before the test."""

from collections.abc import Iterator

from jaxregret.caller import option
from jaxregret.errors import quoted
from jaxregret.files.exports.export import Covariate, Export
from jaxregret.files.exports.rows import Rows
from jaxregret.files.tables import dates, numbers

_MOST_COVARIATES = 20
_OUTCOMES = {"arm", "revenue", "times", "converted", "refunds", "order_id"}


def _read(rows: Rows, at: int) -> tuple[str, bool]:
    """SQL for a column as numbers, and whether those only stand for labels."""
    table, roles = rows.table, rows.roles
    if table.types[at] == "INTERVAL":
        return f"epoch(c{at})", False
    if table.numeric[at] or (roles.holds_mostly_figures(at) and not roles.holds_dates(at)):
        form = numbers.survey(table, [at], numbers.SAMPLE_ROWS)
        decimal = form.decimal or rows.number_format.decimal or "."
        form = form._replace(decimal=decimal)
        return f"coalesce({form.percentage(table, at)}, {form.sql(table, at)})", False
    if roles.holds_dates(at):
        return dates.moments_of(table, [at], in_utc=False)[0], False
    code = f"(hash(lower({table.trimmed(at)})) >> 12)::DOUBLE"
    return f"CASE WHEN NOT {table.missing(at)} THEN {code} END", True


def named_columns(export: Export) -> Iterator[str]:
    """Give the customers' rows their covariates."""
    rows, names = export.people, list(filter(None, export.layout.covariate))
    if len(names) > _MOST_COVARIATES:
        yield f"{option('covariate')} names {len(names)} columns, but the limit is {_MOST_COVARIATES}."
        return
    for name in names:
        if not rows.table.matching([name]) and export.sales.table.matching([name]):
            yield (
                f"{quoted(name)} is in {option('orders')}, so only buyers have it. "
                f"{option('covariate')} takes a column of the customers' table."
            )
            continue
        at = rows.table.column(name)
        if parts := [
            part for part, own in rows.roles.parts.items() if own == at and part in _OUTCOMES
        ]:
            yield (
                f"{quoted(name)} is read as the {parts[0].replace('_', ' ')}, so it cannot be a "
                f"{option('covariate')}, which must have been fixed before the test."
            )
        elif (key := f"x{at}") not in rows.covariates:
            sql, is_category = _read(rows, at)
            rows.covariates[key] = f"list_transform([{sql}], lambda x: if(isfinite(x), x, NULL))[1]"
            export.covariates.append(Covariate(rows.table.names[at], key, is_category))
