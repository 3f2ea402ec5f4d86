"""The columns that the user vouches were fixed before the test: covariates, and features to target by."""

from collections.abc import Iterable, Iterator, Sequence

from jaxregret.caller import option
from jaxregret.errors import InputError, quoted
from jaxregret.files.exports.export import Covariate, Export
from jaxregret.files.exports.layout import apart
from jaxregret.files.exports.rows import Carried, Rows
from jaxregret.files.tables import features

_MOST_COVARIATES, _MOST_FEATURES = 20, 100
_OUTCOMES = {"arm", "revenue", "times", "converted", "refunds", "order_id", "order_count"}


def _columns(export: Export, names: Sequence[str], keyword: str, most: int) -> list[int]:
    """Their places in the customers' table."""
    rows, found, faults = export.people, [], []
    if len(names) > most:
        raise InputError(f"{option(keyword)} names {len(names)} columns, but the limit is {most}.")
    outcomes = {
        at: part.replace("_", " ") for part, at in rows.roles.parts.items() if part in _OUTCOMES
    }
    outcomes |= dict.fromkeys(rows.table.matching(export.layout.cost_column), "cost")
    for name in names:
        if not rows.table.matching([name]) and export.sales.table.matching([name]):
            faults.append(
                f"{quoted(name)} is in {option('orders')}, so only buyers have it. "
                f"{option(keyword)} takes a column of the customers' table."
            )
        elif (at := rows.table.column(name)) in outcomes:
            faults.append(
                f"{quoted(name)} is read as the {outcomes[at]}, so it cannot be in {option(keyword)}, "
                "whose columns must have been fixed before the test."
            )
        else:
            found.append(at)
    if faults:
        raise InputError(*faults)
    return list(dict.fromkeys(found))


def covariates(export: Export) -> Iterable[str]:
    """Give the customers' rows their covariates."""
    rows, table, names = export.people, export.people.table, export.layout.covariate
    for at in _columns(export, list(filter(None, names)), "covariate", _MOST_COVARIATES):
        if feature := rows.roles.as_figures(at):
            sql = features.figures(table, at, is_date=feature.is_date, decimal=rows.decimal)
        else:
            sql = f"if({table.missing(at)}, NULL, hash(lower({table.trimmed(at)})) >> 12)::DOUBLE"
        rows.carried[f"x{at}"] = Carried(features.finite(sql))
        export.covariates.append(Covariate(table.names[at], f"x{at}", feature is None))
    return ()


def _changes(rows: Rows, keys: Sequence[str]) -> list[bool]:
    """For each key, whether some customer's rows disagree in it."""
    source = f"({rows.source()}) WHERE customer IS NOT NULL AND {rows.kept}"
    repeated = f"SELECT customer FROM {source} GROUP BY ALL HAVING count(*) > 1"
    if rows.roles.id is None or not rows.table.query(f"{repeated} LIMIT 1").fetchall():
        return [False] * len(keys)
    own = ", ".join(f"min({key}) <> max({key}) AS {key}" for key in keys)
    found = rows.table.query(f"""
        SELECT {", ".join(f"bool_or({key})" for key in keys)}
        FROM (SELECT {own} FROM {source} AND customer IN ({repeated}) GROUP BY customer)""")
    return list(found.fetchall()[0])


def named_features(export: Export) -> Iterator[str]:
    """Give the customers' rows their features. One that changes from row to row may be an outcome."""
    rows, table = export.people, export.people.table
    for at in _columns(
        export, apart(export.layout.features, table.names), "features", _MOST_FEATURES
    ):
        if not rows.roles.holds_flags(at) and (feature := rows.roles.as_figures(at)):
            sql = features.values_of(table, at, feature, rows.decimal)
        else:
            feature, sql = features.categories(table, at)
        rows.carried[f"f{at}"], export.features[f"f{at}"] = Carried(sql), feature
    changes = _changes(rows, list(export.features)) if export.features else ()
    for feature, differs in zip(export.features.values(), changes, strict=True):
        if differs:
            yield (
                f"Some customers' rows disagree in {quoted(feature.name)}, so it was not fixed before the "
                f"test. Leave it out of {option('features')}."
            )
