"""Campaigns from JSON: one object, or one a line."""

import io
import json
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from jaxregret.errors import MOST_SHOWN, InputError, quoted
from jaxregret.files import json_text, schema
from jaxregret.files.json_text import Location
from jaxregret.model.observed import PAIR, TWO_ORDER_COSTS, Actions, Observed, Prices
from jaxregret.model.records import Arms, Prior
from jaxregret.model.rules import AMOUNT, LARGEST_COUNT, MARGIN, MOST_ARMS

_LINES_AT_ONCE = 50_000
_SHARED = ("margin", "audience", *Prior._fields)
_OF_AN_ARM = ("n", "conversions", "cost", "order_cost", "margin")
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
    cost_sd: float = math.nan
    largest: float = math.nan
    order_cost: float = math.nan
    margin: float = math.nan


class _Record(NamedTuple):
    """One object's sound parts. What is faulty or left out is NaN."""

    faults: list[str]
    actions: Actions | None = None
    name: str | None = None
    arms: tuple[_Arm, ...] = ()
    settings: Mapping[str, float] = {}
    prices: tuple[Any, ...] = ()
    has_unreadable_prior: bool = False
    is_conversions: bool = False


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


def _price_conversions(raw: dict[str, Any], price: float | None) -> bool:
    """Where every arm has only its number of buyers, add their revenue at this price."""
    summaries = [raw.get(f"conversions_{side}") for side in PAIR.arm_names]
    if isinstance(raw.get("arms"), list):
        summaries = [
            arm.get("conversions") if isinstance(arm, dict) else None for arm in raw["arms"]
        ]
    counts: list[Any] = [
        own.get("buyers") if isinstance(own, dict) and len(own) == 1 else None for own in summaries
    ]
    if price is None or not all(
        type(count) in (int, float) and 0 <= count <= LARGEST_COUNT for count in counts
    ):
        return False
    for summary in filter(None, summaries):
        summary |= {
            "revenue": price * summary["buyers"],
            "revenue_squares": price**2 * summary["buyers"],
        }
    return True


def _record(text: bytes | str, provided: Collection[str], price: float | None) -> _Record:
    raw, faults = json_text.parse(text)
    if not isinstance(raw, dict):
        raise InputError(f"The input is {json_text.shown(raw)}, but must be one JSON object.")
    named = "arms" in raw
    if isinstance(raw.get("arms"), list) and not 2 <= len(raw["arms"]) <= MOST_ARMS:
        raise InputError(
            f"arms has length {len(raw['arms'])}, but must have 2 to {MOST_ARMS} arms."
        )
    is_conversions = _price_conversions(raw, price)
    # The stand-in is for the schema alone, and is never read.
    lacks_cost = not named and "unit_cost" in provided and raw.get("unit_cost") is None
    faulty, sentences = _validate(raw | {"unit_cost": 0} if lacks_cost else raw, named)
    faults += sentences
    get = partial(json_text.sound, raw, faulty=faulty)

    def margin(location: Location) -> float:
        given = get(location)
        return MARGIN.check(given, "margin") if isinstance(given, str) else _number(given)

    def arm(*places: Location) -> tuple[_Arm, Any]:
        customers, conversions, cost_at, order_cost, own_margin = places
        prices = get(conversions)
        if isinstance(prices, list):
            prices = np.array(prices, np.float64)
            totals = [len(prices), prices.sum(), prices @ prices]
        else:
            prices, totals = None, [get((*conversions, key)) for key in schema.Totals.model_fields]
        cost, sd = get(cost_at), None
        if isinstance(cost, dict):
            cost, sd = get((*cost_at, "mean")), get((*cost_at, "sd"))
        largest = None if prices is None else prices.max(initial=0)
        return _Arm(
            *map(
                _number,
                (get(customers), *totals, cost, sd, largest, get(order_cost), margin(own_margin)),
            )
        ), prices

    if named:
        places = [("arms", at) for at in range(len(get(("arms",)) or []))]
        names = tuple(get((*place, "name")) or json_text.path(place) for place in places)
        faults += [
            f"The arm name {quoted(name)} is used twice."
            for name, n in Counter(names).items()
            if n > 1
        ]
        actions = Actions(names)
        found = [arm(*((*at, key) for key in _OF_AN_ARM)) for at in places]
    else:
        if None not in (raw.get("order_cost"), raw.get("order_cost_test")):
            faults.append(TWO_ORDER_COSTS)
        others = {"cost_test": "unit_cost"}
        others |= {} if raw.get("order_cost") is None else {"order_cost_test": "order_cost"}
        keys = ([f"{key}_{side}" for key in _OF_AN_ARM] for side in PAIR.arm_names)
        actions, found = PAIR, [arm(*((others.get(key, key),) for key in own)) for own in keys]
    if not found:
        return _Record(faults)
    arms, prices = zip(*found, strict=True)
    settings = {key: _number(get((key,))) for key in (*Prior._fields, "audience")}
    settings["margin"] = margin(("margin",))
    has_unreadable_prior = any((key,) in faulty for key in Prior._fields)
    return _Record(
        faults,
        actions,
        get(("name",)),
        arms,
        settings,
        prices,
        has_unreadable_prior,
        is_conversions,
    )


