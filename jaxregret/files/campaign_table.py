"""Campaigns from a table with one row a campaign."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxregret.errors import InputError, figure, listed, quoted
from jaxregret.files.inputs import (
    AMOUNT,
    COUNT,
    PAIR_ACTIONS,
    PAIR_ARMS,
    SETTINGS,
    SQUARES,
    Inputs,
    assemble,
    check_totals,
)
from jaxregret.files.tables import numbers
from jaxregret.files.tables.table import Table
from jaxregret.model.names import plain
from jaxregret.model.records import Arms, Numbers, Prior

_ROWS_AT_ONCE = 4224 * 32  # A whole number of the fast method's chunks.
_DATA = {"n": COUNT, "buyers": COUNT, "revenue": AMOUNT}
_RULES = {
    f"{stem}_{side}": rule
    for side in PAIR_ARMS
    for stem, rule in (_DATA | {"revenue_squares": SQUARES}).items()
} | SETTINGS
_NEEDED = [f"{stem}_{side}" for side in PAIR_ARMS for stem in _DATA] + ["unit_cost"]
_MISSPELT = 0.89  # How close an unknown column must be to a missing one to be taken for a slip.


def holds_campaigns(table: Table) -> bool:
    """Whether a row is a campaign, as against a customer."""
    return bool(table.matching(["n_control", "n_test", "buyers_control", "buyers_test"]))


def _columns(table: Table, supplied: Mapping[str, float]) -> dict[str, int]:
    columns = {key: table.column(key) for key in [*_RULES, "name"] if table.matching([key])}
    absent = {plain(key): key for key in _RULES if key not in columns and key not in supplied}
    faults = [
        f"The column {quoted(name)} is unknown. Did you mean {quoted(absent[close[0]])}? If not, "
        "rename it."
        for at, name in enumerate(table.names)
        if at not in columns.values()
        and (close := difflib.get_close_matches(plain(name), list(absent), 1, _MISSPELT))
    ]
    if missing := [key for key in _NEEDED if key in absent.values()]:
        hint = " --set unit_cost=0.1 gives every row a cost." if "unit_cost" in missing else ""
        faults.append(
            f"The table lacks the columns {listed(missing)}. It has {listed(table.names)}.{hint}"
        )
    if faults:
        raise InputError(*faults)
    return columns


def read_campaigns(
    table: Table, supplied: Mapping[str, float], decimal: str | None
) -> tuple[int, Iterator[Inputs]]:
    """The number of rows, and the campaigns in order. `supplied` fills missing columns and cells."""
    columns = _columns(table, supplied)
    figures = {key: at for key, at in columns.items() if key != "name"}
    number_format = numbers.survey(table, list(figures.values()), decimal)
    number_format.require_clear()
    others = [at for at, name in enumerate(table.names) if at not in columns.values()]
    selected = ["fault", *(f"c{at}" for at in others)]
    selected += [f"{table.text(columns['name'])} AS name"] if "name" in columns else []
    for key, at in figures.items():
        selected.append(f"{number_format.sql(table, at)} AS {key}")
        selected += [] if table.numeric[at] else [f"{table.text(at)} AS {key}_text"]
    rows = (
        "cells"
        if all(table.numeric[at] for at in figures.values())
        else f"cells WHERE {table.has_content}"
    )
    [(count,)] = table.query(f"SELECT count(*) FROM {rows}").fetchall()

    def chunks() -> Iterator[Inputs]:
        done, names = 0, table.output_names()
        for batch in table.database.sql(
            f"SELECT {', '.join(selected)} FROM {rows}"
        ).to_arrow_reader(_ROWS_AT_ONCE):
            inputs = _inputs(batch, supplied, np.arange(done + 1, done + len(batch) + 1))
            inputs.passed = {names[at]: batch[f"c{at}"] for at in others}
            done += len(batch)
            yield inputs

    return count, chunks()


def _inputs(batch: Any, supplied: Mapping[str, float], rows: Numbers) -> Inputs:
    faults: list[tuple[int, str]] = []

    def read(key: str) -> Numbers:
        default = supplied.get(key, 1.0 if key == "margin" else np.nan)
        if key not in batch.schema.names:
            return np.broadcast_to(default, len(batch))
        values = batch[key].to_numpy(zero_copy_only=False)
        if _RULES[key].all_hold(values):
            return values
        empty = batch[key].is_null().to_numpy(zero_copy_only=False)
        values = np.where(empty, default, values)
        broken = ~_RULES[key].holds(values) & (~empty | (key in _NEEDED))
        for at in np.flatnonzero(broken).tolist():
            typed = f"{key}_text" in batch.schema.names
            cell = quoted(batch[f"{key}_text"][at].as_py()) if typed else figure(values[at])
            faults.append(
                (at, f"{key} is {'empty' if empty[at] else cell}, but must be {_RULES[key].words}.")
            )
        return (
            np.where(broken, np.inf if key in Prior._fields else np.nan, values)
            if broken.any()
            else values
        )

    customers, buyers, revenue, squares = (
        np.stack([read(f"{stem}_{side}") for side in PAIR_ARMS], axis=1)
        for stem in (*_DATA, "revenue_squares")
    )
    settings = {key: read(key) for key in SETTINGS}

    def of_sending(key: str) -> Numbers:
        return np.stack([np.zeros(len(batch)), settings[key]], axis=1)

    uncertain = "unit_cost_sd" in batch.schema.names or "unit_cost_sd" in supplied
    cost, cost_sd = (
        of_sending("unit_cost"),
        np.nan_to_num(of_sending("unit_cost_sd")) if uncertain else None,
    )
    names = batch["name"] if "name" in batch.schema.names else pc.cast(pa.array(rows), pa.string())
    campaigns = assemble(Arms(customers, buyers, revenue), cost, settings, cost_sd)
    inputs = Inputs(PAIR_ACTIONS, campaigns, squares, rows, {"name": names})
    for at, fault in faults:
        inputs.faults[at].append(fault)
    check_totals(inputs)
    if batch["fault"].null_count < len(batch):
        shapes = enumerate(batch["fault"].to_pylist())
        inputs.faults.update({at: [f"The row {fault}."] for at, fault in shapes if fault})
    return inputs
