"""Options and value types that several commands share."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from jaxregret.errors import InputError, quoted
from jaxregret.files.inputs import AMOUNT, COST, POSITIVE, Rule
from jaxregret.model.records import Cost

Function = TypeVar("Function", bound=Callable[..., Any])
Decorator = Callable[[Function], Function]

PATH = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
PEOPLE = Rule("a whole number from 1 to 1e15", 1, 1e15, whole=True)


def number(text: str, rule: Rule, what: str) -> float:
    """A number from the command line."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not rule.holds(value):
        raise InputError(f"{what} is {quoted(text)}, but must be {rule.words}.")
    return value


class Number(click.ParamType[float]):
    """An option's value that must keep a rule."""

    name = "number"

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        """The number."""
        return number(str(value), self.rule, param.opts[-1] if param else "The value")


def uncertain(text: str, what: str) -> Cost:
    """`MEAN` or `MEAN:SD` from the command line."""
    mean, colon, sd = text.partition(":")
    return Cost(number(mean, COST, what), number(sd, AMOUNT, f"The sd in {what}") if colon else 0.0)


def assignments(texts: Sequence[str], option: str, *, bare: bool = False) -> dict[str, str]:
    """`NAME=VALUE` texts as a dictionary. With `bare`, a lone `VALUE` gets the empty name."""
    found: dict[str, str] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not name and not bare:
            raise InputError(f"{option} is {quoted(text)}, but must have the form NAME=VALUE.")
        if name.strip() in found:
            raise InputError(f"{option} is given twice{' for ' + quoted(name) if name else ''}.")
        found[name.strip()] = value
    return found


def together(*decorators: Decorator[Any]) -> Decorator[Any]:
    """Several options as one, in this order."""

    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


table_options = together(
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        callback=lambda context, option, value: {"point": ".", "comma": ","}.get(value),
        help="A table's decimal mark, where its cells do not show it.",
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, where several hold data."),
)

campaign_options = together(
    click.option(
        "--cost",
        multiple=True,
        metavar="[ARM=]COST[:SD]",
        help="An arm's cost per customer, or that of every arm but the control.",
    ),
    click.option(
        "--margin", type=Number(POSITIVE), help="The share of revenue that is profit.  [default: 1]"
    ),
    click.option(
        "--priors",
        type=PATH,
        metavar="FILE",
        help="Use the priors that `jaxregret priors` learned.",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="A prior, unit_cost or margin that the file leaves out.",
    ),
    click.option(
        "--price", type=Number(POSITIVE), help="A typical price, for a test in which nobody bought."
    ),
    click.option("--arm", metavar="COLUMN", help="Customer table: each row's arm."),
    click.option("--revenue", metavar="COLUMN", help="Customer table: each row's amount."),
    click.option(
        "--id", metavar="COLUMN", help='Customer table: who the row belongs to; "" for no id.'
    ),
    click.option("--control", metavar="ARM", help="Customer table: the arm that got nothing."),
    click.option(
        "--customers",
        multiple=True,
        metavar="ARM=N",
        help="A table of orders only: an arm's number of customers.",
    ),
    table_options,
)

output_option = click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="OUT",
    help="Write a .csv, .parquet or .jsonl file, not JSON Lines on stdout.",
)
plot_option = click.option(
    "--plot", type=PATH, metavar="FILE", help="Draw a chart, as .svg or .png."
)
by_option = click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Customer table: decide each segment of this column. Repeatable.",
)
split_option = click.option(
    "--split",
    multiple=True,
    metavar="SHARES",
    help="The planned split to check: 90/10 in any order, or ARM=SHARE for each arm.",
)
