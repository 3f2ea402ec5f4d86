"""JSON text into Python values, and a schema's complaints into sentences."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from jaxregret import errors
from jaxregret.caller import caller
from jaxregret.errors import InputError, nearest, quoted
from jaxregret.model.records import Cost

if TYPE_CHECKING:
    from pydantic import ValidationError

LARGEST_JSON = 256 * 2**20  # Bytes: about 30 million prices.
_LONG = 2**24

Location = tuple[str | int, ...]

_TOO_DEEP = "The JSON is nested too deeply. No input has more than 4 levels."
_RULES = {
    "model_type": "an object",
    "dict_type": "an object",
    "list_type": "a list",
    "string_type": "text",
}


def read_all(stream: BinaryIO) -> bytes:
    """A whole JSON document's bytes."""
    data = stream.read(LARGEST_JSON + 1)
    if len(data) > LARGEST_JSON:
        raise InputError(f"The JSON is larger than the limit of {LARGEST_JSON // 2**20} MiB.")
    return data


def written(value: Any) -> bytes:
    """Python values as JSON, so that they follow a file's rules. Arrays count as lists."""

    def plain(value: Any) -> Any:
        if isinstance(value, Cost):
            value = value._asdict()
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [item if type(item) is float else plain(item) for item in value]
        if hasattr(value, "__array__"):
            return np.asarray(value).tolist()
        return float(value) if isinstance(value, Decimal) else value

    try:
        return json.dumps(plain(value)).encode()
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The data must hold only numbers, text, lists and dicts: {error}."
        ) from None


def parse(data: bytes | str) -> tuple[Any, list[str]]:
    """The value, and a fault for each key that an object holds twice."""
    faults = []

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        if len(value) < len(pairs):
            for key, times in Counter(key for key, _ in pairs).items():
                if times > 1:
                    faults.append(
                        f"{quoted(key)} is given {times} times, but a key may stand once."
                    )
        return value

    # Ctrl-C is heard only while Python code runs, which these hooks see to in a long text.
    hooks: Any = {"parse_float": lambda text: float(text), "parse_int": lambda text: int(text)}
    try:
        return json.loads(
            data, object_pairs_hook=unique, **hooks if len(data) > _LONG else {}
        ), faults
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise InputError("The input is empty.") from None
        hint = (
            f" For one campaign a line, use {caller().batch_command}."
            if error.msg == "Extra data"
            else ""
        )
        hint += " A table must not be called .json." if error.pos == 0 else ""
        raise InputError(
            f"Not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}.{hint}"
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"The JSON is not Unicode text (byte {error.start}). Save it as UTF-8."
        ) from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError:
        raise InputError("The JSON holds a number with thousands of digits.") from None


def shown(value: Any) -> str:
    """A JSON value inside a message."""
    return json.dumps(value) if value is None or isinstance(value, bool) else errors.shown(value)


def path(location: Location) -> str:
    """A place in a JSON value, such as `arms[1].cost`."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{quoted(step)[1:-1]}" for step in location
    )
    return "".join(steps).lstrip(".") or "The input"


def complaints(error: "ValidationError", keys: Collection[str]) -> list[tuple[Location, str]]:
    """Each fault's place, and a sentence with its key, its value and the rule."""
    found = []
    for fault in error.errors(include_url=False):
        # Tags of unions are written <like this>, and are no part of the user's path.
        location = tuple(step for step in fault["loc"] if not str(step).startswith("<"))
        if fault["type"] == "missing":
            sentence = f"{path(location)} is missing."
        elif fault["type"] == "extra_forbidden":
            key = str(fault["loc"][-1])
            problem = (
                "belongs at another level."
                if key in keys
                else f"is not a known key.{nearest(key, keys)}"
            )
            sentence = f"{path((*location[:-1], key))} {problem}"
        else:
            rule = _RULES.get(fault["type"], fault["msg"].removeprefix("Input should be "))
            sentence = f"{path(location)} is {shown(fault['input'])}, but must be {rule}."
        found.append((location, sentence))
    return found


def sound(value: Any, location: Location, faulty: Sequence[Location]) -> Any:
    """The part of `value` at `location`, or None if it is missing or a fault lies on the way to it."""
    if any(location[: len(place)] == place for place in faulty):
        return None
    for step in location:
        value = value.get(step) if isinstance(value, dict) else value[step]
        if value is None:
            break
    return value
