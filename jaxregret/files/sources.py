"""The campaigns in any data."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from jaxregret.caller import option
from jaxregret.errors import InputError
from jaxregret.files import campaign_json, json_text
from jaxregret.files.opening import Data, Format, JsonText, open_data
from jaxregret.model.observed import Observed


class Reading(NamedTuple):
    """How to read campaigns.

    Attributes:
        provided: The settings that need not be there.
        layout: The options of a customer table that were given.
    """

    form: Format
    provided: Collection[str] = ()
    layout: Mapping[str, Any] = {}


class Source(NamedTuple):
    """Campaigns in their order. `length` is None where it cannot be known in advance."""

    chunks: Iterator[Observed]
    length: int | None
    is_batch: bool


@contextmanager
def open_source(data: Data, reading: Reading, *, many: bool) -> Iterator[Source]:
    """Open JSON, a table of campaigns or a table of customers. JSON Lines needs `many`."""
    with open_data(data, reading.form) as opened:
        if isinstance(opened, JsonText):
            _refuse_layout(reading, "JSON")
            if many and opened.is_lines:
                yield Source(campaign_json.read_lines(opened.stream, reading.provided), None, True)
                return
            observed = campaign_json.read_object(
                json_text.read_all(opened.stream), reading.provided
            )
        else:
            from jaxregret.files import campaign_table, customers

            if campaign_table.holds_campaigns(opened):
                _refuse_layout(reading, "a table of campaigns")
                count, chunks = campaign_table.read_campaigns(opened, reading.provided)
                yield Source(chunks, count, True)
                return
            observed = customers.read_customers(opened, customers.Layout(**reading.layout))
    yield Source(iter([observed]), len(observed.rows), False)


def _refuse_layout(reading: Reading, found: str) -> None:
    if reading.layout:
        options = ", ".join(map(option, reading.layout))
        raise InputError(f"{options} can only go with a table of customers, but this is {found}.")
