"""`jaxregret sweep`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.sections import Command, section
from jaxregret.cli.terminal import Terminal
from jaxregret.errors import InputError, quoted

_EPILOG = """\b
Examples:
  jaxregret sweep input.json --vary unit_cost=0:0.6:31 --plot sweep.svg
  jaxregret sweep campaigns.csv --vary alpha=0.5:50:20:log -o sweep.parquet
  jaxregret sweep input.json --vary unit_cost=0,0.5 --vary beta=1,1000 --worst-case
"""


def _values(text: str) -> Any:
    from jaxregret.api.sweeps import Range

    match text.split(":"):
        case [listing]:
            return options.numbers(listing)
        case [low, high, count, *log] if log in ([], ["log"]):
            return Range(
                options.number(low), options.number(high), options.number(count), bool(log)
            )
    raise InputError(
        f"--vary has {quoted(text)}, but takes a list such as 0,0.1 or a range such as 1:50:20 or "
        "1:50:20:log."
    )


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("file", type=options.PATH)
@section(
    "The sweep",
    options.assignments(
        "--vary",
        "NAME=VALUES",
        _values,
        required=True,
        help="An input, and a list (0,0.1,0.2) or a range (0.5:50:20, or 0.5:50:20:log).",
    ),
    click.option(
        "--worst-case",
        is_flag=True,
        help="Search the whole box by gradient, and give a row a campaign.",
    ),
    options.output_option,
    options.plot_option,
)
@options.campaign_options
@click.pass_obj
def command(terminal: Terminal, /, file: Path, output: Path | None, **given: Any) -> Any:
    """Decide every campaign at every point of a grid of costs and priors.

    FILE is one campaign, a batch or a customer table. NAME is unit_cost, order_cost, margin,
    cost:ARM, order_cost:ARM, margin:ARM, cost_column:COLUMN, a prior, or prior_mean or
    prior_strength: the Beta prior's mean, and its weight in customers.
    """
    from jaxregret.api.sweeps import analyze_sweep

    terminal.start(accelerate=True, outputs=None)
    return analyze_sweep(file, output=output or "-", **given)
