"""`jaxregret report`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.sections import Command, section
from jaxregret.cli.terminal import Terminal
from jaxregret.errors import InputError

_EPILOG = """\b
Examples:
  jaxregret report export.csv --cost 0.1 --audience 1000000 --by region -o report.html
  jaxregret report export.csv --cost 0.1 --features recency,history --title "Spring mailing" --currency EUR
"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("file", type=options.PATH, default="input.json")
@section(
    "The page",
    options.output("The page to write.", default="report.html", show_default=True),
    click.option("--title", metavar="TEXT", help="Its title.  [default: the file's name]"),
    options.currency_option,
    options.numeric(
        "--audience", "N", "Give totals over this many customers, and say whether to test more."
    ),
)
@section("Who gets what", options.by_option, options.features_option, options.budget_option)
@options.campaign_options
@options.split_option
@click.pass_obj
def command(terminal: Terminal, /, file: Path, output: Path, features: Any, **given: Any) -> Any:
    """Write one self-contained page on a decision, which opens offline and prints well.

    With --by or --features, its headline is the best action for each segment or rule.
    """
    from jaxregret.api.deciding import analyze
    from jaxregret.api.options import check_audience, check_files, check_text, inputs
    from jaxregret.api.targeting import target

    page: Any = {key: check_text(given.pop(key), key) for key in ("title", "currency")}
    page["audience"] = check_audience(given["audience"])
    if given["budget"] is None:
        del given["audience"]
    if features and given.pop("by"):
        raise InputError("--by and --features each say who gets what. Give one of them.")
    check_files(inputs(file, given), page=output)
    terminal.may_report = terminal.will_explain = True
    terminal.start(accelerate=False, outputs=None)
    found = target(file, features=features, **given) if features else analyze(file, **given)
    found.report(output, **page)
