"""A history of customers' features and costs, and new rows to forecast."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.tables.columns import read_features, read_like
from jaxregret.files.tables.ids import is_id
from jaxregret.files.tables.subtotals import first_subtotal
from jaxregret.files.tables.table import Table
from jaxregret.model.columns import UNSEEN, Column

_MOST_TERMS = 500
_MOST_LEVELS = 200
_LARGEST_NUMBER = 1e60
_COST_COLUMNS = ("cost", "costs", "total_cost", "engagement_cost")


class History(NamedTuple):
    """The complete rows. `rated` gives the index of each feature that has a rate, by the user's name."""

    features: list[Column]
    cost: Any
    rated: dict[str, int]
    left_out: int
    gaps: list[str]


class NewRows(NamedTuple):
    """Each feature's values, coded as in the history, what is doubtful about each row, and all cells."""

    columns: list[Any]
    missing: Any
    unseen: Any
    outside: Any
    cells: dict[str, Any]
    gaps: list[str]  # The features that some rows lack.


def _only_present(column: Column, rows: Any) -> Column:
    values = column.values[rows]
    if column.levels is None:
        return column._replace(values=values)
    present, codes = np.unique(values, return_inverse=True)
    return Column(column.name, codes.astype(np.int32), [column.levels[at] for at in present])


def _refuse_subtotals(numbers: Sequence[Any]) -> None:
    # Among small counts, one row may equal a few others by chance.
    if (at := first_subtotal(numbers, fewest=20)) is not None:
        raise InputError(
            f"Row {at + 1} below the header adds up the rows above, and would count as a customer. "
            "Delete all such rows."
        )


def read_history(
    table: Table, target: str | None, names: Sequence[str] | None, rates: Mapping[str, float]
) -> History:
    """The features and the cost, which is a column or else the sum of `rates` times their columns."""
    rated = {name: table.column(name) for name in rates}
    if len(set(rated.values())) < len(rated):
        raise InputError(f"{option('rate')} is given twice for one column.")
    cost_at = [] if rates else [table.require(target, "target", _COST_COLUMNS)]
    if names is None:
        others = [at for at, name in enumerate(table.names) if at not in cost_at]
        skipped = [
            at
            for at in others
            if is_id(table.names[at]) or (rates and at in table.matching(_COST_COLUMNS))
        ]
        skipped = [at for at in skipped if at not in rated.values()]
        if skipped:
            table.notes.append(
                f"Not using {listed(table.names[at] for at in skipped)} as features."
            )
        places = [at for at in others if at not in skipped]
    else:
        places = list(dict.fromkeys([*map(table.column, names), *rated.values()]))
    if set(cost_at) & set(places):
        raise InputError("The target cannot also be a feature.")
    for at in places:
        table.column(table.names[at])  # Two features must not share a name.
    found = read_features(table, places, [*cost_at, *dict.fromkeys(rated.values())])

    for at in places[:]:
        column, levels = found[at], len(found[at].levels or ())
        if names is None and (column.missing.all() or levels > max(20, len(column.values) / 2)):
            table.notes.append(
                f"Not using {quoted(column.name)}, which is empty or differs in most rows, as an "
                "id does."
            )
            places.remove(at)
        elif levels > _MOST_LEVELS:
            raise InputError(
                f"{quoted(column.name)} has {levels:,} categories, but the limit is "
                f"{_MOST_LEVELS}. Group them, or leave it out with {option('features')}."
            )
    if not places:
        raise InputError("The table has no feature to forecast from.")
    used = (*cost_at, *places)
    _refuse_subtotals([found[at].values for at in used if found[at].levels is None])
    gaps = [found[at].name for at in used if found[at].missing.any()]
    complete = ~np.logical_or.reduce([found[at].missing for at in used])
    if complete.sum() < 3:
        where = f" Values are missing in {listed(gaps)}." if gaps else ""
        raise InputError(
            "A fit needs at least 3 rows without a missing value, and the table has "
            f"{complete.sum()}.{where}"
        )
    columns = {at: _only_present(found.pop(at), complete) for at in used}
    cost = (
        columns[cost_at[0]].values
        if cost_at
        else sum(rate * columns[rated[name]].values for name, rate in rates.items())
    )

    if cost_at and np.max(cost) <= 0 and np.min(cost) < 0:
        raise InputError(
            f"No {quoted(table.names[cost_at[0]])} is above 0, so any budget would seem ample. Write "
            "costs without a minus sign."
        )

    features = [columns[at] for at in places]
    terms = sum(1 if feature.levels is None else len(feature.levels) - 1 for feature in features)
    if not 0 < terms <= _MOST_TERMS:
        raise InputError(f"The features make {terms:,} terms, but must make 1 to {_MOST_TERMS}.")
    largest = max(np.abs(values).max() for values in (cost, *(own.values for own in features)))
    if largest > _LARGEST_NUMBER:
        raise InputError("The table holds a number beyond the limit of 1e60.")
    rated_features = {name: places.index(at) for name, at in rated.items()}
    return History(features, cost, rated_features, int(np.sum(~complete)), gaps)


def read_new_rows(table: Table, features: Sequence[Column]) -> NewRows:
    """The rows to forecast."""
    columns = read_like(table, features)
    missing, unseen, outside = np.zeros((3, len(columns[0])), bool)
    pairs, gaps = list(zip(features, columns, strict=True)), []
    _refuse_subtotals([values for known, values in pairs if known.levels is None])
    for known, values in pairs:
        if known.levels is None:
            is_blank = ~(np.abs(values) <= _LARGEST_NUMBER)
            outside |= (values < known.values.min()) | (values > known.values.max())
        else:
            is_blank = values == -1
            unseen |= values == UNSEEN
        missing |= is_blank
        gaps += [known.name] * bool(is_blank.any())
    if missing.all():
        raise InputError("No row has a value for every feature.")
    return NewRows(
        columns, missing, unseen & ~missing, outside & ~missing, table.all_columns(), gaps
    )
