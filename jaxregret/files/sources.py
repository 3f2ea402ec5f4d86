"""The campaigns in any data."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from jaxregret.caller import option
from jaxregret.errors import InputError, within
from jaxregret.files import json_text
from jaxregret.files.exports.layout import Layout, Pricing
from jaxregret.files.opening import Data, Format, JsonText, open_data, open_table
from jaxregret.model.observed import Observed

if TYPE_CHECKING:
    from jaxregret.files.tables.table import Table

# Any of these columns shows that a row is a campaign, and not a customer.
_OF_CAMPAIGNS = ("n_control", "n_test", "buyers_control", "buyers_test")


class Reading(NamedTuple):
    """How to read campaigns.

    Attributes:
        provided: The settings that need not be there.
    """

    form: Format
    provided: Collection[str] = ()
    layout: Layout = Layout()
    pricing: Pricing = Pricing()
    needs_audience: bool = False


class Source(NamedTuple):
    """Campaigns in their order. `length` is None where it cannot be known in advance."""

    chunks: Iterator[Observed]
    length: int | None
    is_batch: bool


@contextmanager
def open_source(data: Data, reading: Reading, *, many: bool) -> Iterator[Source]:
    """Open JSON, a table of campaigns or a table of customers. JSON Lines needs `many`.

    Each reader is imported only for its own kind of data, as its library takes a while to load.
    """
    price = reading.pricing.price
    with open_data(data, reading.form) as opened:
        if isinstance(opened, JsonText):
            from jaxregret.files import campaign_json

            _refuse_layout(reading, "JSON")
            if many and opened.is_lines:
                yield Source(
                    campaign_json.read_lines(opened.stream, reading.provided, price), None, True
                )
                return
            observed = campaign_json.read_object(
                json_text.read_all(opened.stream), reading.provided, price
            )
        elif opened.matching(_OF_CAMPAIGNS):
            from jaxregret.files.campaign_table import read_campaigns

            _refuse_layout(reading, "a table of campaigns")
            count, chunks = read_campaigns(
                opened, reading.provided, price, needs_audience=reading.needs_audience
            )
            yield Source(chunks, count, True)
            return
        else:
            observed = _read_export(opened, reading)
    yield Source(iter([observed]), len(observed.rows), False)


def _read_export(table: "Table", reading: Reading) -> Observed:
    from jaxregret.files.exports.reading import read_export

    orders = reading.layout.orders
    with ExitStack() as stack:
        sales = None
        if orders is not None:
            with within(option("orders")):
                form = table.shared_format._replace(
                    sheet=reading.layout.orders_sheet, sheet_option="orders_sheet"
                )
                sales = stack.enter_context(open_table(orders, form, table))
        return read_export(table, sales, reading.layout, reading.pricing)


def _refuse_layout(reading: Reading, found: str) -> None:
    if reading.layout.given:
        options = ", ".join(map(option, reading.layout.given))
        raise InputError(f"{options} can only go with a table of customers, but this is {found}.")
