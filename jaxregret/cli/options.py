"""Options that several commands share, and their texts as the API's values.

A text that is no plain number is handed on as it is. The API reads `40%` or `$0.10`, and refuses
anything else with the rule that it breaks.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import click

from jaxregret.errors import InputError, quoted

Decorator = Callable[[Any], Any]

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
    flag: str, metavar: str, value: Callable[[str], Any], *, bare: bool = False, **settings: Any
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
        return found or None

    return click.option(flag, multiple=True, metavar=metavar, callback=collect, **settings)


def repeatable(flag: str, metavar: str, help: str) -> Decorator:
    """An option with any number of names."""
    return click.option(
        flag, multiple=True, metavar=metavar, help=help, callback=lambda *call: call[2] or None
    )


def column(flag: str, help: str) -> Decorator:
    """An option that names a column of a customer table."""
    return click.option(flag, metavar="COLUMN", help=f"Customer table: {help}")


def path(flag: str, help: str) -> Decorator:
    """An option with a file to read."""
    return click.option(flag, type=PATH, metavar="FILE", help=help)


def output(help: str, **settings: Any) -> Decorator:
    """The option `-o`."""
    return click.option("-o", "--output", type=Path, metavar="OUT", help=help, **settings)


def numeric(flag: str, metavar: str, help: str, **settings: Any) -> Decorator:
    """An option with a number."""
    return click.option(flag, type=number, metavar=metavar, help=help, **settings)


def shares(given: dict[str, str] | None) -> Any:
    """The value of `--split`: `90/10`, or a share by arm."""
    if given is not None and list(given) == [""]:
        return [number(part.strip(" %")) for part in re.split("[/:,]", given[""])]
    return given and {arm: number(text.strip(" %")) for arm, text in given.items()}


def together(*decorators: Decorator) -> Decorator:
    """Several options as one, in this order."""
    return lambda command: reduce(lambda done, add: add(done), reversed(decorators), command)


table_options = together(
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="A table's decimal mark, where its cells do not show it.",
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, where several hold data."),
    click.option("--encoding", metavar="NAME", help="A text file's encoding, such as cp1251."),
)

campaign_options = together(
    assignments(
        "--cost",
        "[ARM=]COST[:SD]",
        uncertain,
        bare=True,
        help="An arm's cost per customer, or that of every arm but the control.",
    ),
    numeric("--margin", "SHARE", "The share of revenue that is profit: 0.4 or 40%.  [default: 1]"),
    path("--priors", "Use the priors that `jaxregret priors` learned."),
    assignments(
        "--set",
        "KEY=VALUE",
        number,
        help="A prior, unit_cost, unit_cost_sd or margin that is left out.",
    ),
    numeric(
        "--price", "NUMBER", "What a conversion is worth, or a typical price if nobody bought."
    ),
    column("--arm", "each row's arm."),
    column("--revenue", "each row's amount, or a product as in price*quantity."),
    column("--converted", "whether each customer converted, where there is no amount."),
    column("--id", 'who the row belongs to; "" for no id.'),
    click.option("--control", metavar="ARM", help="Customer table: the arm that got nothing."),
    repeatable("--arms", "A,B", "Customer table: compare only these arms."),
    repeatable("--where", "COLUMN=A,B", "Customer table: keep these rows, or with != the others."),
    path("--orders", "A table of orders, joined to FILE by id."),
    click.option("--orders-sheet", metavar="NAME", help="Their sheet, where several hold data."),
    click.option(
        "--assigned-at",
        metavar="COLUMN|DATE",
        help='When customers entered the test. Earlier orders do not count; "" counts all.',
    ),
    column("--ordered-at", "when each order was made."),
    click.option("--as-of", metavar="DATE", help="The last day that counts, such as 2026-03-14."),
    numeric(
        "--window",
        "DAYS",
        "Decide on revenue over so many days from assignment, and forecast those not yet reached.",
    ),
    repeatable(
        "--covariate",
        "COLUMN",
        'Narrow the answer by a column that was fixed before the test; "" ignores earlier orders.',
    ),
    column("--order-id", 'which order the row belongs to; "" adds up every row.'),
    repeatable(
        "--unpaid",
        "COLUMN=A,B",
        "Customer table: the sales that do not count, or a column of refunds.",
    ),
    assignments(
        "--exchange", "CURRENCY=RATE", number, help="Customer table: what one unit is worth."
    ),
    numeric("--cap", "AMOUNT|P%", "Customer table: the most that a customer counts for."),
    column("--strata", 'compare the arms within each of these periods; "" pools them.'),
    click.option(
        "--count", metavar="COLUMN", help='Rows of totals: their customers; "" if not totals.'
    ),
    click.option("--buyers", metavar="COLUMN", help="Rows of totals: their buyers."),
    click.option(
        "--squares", metavar="COLUMN", help="Rows of totals: their sum of squared prices."
    ),
    assignments(
        "--customers", "ARM=N", number, help="A table of orders only: an arm's number of customers."
    ),
    table_options,
)

output_option = output("Write a .csv, .parquet or .jsonl file.  [default: JSON Lines on stdout]")
plot_option = click.option(
    "--plot", type=Path, metavar="FILE", help="Draw a chart, as .svg or .png."
)
by_option = repeatable(
    "--by", "COLUMN", "Customer table: decide each segment of this column. Repeatable."
)
split_option = assignments(
    "--split",
    "SHARES",
    str,
    bare=True,
    help="The planned split to check: 90/10 in any order, or ARM=SHARE for each arm.",
)
