"""Any file of campaigns, opened by what it holds."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

from jaxregret.errors import InputError, listed
from jaxregret.files import campaign_json, json_text
from jaxregret.files.inputs import Inputs

_JSON_ENDINGS = (".json", ".jsonl", ".ndjson")


class Reading(NamedTuple):
    """How to read a file. `layout` holds the options of a customer table, where any was given."""

    supplied: Mapping[str, float] = {}
    layout: Mapping[str, Any] = {}
    decimal: str | None = None
    sheet: str | None = None
    with_prices: bool = False


class Source(NamedTuple):
    """Campaigns in the file's order. `length` is None where it cannot be known in advance."""

    chunks: Iterator[Inputs]
    length: int | None
    is_batch: bool


@contextmanager
def open_stream(path: Path) -> Iterator[BufferedReader]:
    """The file's bytes, or standard input's for `-`."""
    with (
        os.fdopen(os.dup(sys.stdin.fileno()), "rb")
        if str(path) == "-"
        else path.open("rb") as stream
    ):
        yield stream


def _head(stream: BufferedReader) -> str:
    head = stream.peek()
    return head.decode(json.detect_encoding(head), "ignore").lstrip()


def is_json(path: Path, stream: BufferedReader) -> bool:
    """Whether to read JSON. A table needs a regular file, as it is read more than once."""
    if str(path) == "-" or not path.is_file():
        return True
    return path.suffix.lower() in _JSON_ENDINGS or _head(stream).startswith("{")


def _is_lines(path: Path, stream: BufferedReader) -> bool:
    first_line = _head(stream).partition("\n")[0].strip()
    return path.suffix.lower() in _JSON_ENDINGS[1:] or (
        first_line != "{" and first_line.count("{") <= first_line.count("}")
    )


@contextmanager
def open_source(path: Path, reading: Reading, *, many: bool) -> Iterator[Source]:
    """Open JSON, a table of campaigns or a table of customers. JSON Lines needs `many`."""
    with ExitStack() as stack:
        stream = stack.enter_context(open_stream(path))
        if is_json(path, stream):
            _refuse_layout(reading, "JSON")
            if many and _is_lines(path, stream):
                yield Source(campaign_json.read_lines(stream, reading.supplied), None, True)
            else:
                inputs = campaign_json.read_object(json_text.read_all(stream), reading.supplied)
                yield Source(iter([inputs]), 1, False)
            return

        from jaxregret.files import campaign_table, customers
        from jaxregret.files.tables.table import open_table

        table = stack.enter_context(open_table(path, reading.sheet))
        if campaign_table.holds_campaigns(table):
            _refuse_layout(reading, "a table of campaigns")
            count, chunks = campaign_table.read_campaigns(table, reading.supplied, reading.decimal)
            yield Source(chunks, count, True)
            return
        layout = customers.Layout(**reading.layout)
        inputs = customers.read_customers(
            table, layout, reading.supplied, reading.decimal, with_prices=reading.with_prices
        )
    yield Source(iter([inputs]), len(inputs.rows), False)


def _refuse_layout(reading: Reading, found: str) -> None:
    if reading.layout:
        options = listed(f"--{name}" for name in reading.layout)
        raise InputError(f"{options} can only go with a table of customers, but this is {found}.")
