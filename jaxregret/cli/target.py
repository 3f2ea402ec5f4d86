"""`jaxregret target`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.sections import Command, section
from jaxregret.cli.terminal import Terminal

_EPILOG = """\b
Examples:
  jaxregret target test.csv --features recency,history,channel --cost 0.15
  jaxregret target test.csv --features recency --cost 0.15 --budget 5000 --apply all.csv -o list.csv
"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("file", type=options.PATH)
@section(
    "Whom to send to",
    options.features_option,
    options.path("--apply", "A list of customers with those columns. Each row gets its action."),
    options.output(
        "Write that list to a .csv, .parquet or .jsonl file.  [default: JSON Lines on stdout]"
    ),
    options.budget_option,
    options.numeric(
        "--audience", "N", "Without a list: the customers whom the budget or the totals are for."
    ),
)
@section("Output", options.explain_option, options.currency_option)
@options.campaign_options
@options.split_option
@click.pass_obj
def command(
    terminal: Terminal, /, file: Path, explain: bool, currency: str | None, **given: Any
) -> Any:
    """Find a few rules for whom to send what, and what they are worth.

    FILE is a table with a row for every customer of a test. The rules use only the columns in
    --features. Their value is measured on customers that they were not fitted on.
    """
    from jaxregret.api.options import check_audience, refuse_without
    from jaxregret.api.targeting import target

    if not explain:
        refuse_without("--explain", currency=currency)
    audience = check_audience(given["audience"])
    if explain and given["budget"] is None and given["apply"] is None:
        given["audience"] = None
    given["output"] = given["output"] or (given["apply"] and Path("-"))
    terminal.will_explain = explain
    terminal.start(accelerate=False, outputs=[given["output"]])
    found = target(file, **given)
    return found.explain(audience, currency=currency) if explain else found.to_dict(), found.listed
