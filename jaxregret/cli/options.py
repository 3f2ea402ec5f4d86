"""Options that several commands share, and their texts as the API's values.

A text that is no plain number is handed on as it is. The API reads `40%` or `$0.10`, and refuses
anything else with the rule that it breaks.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from jaxregret.cli.sections import Decorator, section
from jaxregret.errors import InputError, quoted

PATH = click.Path(allow_dash=True, readable=False, path_type=Path)


def number(text: str) -> Any:
    """A whole number keeps all its digits."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(str(text))
    return text


def numbers(text: str) -> list[Any]:
    """A list such as `0,0.1,0.2`, in which a comma cannot also set off thousands."""
    if re.search(r",0\d", text):
        raise InputError(
            f"Commas separate the values in {quoted(text)}, so write them without any."
        )
    return [number(part) for part in text.split(",")]


def uncertain(text: str) -> Any:
    """`MEAN` or `MEAN:SD`."""
    mean, colon, sd = text.partition(":")
    return (number(mean), number(sd)) if colon else number(mean)


def assignments(
    flag: str,
    metavar: str,
    value: Callable[[str], Any],
    *,
    bare: bool = False,
    then: Callable[[Any], Any] = dict,
    **settings: Any,
) -> Decorator:
    """A repeatable `NAME=VALUE` option, as a dictionary. With `bare`, a lone value has the empty name."""

    def collect(context: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> Any:
        found: dict[str, Any] = {}
        for text in texts:
            name, _, given = text.rpartition("=")
            if not name and not bare:
                raise InputError(f"{flag} is {quoted(text)}, but must have the form {metavar}.")
            if name.strip() in found:
                raise InputError(f"{flag} is given twice{' for ' + quoted(name) if name else ''}.")
            found[name.strip()] = value(given)
        return then(found) if found else None

    return click.option(flag, multiple=True, metavar=metavar, callback=collect, **settings)


def repeatable(flag: str, metavar: str, help: str) -> Decorator:
    """An option with any number of names."""
    return click.option(
        flag, multiple=True, metavar=metavar, help=help, callback=lambda *call: call[2] or None
    )


def column(flag: str, help: str) -> Decorator:
    """An option that names a column."""
    return click.option(flag, metavar="COLUMN", help=help)


def path(flag: str, help: str) -> Decorator:
    """An option with a file to read."""
    return click.option(flag, type=PATH, metavar="FILE", help=help)


def output(help: str, **settings: Any) -> Decorator:
    """The option `-o`."""
    return click.option("-o", "--output", type=Path, metavar="OUT", help=help, **settings)


def numeric(flag: str, metavar: str, help: str, **settings: Any) -> Decorator:
    """An option with a number."""
    return click.option(flag, type=number, metavar=metavar, help=help, **settings)


def _shares(given: dict[str, str]) -> Any:
    """The value of `--split`: `90/10`, or a share by arm."""
    if list(given) == [""]:
        return [number(part.strip(" %")) for part in re.split("[/:,]", given[""])]
    return {arm: number(text.strip(" %")) for arm, text in given.items()}


def _priced_columns(
    context: click.Context, parameter: click.Parameter, texts: Sequence[str]
) -> Any:
    """The value of `--cost-column`: each column's price, or None for one that holds money."""
    pairs = [text.rsplit("=", 1) for text in texts]
    found = {name.strip(): number(price[0]) if price else None for name, *price in pairs}
    if len(found) < len(pairs):
        raise InputError("--cost-column names a column twice.")
    return found or None


table_options = section(
    "How the file is saved",
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="A table's decimal mark, where its cells do not show it.",
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, where several hold data."),
    click.option("--encoding", metavar="NAME", help="A text file's encoding, such as cp1251."),
)

_money = section(
    "What it earns and costs",
    assignments(
        "--margin",
        "[ARM=]SHARE",
        number,
        bare=True,
        help="The share of revenue that is profit, as 0.4 or 40%. A discount is an arm's own.  [default: 1]",
    ),
    assignments(
        "--cost",
        "[ARM=]COST[:SD]",
        uncertain,
        bare=True,
        help="An arm's cost per customer, or that of every arm but the control.",
    ),
    assignments(
        "--order-cost",
        "[ARM=]COST",
        number,
        bare=True,
        help="The same per order, as for a voucher.",
    ),
    click.option(
        "--cost-column",
        multiple=True,
        metavar="COLUMN[=COST]",
        callback=_priced_columns,
        help="A column of what each customer cost, or of an event with its cost: unsubscribed=20.",
    ),
    numeric(
        "--price", "NUMBER", "What a conversion is worth, or a typical price if nobody bought."
    ),
)
_columns = section(
    "A table's columns, where their names are not usual",
    column("--arm", "Each row's arm."),
    click.option("--control", metavar="ARM", help="The arm that got nothing."),
    column("--revenue", "Each row's amount, or a product as in price*quantity or cents/100."),
    column("--converted", "Whether each customer converted, where there is no amount."),
    column("--id", 'Who the row belongs to; "" for no id.'),
    column("--order-id", 'Which order the row belongs to; "" adds up every row.'),
)
_shapes = section(
    "Tables of orders or of totals",
    path("--orders", "A table of orders, joined to FILE by id."),
    click.option("--orders-sheet", metavar="NAME", help="Their sheet, where several hold data."),
    assignments(
        "--customers",
        "ARM=N",
        number,
        help="An arm's number of customers, where FILE has only orders, or repeats its totals' audience.",
    ),
    column("--count", 'The customers in each row of totals; "" if the rows are not totals.'),
    column("--buyers", "Their buyers."),
    column("--squares", "Their sum of squared prices."),
)
_counting = section(
    "What counts",
    repeatable("--arms", "A,B", "Compare only these arms."),
    repeatable("--where", "COLUMN=A,B", "Keep these rows, or with != the others."),
    repeatable("--unpaid", "COLUMN=A,B", "The sales that do not count, or a column of refunds."),
    assignments(
        "--exchange", "CURRENCY=RATE", number, help="What one unit of another currency is worth."
    ),
    numeric("--cap", "AMOUNT|P%", "The most that one customer counts for."),
)
_dates = section(
    "Dates",
    click.option(
        "--assigned-at",
        metavar="COLUMN|DATE",
        help='When customers entered the test. Earlier orders do not count; "" counts all.',
    ),
    column("--ordered-at", "When each order was made."),
    click.option("--as-of", metavar="DATE", help="The last day that counts, such as 2026-03-14."),
    numeric(
        "--window",
        "DAYS",
        "Decide on revenue over so many days from assignment, and forecast those not yet reached.",
    ),
)
_KNOWN_BEFORE = "What was known before the test"
_before = section(
    _KNOWN_BEFORE,
    repeatable(
        "--covariate",
        "COLUMN",
        'Narrow the answer by a column that was fixed before the test; "" ignores earlier orders.',
    ),
    column("--strata", 'Compare the arms within each of these periods; "" pools them.'),
    path("--priors", "Use the priors that `jaxregret priors` learned."),
    assignments(
        "--set",
        "KEY=VALUE",
        number,
        help="A prior, unit_cost, unit_cost_sd, order_cost or margin that is left out.",
    ),
)
campaign_options = section(
    None, _money, _columns, _shapes, _counting, _dates, _before, table_options
)

split_option = section(
    _KNOWN_BEFORE,
    assignments(
        "--split",
        "SHARES",
        str,
        bare=True,
        then=_shares,
        help="The planned split to check: 90/10 in any order, or ARM=SHARE for each arm.",
    ),
)
output_option = output("Write a .csv, .parquet or .jsonl file.  [default: JSON Lines on stdout]")
plot_option = click.option(
    "--plot", type=Path, metavar="FILE", help="Draw a chart, as .svg or .png."
)
explain_option = click.option(
    "--explain", is_flag=True, help="Print plain sentences instead of JSON."
)
currency_option = click.option(
    "--currency", metavar="SIGN", help="Write amounts with this sign or code, such as $ or EUR."
)
by_option = repeatable(
    "--by",
    "COLUMN[:N]",
    "Decide each segment of this column, or N equal groups of a number. Repeatable.",
)
features_option = repeatable(
    "--features",
    "A,B,C",
    "The columns that rules may use. All must have been fixed before the test.",
)
budget_option = numeric("--budget", "AMOUNT", "Spend at most this, where it earns most.")
