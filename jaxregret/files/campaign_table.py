"""Campaigns from a table with one row a campaign."""

import difflib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxregret.caller import option
from jaxregret.errors import InputError, figure, listed, quoted
from jaxregret.files.tables import numbers
from jaxregret.files.tables.subtotals import first_subtotal
from jaxregret.files.tables.table import Table
from jaxregret.model.arrays import HostArray
from jaxregret.model.names import plain
from jaxregret.model.observed import PAIR, TWO_ORDER_COSTS, Fault, Observed
from jaxregret.model.records import Arms, Prior
from jaxregret.model.rules import AMOUNT, COST, COUNT, MARGIN, SETTINGS, SQUARES

_ROWS_AT_ONCE = 4224 * 32  # A whole number of the fast method's chunks.
_DATA = {"n": COUNT, "buyers": COUNT, "revenue": AMOUNT}
_RULES = {
    f"{stem}_{side}": rule
    for side in PAIR.arm_names
    for stem, rule in (
        _DATA | {"revenue_squares": SQUARES, "margin": MARGIN, "order_cost": COST}
    ).items()
} | SETTINGS
_NEEDED = [f"{stem}_{side}" for side in PAIR.arm_names for stem in _DATA] + ["unit_cost"]
_REVENUES = [f"revenue_{side}" for side in PAIR.arm_names]
_MISSPELT = 0.89  # How close an unknown column must be to a missing one to be taken for a slip.
_A_MARGIN = re.compile("(gross|profit|net|contribution)?marg(in|e)(pct|percent|rate)?")
_MARGINS = ["margin", *(f"margin_{side}" for side in PAIR.arm_names)]


def _columns(table: Table, provided: Collection[str], needs_audience: bool) -> dict[str, int]:
    columns = {key: table.column(key) for key in [*_RULES, "name"] if table.matching([key])}
    columns |= {"audience": table.column("audience")} if needs_audience else {}
    absent = {plain(key): key for key in _RULES if key not in columns and key not in provided}
    faults = [
        f"The column {quoted(name)} is unknown. Did you mean {quoted(absent[close[0]])}? If not, "
        "rename it."
        for at, name in enumerate(table.names)
        if at not in columns.values()
        and (close := difflib.get_close_matches(plain(name), list(absent), 1, _MISSPELT))
    ]
    if all(key in absent.values() for key in _MARGINS) and not faults:
        faults += [
            f'{quoted(name)} is not used, so all revenue would count as profit. Rename it to "margin", '
            f"or give one for all rows with {option('margin')}."
            for name in table.names
            if _A_MARGIN.fullmatch(plain(name))
        ]
    faults += [
        f"{quoted(table.names[at])} is in cents. Write all money in one unit."
        for at in columns.values()
        if "¢" in table.names[at]
    ]
    if missing := [key for key in _NEEDED if key in absent.values()]:
        hint = f" {option('cost', 0.1)} gives every row a cost." if "unit_cost" in missing else ""
        if set(_REVENUES) <= set(missing):
            hint += f" For conversions alone, give what one is worth with {option('price')}."
        faults.append(
            f"The table lacks the columns {listed(missing)}. It has {listed(table.names)}.{hint}"
        )
    faults += [TWO_ORDER_COSTS] * ({"order_cost", "order_cost_test"} <= columns.keys())
    if faults:
        raise InputError(*faults)
    return columns


def read_campaigns(
    table: Table, provided: Collection[str], price: float | None, *, needs_audience: bool
) -> tuple[int, Iterator[Observed]]:
    """The number of rows, and the campaigns in order. What is `provided` may be missing.

    With a `price`, so may both columns of revenue.
    """
    price = None if table.matching(_REVENUES) else price
    columns = _columns(table, [*provided, *(_REVENUES if price else ())], needs_audience)
    figures = {key: at for key, at in columns.items() if key != "name"}
    number_format = numbers.survey(table, list(figures.values()))
    number_format.require_clear()
    others = [at for at, name in enumerate(table.names) if at not in columns.values()]
    selected = ["fault", *map(table.passed, others)]
    selected += [f"{table.text(columns['name'])} AS name"] if "name" in columns else []
    for key, at in figures.items():
        selected.append(f"{number_format.sql(table, at)} AS {key}")
        selected += [] if table.numeric[at] else [f"{table.text(at)} AS {key}_text"]
        if _RULES.get(key) is MARGIN:
            selected.append(f"{number_format.percentage(table, at)} AS {key}_percentage")
    rows = (
        table.cells
        if all(table.numeric[at] for at in figures.values())
        else f"{table.cells} WHERE {table.has_content}"
    )
    [(count,)] = table.query(f"SELECT count(*) FROM {rows}").fetchall()

    needed = [key for key in _NEEDED if key not in provided]
    # Among rows that have a margin, a blank is a gap, and no margin of 100%.
    if "margin" not in provided and columns.keys() & set(_MARGINS) == {"margin"}:
        needed += ["margin"] * table.has_row(f"NOT {table.missing(columns['margin'])}")

    def chunks() -> Iterator[Observed]:
        done, names = 0, table.output_names()
        for batch in table.database.sql(
            f"SELECT {', '.join(selected)} FROM {rows}"
        ).to_arrow_reader(_ROWS_AT_ONCE):
            numbered = np.arange(done + 1, done + len(batch) + 1)
            passed = {names[at]: batch[f"c{at}"] for at in others}
            done += len(batch)
            observed = _observed(batch, needed, numbered, passed, notes)
            observed = _priced(observed, price) if price else observed
            if done == len(batch):
                _check_first_rows(observed, notes, has_budget=needs_audience)
            yield observed

    notes = table.all_notes()
    return count, chunks()


