"""A marketing log with a row a step, and the customer table that may go with it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.exports import vocabulary
from jaxregret.files.tables import dates, ids
from jaxregret.files.tables.columns import read_columns, read_features, read_like
from jaxregret.files.tables.table import Table, same_column
from jaxregret.model.columns import Column
from jaxregret.model.names import ANSWERS, folded, merge

_TIME_COLUMNS = ("date", "time", "timestamp", "datetime", "day")
_MOST_LEVELS = 100


class LogLayout(NamedTuple):
    """The columns that the user named. None takes the usual name."""

    id: str | None = None
    step: str | None = None
    state: str | None = None
    action: str | None = None
    next_state: str | None = None


class Log(NamedTuple):
    """The steps as indices, in each customer's order. `next` is -1 where no row follows an action."""

    states: list[str]
    actions: list[str]
    state: Any
    action: Any
    next: Any
    customer: Any


class Leaves(NamedTuple):
    """States that attributes define: their names, those attributes, and each row's state from them."""

    names: list[str]
    attributes: Sequence[Column]
    assign: Callable[[Sequence[Any]], Any]


def _order(table: Table, layout: LogLayout) -> tuple[Any, Any]:
    """The rows by customer and time, and where the next of them is the same customer's."""
    customer = table.require(
        layout.id, "id", ids.ID_COLUMNS, ids.OTHER_ID_COLUMNS, ids.EMAIL_COLUMNS
    )
    step = table.require(layout.step, "step", ["step"], _TIME_COLUMNS)
    time, who = dates.time_of(table, step), f"({ids.key(table, customer)})"
    # One pass over the file: reading ids and dates costs more than sorting them.
    found = table.query(
        f"SELECT {who} AS who, {time} AS time FROM {table.cells} WHERE {table.has_content}"
    )
    if found.execute("FROM result WHERE who IS NULL OR time IS NULL LIMIT 1").fetchall():
        reason = f"""CASE WHEN {who} IS NULL THEN 'has no usable customer id' WHEN {time} IS NULL
            THEN 'has a step that is neither a number nor a date such as 2024-01-31' END"""
        cell = f"if({who} IS NULL, {table.text(customer)}, {table.text(step)})"
        raise InputError(*table.faults_at(reason, cell))
    order, whose, times = (
        found.execute("SELECT rowid, hash(who) AS whose, time FROM result ORDER BY whose, time")
        .fetchnumpy()
        .values()
    )
    same = whose[:-1] == whose[1:]
    if len(tied := order[:-1][same & (times[:-1] == times[1:])]):
        [(name,)] = found.execute(f"SELECT who FROM result WHERE rowid = {tied.min()}").fetchall()
        raise InputError(
            f"Customer {quoted(name)} has two rows with the same step, so their order is unknown."
        )
    return order, np.append(same, False)


def _refuse_blanks(table: Table, columns: Sequence[int]) -> None:
    cases = " ".join(f"WHEN {table.missing(at)} THEN ?" for at in columns)
    reasons = [f"has no {quoted(table.names[at])}" for at in columns]
    raise InputError(
        *table.faults_at(f"CASE {cases} END", parameters=reasons)
        or [f"{listed(table.names[at] for at in columns)} must have a value in every row."]
    )


def _by_attributes(table: Table, leaves: Leaves, prefix: str) -> Any:
    # An attribute without a next column stays as it is.
    known = [
        a._replace(name=prefix + a.name) if table.matching([prefix + a.name]) else a
        for a in leaves.attributes
    ]
    columns = read_like(table, known)
    if any(
        (np.isnan(values) if attribute.levels is None else values == -1).any()
        for attribute, values in zip(leaves.attributes, columns, strict=True)
    ):
        _refuse_blanks(table, [table.column(attribute.name) for attribute in known])
    return leaves.assign(columns)


def read_log(table: Table, layout: LogLayout, leaves: Leaves | None, *, ordered: bool) -> Log:
    """The log's steps. Without a next state, each row leads to the same customer's next row.

    The states come from `leaves`, or else from a column. Where the order is neither known nor
    needed, each row counts as a customer of its own.
    """
    action = table.column(layout.action or "action")
    changing = ["state"] if leaves is None else [attribute.name for attribute in leaves.attributes]
    has_next = bool(layout.next_state or table.matching(f"next_{name}" for name in changing))
    if not has_next:
        table.notes.append(
            f"There is no {option('next_state')}, so each row leads to the same customer's next row."
        )
    order: Any
    try:
        order, continues = _order(table, layout)
    except InputError as error:
        if ordered or not has_next:
            raise
        order, continues = slice(None), None
        table.notes.append(
            "The order of the steps is unknown, so customers cannot be followed through a "
            f"sequence. {error.args[0]}"
        )

    wanted = [layout.state or "state", layout.next_state or "next_state"][: 1 + has_next]
    places = [table.column(name) for name in wanted] if leaves is None else []
    if len({action, *places}) <= len(places):
        raise same_column("state", "action", "next_state")
    found = read_columns(table, [], [action, *places])
    if leaves is not None:
        names = leaves.names
        states = [_by_attributes(table, leaves, prefix) for prefix in ["", "next_"][: 1 + has_next]]
    else:
        names = merge({level: 1 for at in places for level in found[at].levels or ()})[0]
        states = [found[at].coded_as(names) for at in places]
    actions, states = found[action].values[order], [codes[order] for codes in states]
    if continues is None:
        continues = np.zeros(len(actions), bool)
    if any((codes < 0).any() for codes in states) or np.any((actions < 0) & (continues | has_next)):
        _refuse_blanks(table, [*places, action])

    following = states[1] if has_next else np.where(continues, np.roll(states[0], -1), -1)
    if np.all(following < 0):
        raise InputError("The log holds no step.")
    customer = np.cumsum(np.roll(~continues, 1))
    fields = (field[actions >= 0] for field in (states[0], actions, following, customer))
    return Log(names, found[action].levels or [], *fields)


def read_outcomes(table: Table, converted: str | None) -> tuple[list[Column], Any]:
    """A customer table's attributes, and whether each customer converted. Incomplete rows are left out."""
    alike = [name for name in table.names if vocabulary.fits(vocabulary.CONVERTED[0], name)]
    outcome = table.require(converted, "converted", ["converted"], alike)
    answers = read_columns(table, [], [outcome])[outcome]
    if odd := [level for level in answers.levels or () if folded(level) not in ANSWERS]:
        raise InputError(
            f"{quoted(answers.name)} holds {listed(odd)}, but must hold 1 and 0, yes and no, or "
            "true and false."
        )
    places = [at for at, name in enumerate(table.names) if at != outcome and not ids.is_id(name)]
    if not places:
        raise InputError("The customer table has no attribute.")
    found = read_features(table, places)
    columns = [found[at] for at in places]
    for column in columns:
        if len(column.levels or ()) > _MOST_LEVELS and folded(column.name) != "state":
            raise InputError(
                f"{quoted(column.name)} has more than the limit of {_MOST_LEVELS} categories. "
                "Remove or group it."
            )
    complete = ~np.any([column.missing for column in (answers, *columns)], axis=0)
    if not complete.any():
        raise InputError("The customer table has no row without a missing value.")
    if not complete.all():
        table.notes.append(f"Left out {np.sum(~complete):,} customers with a missing value.")
    flags = np.array([ANSWERS[folded(level)] for level in answers.levels or ()])[
        answers.values[complete]
    ]
    return [column._replace(values=column.values[complete]) for column in columns], flags
