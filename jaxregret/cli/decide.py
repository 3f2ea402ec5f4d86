"""`jaxregret [FILE]`."""

from pathlib import Path
from typing import Any

import click

from jaxregret import __version__
from jaxregret.cli import options
from jaxregret.cli.main import COMMANDS
from jaxregret.cli.sections import Command, section
from jaxregret.cli.terminal import Terminal
from jaxregret.errors import InputError, nearest

_EPILOG = """\b
Examples:
  jaxregret                          decide ./input.json
  jaxregret test.json --explain      the answer in plain sentences
  jaxregret export.csv --arm group --revenue spend --margin 0.4 --cost 0.1
  jaxregret export.csv --margin 0.4 --order-cost voucher=5 --by region --explain

\b
Act on one test (each command has its own --help):
  jaxregret target   whom to send what, and the list to send it to
  jaxregret report   one page to hand on
  jaxregret size     whether more testing pays, and how much
  jaxregret sweep    how the decision depends on costs, margins and priors

\b
Work with many tests:
  jaxregret batch    decide them, a row each
  jaxregret priors   learn priors from past ones
  jaxregret schema   the JSON Schema of an input file

\b
Other questions:
  jaxregret plan     the cheapest sequence of actions, from a marketing log
  jaxregret cost     what engaging a customer will cost
"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("file", type=options.PATH, default="input.json")
@section(
    "Output",
    options.explain_option,
    options.numeric(
        "--audience", "N", "The customers whom the totals of --explain, or a budget, are for."
    ),
    options.currency_option,
    click.option(
        "--details", is_flag=True, help="Add the gain, its interval, the sensitivities and more."
    ),
)
@section("Segments", options.by_option, options.budget_option, options.output_option)
@options.campaign_options
@options.split_option
@section(
    "Method",
    click.option(
        "--method",
        type=click.Choice(["exact", "mc"]),
        default="exact",
        show_default=True,
        help="Quadrature, or Monte Carlo.",
    ),
    options.numeric("--samples", "N", "Monte Carlo draws.  [default: 1000000]"),
    options.numeric("--seed", "S", "The Monte Carlo seed.  [default: 0]"),
)
@click.version_option(__version__, prog_name="jaxregret", message="%(prog)s %(version)s")
@click.pass_obj
def command(
    terminal: Terminal,
    /,
    file: Path,
    explain: bool,
    audience: Any,
    currency: str | None,
    **given: Any,
) -> Any:
    """Is the campaign worth sending, and what would being wrong cost?

    FILE is a JSON object, or a table with a row a customer (CSV, TSV, Parquet, xlsx). The default
    is input.json, and - is stdin. The result is the best action, and each action's regret: what
    it is expected to lose per customer against knowing the truth.
    """
    from jaxregret.api.deciding import analyze
    from jaxregret.api.options import check_audience, refuse_without

    if str(file) != "-" and not file.exists():
        raise InputError(
            f"There is no file {file}.{nearest(str(file), COMMANDS)} See jaxregret --help."
        )
    if explain and given["details"]:
        raise InputError("--explain prints sentences, so it cannot go with --details.")
    if given["budget"] is not None:
        given["audience"] = audience
    elif not explain:
        refuse_without(
            "--explain, --budget, `jaxregret size` and `jaxregret report`", audience=audience
        )
    if not explain:
        refuse_without("--explain and `jaxregret report`", currency=currency)
    check_audience(audience)
    is_quiet = given["output"] and not explain
    terminal.start(
        accelerate=given["method"] == "mc", outputs=None if is_quiet else [given["output"]]
    )
    if given["by"] and not explain:
        given["output"] = given["output"] or "-"
        return analyze(file, **given)
    terminal.will_explain = explain
    result = analyze(file, **given)
    if explain:
        return result.explain(audience, currency=currency), result if given["by"] else None
    return result.to_dict(details=given["details"])
