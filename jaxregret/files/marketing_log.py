"""A marketing log with a row a step, and the customer table that may go with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.exports import vocabulary
from jaxregret.files.tables import dates, ids
from jaxregret.files.tables.columns import numeric_among, read_columns, read_features, read_like
from jaxregret.files.tables.table import Table, same_column
from jaxregret.model.columns import Column
from jaxregret.model.names import ANSWERS, folded, merge
from jaxregret.model.rules import COUNT

_TIME_COLUMNS = ("date", "time", "timestamp", "datetime", "day")
_MOST_LEVELS = 100
_EARLIER_STATE = [
    *(f"{when}_state" for when in ("previous", "prev", "prior", "old", "from")),
    "state_before",
]
_COUNT_COLUMNS = ("count", "n", "freq", "customers", "transitions")
_MOST_STEPS = 10**8  # That rows with a count may stand for.


@dataclass(frozen=True)
class LogLayout:
    """The columns that the user named. None takes the usual name."""

    id: str | None = None
    step: str | None = None
    state: str | None = None
    action: str | None = None
    next_state: str | None = None
    count: str | None = None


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


def _counts(table: Table, name: str | None) -> Any:
    """How many steps each row stands for, in a log that has been summed up. One with ids has not."""
    has_ids = table.matching(ids.USUAL_COLUMNS)
    if name == "" or (
        name is None and (has_ids or not numeric_among(table, table.matching(_COUNT_COLUMNS)))
    ):
        return None
    at = table.require(name, "count", _COUNT_COLUMNS)
    counts = read_columns(table, [at], [])[at].values
    if not COUNT.holds(counts).all() or counts.sum() > _MOST_STEPS:
        raise InputError(
            f"{quoted(table.names[at])} must hold whole numbers from 0, which add up to {_MOST_STEPS:,} "
            f"at most. If each row is one step, pass {option('count', '')}."
        )
    table.notes.append(
        f"Each row stands for as many steps as its {quoted(table.names[at])} says, so customers "
        "cannot be followed through a sequence."
    )
    return counts.astype(int)


def _refuse_two_states(table: Table) -> None:
    for at in table.matching(_EARLIER_STATE) if table.matching(["state"]) else ():
        before, after = option("state", table.names[at]), option("next_state", "state")
        raise InputError(
            f'Beside {quoted(table.names[at])}, "state" may be the one after the action. If so, pass '
            f"{before} and {after}. If it is the one before, pass {option('state', 'state')}."
        )


def read_log(table: Table, layout: LogLayout, leaves: Leaves | None, *, ordered: bool) -> Log:
    """The log's steps. Without a next state, each row leads to the same customer's next row.

    The states come from `leaves`, or else from a column. Where the order is neither known nor
    needed, each row counts as a customer of its own.
    """
    action = table.column(layout.action or "action")
    changing = ["state"] if leaves is None else [attribute.name for attribute in leaves.attributes]
    has_next = bool(layout.next_state or table.matching(f"next_{name}" for name in changing))
    if not (has_next or layout.state or leaves):
        _refuse_two_states(table)
    counts = _counts(table, layout.count if layout.id is None else layout.count or "")
    if counts is not None and (ordered or not has_next):
        raise InputError(
            f"Rows with a {option('count')} need a {option('next_state')}, and show no paths. If each "
            f"row is one step, pass {option('count', '')}."
        )
    if not has_next:
        table.notes.append(
            f"There is no {option('next_state')}, so each row leads to the same customer's next row."
        )
    order: Any
    try:
        order, continues = (
            _order(table, layout)
            if counts is None
            else (np.repeat(np.arange(len(counts)), counts), None)
        )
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


def _repeats(table: Table, columns: Sequence[int]) -> Any:
    """Which rows repeat an earlier one's id and these cells, as after a join to orders."""
    if (who := ids.person(table)) is None:
        return np.array(False)
    content = f"hash({who}, {', '.join(f'c{at}' for at in columns)})"
    query = f"SELECT {content}, ({who}) IS NOT NULL FROM {table.cells} WHERE {table.has_content}"
    hashes, is_repeat = table.query(query).fetchnumpy().values()
    is_repeat[np.unique(hashes, return_index=True)[1]] = False
    return is_repeat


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
    if (is_repeat := _repeats(table, [outcome, *places])).any():
        table.notes.append(f"Left out {is_repeat.sum():,} rows that only repeat a customer.")
        complete &= ~is_repeat
    flags = np.array([ANSWERS[folded(level)] for level in answers.levels or ()])[
        answers.values[complete]
    ]
    return [column._replace(values=column.values[complete]) for column in columns], flags