def _observed(records: list[_Record], rows: list[int]) -> Observed:
    actions = next((record.actions for record in records if record.actions), PAIR)
    blank = (_Arm(),) * len(actions.names)
    table = np.array([record.arms if record.actions == actions else blank for record in records])
    fields: Any = _Arm(*np.moveaxis(table, -1, 0))
    money = {key: getattr(fields, key) for key in ("cost", "cost_sd", "order_cost")}
    settings = {
        key: np.array([record.settings.get(key, math.nan) for record in records]) for key in _SHARED
    }
    names = [
        str(row) if record.name is None else record.name
        for record, row in zip(records, rows, strict=True)
    ]
    return Observed(
        actions,
        Arms(*fields[:3]),
        fields.revenue_squares,
        np.array(rows),
        labels={"name": names},
        audience=settings.pop("audience"),
        stated={**money, "margins": fields.margin, **settings},
        unreadable=[(at, fault) for at, record in enumerate(records) for fault in record.faults],
        unreadable_priors=[at for at, record in enumerate(records) if record.has_unreadable_prior],
        largest=fields.largest,
        is_conversions=np.array([record.is_conversions for record in records]),
    )


def read_object(data: bytes, provided: Collection[str], price: float | None) -> Observed:
    """One campaign. It may leave out the keys that are `provided`."""
    record = _record(data, provided, price)
    return replace(
        _observed([record], [1]),
        title=record.name,
        prices=[None if p is None else Prices(p, np.ones(len(p), int)) for p in record.prices],
    )


def read_lines(
    stream: io.BufferedReader, provided: Collection[str], price: float | None
) -> Iterator[Observed]:
    """Campaigns from JSON Lines, in runs with the same actions. A bad line spoils only itself."""
    encoding = json.detect_encoding(stream.peek(4)[:4])
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
    records: list[_Record] = []
    rows: list[int] = []
    actions = None
    for row, line in enumerate(iter(partial(text.readline, json_text.LARGEST_JSON), ""), 1):
        if len(line) == json_text.LARGEST_JSON:
            raise InputError(f"Line {row} is longer than the limit of {len(line) // 2**20} MiB.")
        if not line.strip():
            continue
        try:
            record = _record(line.encode(errors="surrogateescape"), provided, price)._replace(
                prices=()
            )
        except InputError as error:
            record = _Record([fault.replace("at line 1, ", "at ") for fault in error.args])
        if record.faults and record.actions != actions:
            record = _Record(record.faults, name=record.name)
        if len(records) == _LINES_AT_ONCE or (actions and record.actions not in (None, actions)):
            yield _observed(records, rows)
            records, rows = [], []
        actions = record.actions or actions
        records.append(record)
        rows.append(row)
    if records:
        yield _observed(records, rows)
