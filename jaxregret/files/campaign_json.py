"""Campaigns from JSON: one object, or one a line."""

import io
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pydantic import ValidationError

from jaxregret.errors import MOST_SHOWN, InputError, quoted
from jaxregret.files import json_text, schema
from jaxregret.files.inputs import (
    AMOUNT,
    MOST_ARMS,
    PAIR_ACTIONS,
    PAIR_ARMS,
    Inputs,
    assemble,
    check_totals,
)
from jaxregret.files.json_text import Location
from jaxregret.model.records import Arms, Prior

_LINES_AT_ONCE = 50_000
_SHARED = ("margin", *Prior._fields)
_KEYS = [
    key
    for model in (schema.Pair, schema.NamedArms, schema.Arm, schema.Totals, schema.UncertainCost)
    for key in model.model_fields
]


class _Arm(NamedTuple):
    customers: float = math.nan
    buyers: float = math.nan
    revenue: float = math.nan
    revenue_squares: float = math.nan
    cost: float = math.nan
    cost_sd: float = 0.0


class _Record(NamedTuple):
    """One object's sound parts. What is faulty or left out is NaN."""

    faults: list[str]
    actions: tuple[str, ...] | None = None
    name: str | None = None
    arms: tuple[_Arm, ...] = ()
    settings: Mapping[str, float] = {}
    prices: tuple[Any, ...] = ()


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)


def _more_bad_prices(raw: Any, location: Location) -> list[str]:
    """The schema stops at a list's first fault, so that millions of them cost nothing."""
    prices, first = json_text.sound(raw, location[:-1], []), int(location[-1])
    bad = (
        f"{json_text.path((*location[:-1], at))} is {json_text.shown(price)}, but must be "
        f"{AMOUNT.words}."
        for at, price in islice(enumerate(prices), first + 1, None)
        if type(price) not in (int, float) or not AMOUNT.holds(price)
    )
    return list(islice(bad, MOST_SHOWN))


def _validate(raw: Any, named: bool) -> tuple[list[Location], list[str]]:
    try:
        (schema.NamedArms if named else schema.Pair).model_validate(raw)
    except ValidationError as error:
        places, faults = [], []
        for location, sentence in json_text.complaints(error, _KEYS):
            in_prices = (
                len(location) > 1 and isinstance(location[-1], int) and location[-2] != "arms"
            )
            places.append(location[:-1] if in_prices else location)
            faults += [sentence, *(_more_bad_prices(raw, location) if in_prices else [])]
        return places, faults
    return [], []


def _record(text: bytes | str, supplied: Mapping[str, float]) -> _Record:
    raw, faults = json_text.parse(text)
    if not isinstance(raw, dict):
        raise InputError(f"The input is {json_text.shown(raw)}, but must be one JSON object.")
    named = "arms" in raw
    if isinstance(raw.get("arms"), list) and not 2 <= len(raw["arms"]) <= MOST_ARMS:
        raise InputError(
            f"arms has length {len(raw['arms'])}, but must have 2 to {MOST_ARMS} arms."
        )
    raw |= {key: supplied[key] for key in _SHARED if key in supplied and raw.get(key) is None}
    if not named and "unit_cost" in supplied and raw.get("unit_cost") is None:
        raw["unit_cost"] = {"mean": supplied["unit_cost"], "sd": supplied.get("unit_cost_sd", 0)}
    faulty, sentences = _validate(raw, named)
    faults += sentences
    get = partial(json_text.sound, raw, faulty=faulty)

    def arm(customers: Location, conversions: Location, cost_at: Location) -> tuple[_Arm, Any]:
        prices = get(conversions)
        if isinstance(prices, list):
            prices = np.array(prices, np.float64)
            totals = [len(prices), prices.sum(), prices @ prices]
        else:
            prices, totals = None, [get((*conversions, key)) for key in schema.Totals.model_fields]
        cost, sd = get(cost_at), 0
        if isinstance(cost, dict):
            cost, sd = get((*cost_at, "mean")), get((*cost_at, "sd")) or 0
        return _Arm(*map(_number, (get(customers), *totals, cost, sd))), prices

    if named:
        places = [("arms", at) for at in range(len(get(("arms",)) or []))]
        actions = tuple(get((*place, "name")) or json_text.path(place) for place in places)
        faults += [
            f"The arm name {quoted(name)} is used twice."
            for name, n in Counter(actions).items()
            if n > 1
        ]
        found = [arm((*at, "n"), (*at, "conversions"), (*at, "cost")) for at in places]
    else:
        actions, costs = PAIR_ACTIONS, (("no_cost",), ("unit_cost",))
        found = [
            arm((f"n_{side}",), (f"conversions_{side}",), cost)
            for side, cost in zip(PAIR_ARMS, costs, strict=True)
        ]
    if not found:
        return _Record(faults)
    arms, prices = zip(*found, strict=True)
    settings = {
        key: math.inf if (key,) in faulty else get((key,))
        for key in _SHARED
        if raw.get(key) is not None
    }
    return _Record(faults, actions, get(("name",)), arms, settings, prices)


def _inputs(records: list[_Record], rows: list[int]) -> Inputs:
    actions = next((record.actions for record in records if record.actions), PAIR_ACTIONS)
    blank = (_Arm(),) * len(actions)
    table = np.array([record.arms if record.actions == actions else blank for record in records])
    customers, buyers, revenue, squares, cost, cost_sd = np.moveaxis(table, -1, 0)
    settings = {
        key: [record.settings.get(key, 1.0 if key == "margin" else math.nan) for record in records]
        for key in _SHARED
    }
    campaigns = assemble(Arms(customers, buyers, revenue), cost, settings, cost_sd)
    names = [
        str(row) if record.name is None else record.name
        for record, row in zip(records, rows, strict=True)
    ]
    inputs = Inputs(actions, campaigns, squares, np.array(rows), {"name": names})
    inputs.faults.update({at: record.faults for at, record in enumerate(records) if record.faults})
    check_totals(inputs)
    return inputs


def read_object(data: bytes, supplied: Mapping[str, float]) -> Inputs:
    """One campaign. `supplied` gives the keys that it leaves out."""
    record = _record(data, supplied)
    inputs = _inputs([record], [1])
    inputs.title = record.name
    if record.prices:
        inputs.prices = list(record.prices)
        inputs.largest = np.array(
            [math.nan if p is None else p.max(initial=0) for p in record.prices]
        )
    return inputs


def read_lines(stream: BinaryIO, supplied: Mapping[str, float]) -> Iterator[Inputs]:
    """Campaigns from JSON Lines, in runs with the same actions. A bad line spoils only itself."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    text = io.TextIOWrapper(buffered, encoding, errors="surrogateescape")
    records: list[_Record] = []
    rows: list[int] = []
    actions = None
    for row, line in enumerate(iter(partial(text.readline, json_text.LARGEST_JSON), ""), 1):
        if len(line) == json_text.LARGEST_JSON:
            raise InputError(f"Line {row} is longer than the limit of {len(line) // 2**20} MiB.")
        if not line.strip():
            continue
        try:
            record = _record(line.encode(errors="surrogateescape"), supplied)._replace(prices=())
        except InputError as error:
            record = _Record([fault.replace("at line 1, ", "at ") for fault in error.args])
        if record.faults and record.actions != actions:
            record = _Record(record.faults, name=record.name)
        if len(records) == _LINES_AT_ONCE or (actions and record.actions not in (None, actions)):
            yield _inputs(records, rows)
            records, rows = [], []
        actions = record.actions or actions
        records.append(record)
        rows.append(row)
    if records:
        yield _inputs(records, rows)
