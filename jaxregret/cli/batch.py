"""`jaxregret batch`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.sections import Command, section
from jaxregret.cli.terminal import Terminal

_EPILOG = """\b
Examples:
  jaxregret batch campaigns.jsonl
  jaxregret batch campaigns.csv --set alpha=1 --set beta=100 -o decisions.parquet
"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("file", type=options.PATH)
@section(
    "The rows",
    options.output_option,
    click.option(
        "--details", is_flag=True, help="Add the gain's interval, the error and the sensitivities."
    ),
    options.by_option,
    options.budget_option,
)
@options.campaign_options
@click.pass_obj
def command(terminal: Terminal, /, file: Path, output: Path | None, **given: Any) -> Any:
    """Decide many campaigns, and write a row for each in the input's order.

    FILE is JSON Lines with one input object a line, or a CSV, Parquet or xlsx table with the
    columns n_control, buyers_control, revenue_control, n_test, buyers_test, revenue_test,
    unit_cost and any priors. A bad row gets its reason in `status`, and the exit code is 1.
    --budget needs a column `audience`.
    """
    from jaxregret.api.batches import analyze_batch

    terminal.start(accelerate=not given["by"], outputs=None)
    return analyze_batch(file, output=output or "-", **given)
