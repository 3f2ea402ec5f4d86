"""`jaxregret cost`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.sections import Command, section
from jaxregret.cli.terminal import Terminal

_EPILOG = """\b
Examples:
  jaxregret cost history.csv --target cost --plot clicks.svg --feature clicks
  jaxregret cost history.csv --predict new.csv -o forecast.csv --budget 5000
  jaxregret cost events.csv --rate clicks=0.10:0.02 --rate tickets=5
"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("history", type=options.PATH)
@section(
    "The history's columns",
    click.option("--target", metavar="COLUMN", help="The cost of each row."),
    options.assignments(
        "--rate",
        "COLUMN=RATE[:SD]",
        options.uncertain,
        help="Without a cost column: the cost of one unit of a feature.",
    ),
    click.option(
        "--features",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="A,B,C",
        help="The columns to forecast from.  [default: all others but ids]",
    ),
)
@section(
    "New customers",
    options.path("--predict", "New rows, whose budget is printed."),
    options.output("Write each new row's forecast to a .csv, .parquet or .jsonl file."),
    options.numeric(
        "--budget", "X", "The chance of exceeding X, and how many customers it pays for."
    ),
    click.option(
        "--baseline",
        metavar="FILE|none",
        help="Customers who got no campaign. With it, unit_cost is printed.",
    ),
)
@section(
    "The chart",
    options.plot_option,
    click.option("--feature", metavar="COLUMN", help="The feature that --plot moves."),
)
@section(
    "The model",
    click.option(
        "--model",
        type=click.Choice(["auto", "linear"]),
        help="Find bends, pairs and uneven noise, or fit a straight line.  [default: auto]",
    ),
    options.numeric(
        "--coefficient-sd",
        "NUMBER",
        "The prior sd of a standardised coefficient.  [default: 2.5 times the cost's sd]",
    ),
    options.numeric(
        "--level", "P", "The probability in each interval.  [default: 0.94]", default=0.94
    ),
    options.numeric(
        "--holdout", "P", "The share of rows that is held out.  [default: 0.2]", default=0.2
    ),
    options.numeric("--seed", "S", "The seed that draws those rows.  [default: 0]"),
)
@options.table_options
@click.pass_obj
def command(terminal: Terminal, /, history: Path, **given: Any) -> Any:
    """Forecast what engaging a customer will cost, by exact Bayesian regression.

    HISTORY is a table with a row a customer. Text columns are categories.
    """
    from jaxregret.api.forecasting import forecast_cost

    terminal.start(accelerate=False, outputs=[given["output"], given["plot"]])
    return forecast_cost(history, **given).to_dict()