def _check_first_rows(observed: Observed, notes: list[str], *, has_budget: bool) -> None:
    """Look for what a spreadsheet's habits leave behind."""
    figures = [column for field in observed.arms for column in field.T]
    if has_budget and (at := first_subtotal(figures, fewest=2)) is not None:
        raise InputError(
            f"Row {at + 1} adds up the rows above, and would be funded too. Delete all such rows."
        )
    if (costs := observed.stated.get("cost")) is not None and (costs[:, 1] < 0).all():
        notes.append(
            "Every unit_cost is below 0, which counts as income. Write a cost without a minus sign."
        )


def _priced(observed: Observed, price: float) -> Observed:
    buyers = observed.arms.buyers
    arms = observed.arms._replace(revenue=price * buyers)
    return replace(observed, arms=arms, revenue_squares=price**2 * buyers, is_conversions=True)


def _observed(
    batch: Any, needed: Collection[str], rows: HostArray, passed: dict[str, Any], notes: list[str]
) -> Observed:
    columns, faults, unreadable_priors = batch.schema.names, list[Fault](), list[int]()
    damaged = np.zeros(len(batch), bool)
    if batch["fault"].null_count < len(batch):
        faults += [
            (at, f"The row {why}.") for at, why in enumerate(batch["fault"].to_pylist()) if why
        ]
        damaged[[at for at, _ in faults]] = True

    def read(key: str) -> HostArray:
        if key not in columns:
            return np.broadcast_to(np.nan, len(batch))
        values, rule = batch[key].to_numpy(zero_copy_only=False), _RULES.get(key, COUNT)
        if rule.all_hold(values) and not damaged.any():
            return values
        empty = batch[key].is_null().to_numpy(zero_copy_only=False)
        broken = ~rule.holds(values) & (~empty | (key in needed))
        if rule is MARGIN:
            shares = batch[f"{key}_percentage"].to_numpy(zero_copy_only=False)
            values, broken = np.where(shares > 0, shares, values), broken & ~(shares > 0)
        for at in np.flatnonzero(broken & ~damaged).tolist():
            typed = f"{key}_text" in columns
            cell = quoted(batch[f"{key}_text"][at].as_py()) if typed else figure(values[at])
            faults.append(
                (at, f"{key} is {'empty' if empty[at] else cell}, but must be {rule.words}.")
            )
            if key in Prior._fields:
                unreadable_priors.append(at)
        return np.where(broken | damaged, np.nan, values)

    def by_arm(stem: str) -> HostArray:
        return np.stack([read(f"{stem}_{side}") for side in PAIR.arm_names], axis=1)

    customers, buyers, revenue, squares = map(by_arm, (*_DATA, "revenue_squares"))
    stated = {key: read(key) for key in SETTINGS if key in columns}
    for key in stated.keys() & {"unit_cost", "unit_cost_sd"}:
        stated[key.removeprefix("unit_")] = np.stack(
            [np.zeros(len(batch)), stated.pop(key)], axis=1
        )
    if {"margin_control", "margin_test"} & set(columns):
        stated["margins"] = by_arm("margin")
    if {"order_cost", "order_cost_control", "order_cost_test"} & set(columns):
        of_test, stated["order_cost"] = stated.get("order_cost"), by_arm("order_cost")
        if of_test is not None:
            stated["order_cost"][:, 1] = of_test
    audience = read("audience") if "audience" in columns else None
    names = batch["name"] if "name" in columns else pc.cast(pa.array(rows), pa.string())
    arms = Arms(customers, buyers, revenue)
    return Observed(
        PAIR,
        arms,
        squares,
        rows,
        {"name": names},
        stated,
        passed,
        faults,
        unreadable_priors,
        notes,
        audience=audience,
    )
