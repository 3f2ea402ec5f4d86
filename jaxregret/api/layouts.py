"""The keywords on a customer table, checked and as its reader takes them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

from jaxregret.api.options import Options, by_name, names, number
from jaxregret.caller import option
from jaxregret.errors import InputError, shown
from jaxregret.files.exports.layout import Cap, Choice, Layout
from jaxregret.model.rules import COST, COUNT, MOST_DAYS, POSITIVE, Rule, is_percentage

_NAMES = """arm revenue converted id order_id count buyers squares strata control orders_sheet
    assigned_at ordered_at""".split()
_CAP = POSITIVE._replace(words="an amount above 0, or a percentage up to 100%", percent_up_to=1)
_WINDOW = Rule(f"a whole number of days from 1 to {MOST_DAYS:,}", 1, MOST_DAYS, whole=True)
_CHOICE = re.compile(r"(?P<column>.+?)(?P<negated>!?)=(?P<values>.*)", re.DOTALL)


def _choices(value: Any, keyword: str) -> list[Choice]:
    """From texts such as `COL=A,B` and `COL!=A`, or from a dict of values by column."""
    if isinstance(value, Mapping):
        return [
            Choice(column, names(own) or ("",)) for column, own in by_name(value, keyword).items()
        ]
    found = []
    for text in names(value):
        if keyword == "unpaid" and "=" not in text:
            found.append(Choice(text, ()))
            continue
        if not (parts := _CHOICE.fullmatch(text)):
            raise InputError(
                f"{option(keyword)} is {shown(text)}, but must have the form COLUMN=A,B."
            )
        found.append(Choice(parts["column"].strip(), (parts["values"],), bool(parts["negated"])))
    return found


def _last_day(value: object) -> date | None:
    if value is None:
        return None
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(str(value).strip())).time() == time():
            return moment.date()
    raise InputError(f"{option('as_of')} is {shown(value)}, but must be a date such as 2024-01-31.")


def _cost_columns(value: object) -> dict[str, float | None]:
    given = (
        by_name(value, "cost_column") if hasattr(value, "items") else dict.fromkeys(names(value))
    )
    return {name: number(price, COST, "cost_column") for name, price in given.items()}


def layout_of(options: Options, by: Sequence[str], features: Sequence[str]) -> Layout:
    """What these keywords say about a customer table."""
    given: dict[str, Any] = dict(options)
    texts: dict[str, Any] = {key: str(given[key]) for key in _NAMES if given.get(key) is not None}
    figures = {
        key: {name: rule.check(n, option(key)) for name, n in by_name(given.get(key), key).items()}
        for key, rule in (("customers", COUNT), ("exchange", POSITIVE))
    }
    cap, window = given.get("cap"), number(given.get("window"), _WINDOW, "window")
    return Layout(
        **texts,
        arms=names(given.get("arms")),
        customers=figures["customers"],
        by=by,
        where=tuple(_choices(given.get("where"), "where")),
        unpaid=tuple(_choices(given.get("unpaid"), "unpaid")),
        exchange=figures["exchange"],
        cap=None if cap is None else Cap(_CAP.check(cap, option("cap")), is_percentage(cap)),
        orders=given.get("orders"),
        as_of=_last_day(given.get("as_of")),
        window=None if window is None else int(window),
        covariate=tuple(dict.fromkeys(names(given.get("covariate")))),
        features=features,
        cost_column=_cost_columns(given.get("cost_column")),
    )
