"""`jaxregret [FILE]`."""

from pathlib import Path
from typing import Any

import click

from jaxregret import __version__
from jaxregret.cli import options
from jaxregret.cli.main import COMMANDS
from jaxregret.cli.runtime import print_json, start_jax
from jaxregret.errors import InputError, nearest
from jaxregret.files.inputs import Rule

_SAMPLES = Rule("a whole number from 2 to 1e12", 2, 1e12, whole=True)
_DEFAULT_SAMPLES = 1_000_000

_EPILOG = """\b
Examples:
  jaxregret                          decide ./input.json
  jaxregret test.json --explain      the answer in plain sentences
  jaxregret test.json --method mc    the same by Monte Carlo
  jaxregret export.csv --arm group --revenue spend --margin 0.4 --cost 0.1

\b
Other commands, each with its own --help:
  jaxregret batch    many campaigns, a row each
  jaxregret sweep    how the decision depends on the cost and the priors
  jaxregret size     whether more testing pays, and how much
  jaxregret priors   learn priors from past campaigns
  jaxregret report   one page to hand on
  jaxregret plan     the cheapest sequence of actions, from a marketing log
  jaxregret cost     forecast what engaging a customer will cost
  jaxregret schema   the JSON Schema of an input file
"""


@click.command(epilog=_EPILOG)
@click.argument("file", type=options.PATH, default="input.json")
@click.option(
    "--details", is_flag=True, help="Add the gain, its interval, the sensitivities and more."
)
@click.option("--explain", is_flag=True, help="Print plain sentences instead of JSON.")
@click.option(
    "--audience",
    type=options.Number(options.PEOPLE),
    metavar="N",
    help="With --explain: give totals over this many customers.",
)
@click.option(
    "--method",
    type=click.Choice(["exact", "mc"]),
    default="exact",
    show_default=True,
    help="Quadrature, or Monte Carlo.",
)
@click.option(
    "--samples",
    type=options.Number(_SAMPLES),
    metavar="N",
    help=f"Monte Carlo draws.  [default: {_DEFAULT_SAMPLES}]",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**63 - 1),
    metavar="S",
    help="The Monte Carlo seed.  [default: 0]",
)
@options.by_option
@options.output_option
@options.split_option
@options.campaign_options
@click.version_option(__version__, prog_name="jaxregret", message="%(prog)s %(version)s")
def command(
    file: Path,
    *,
    details: bool,
    explain: bool,
    audience: float | None,
    method: str,
    samples: float | None,
    seed: int | None,
    by: tuple[str, ...],
    output: Path | None,
    split: tuple[str, ...],
    **loading: Any,
) -> int:
    """Is the campaign worth sending, and what would being wrong cost?

    FILE is a JSON object, - for one on stdin, or a table with a row a customer (CSV, TSV, Parquet,
    xlsx). The default is input.json. The result is the best action, and each action's regret: what
    it is expected to lose per customer against knowing the truth.
    """
    from jaxregret.cli.loading import Loader
    from jaxregret.cli.outcomes import decide_one, outcome_of, planned_split
    from jaxregret.report import explain as words
    from jaxregret.report.outcome import brief, detailed

    if method != "mc" and (samples is not None or seed is not None):
        raise InputError("--samples and --seed go with --method mc.")
    if str(file) != "-" and not file.exists():
        raise InputError(
            f"There is no file {file}.{nearest(str(file), COMMANDS)} See jaxregret --help."
        )
    if by:
        if explain or split or method == "mc":
            raise InputError(
                "--by gives a table of exact results, so it takes no --explain, --split or "
                "--method mc."
            )
        from jaxregret.cli.batch import decide_segments

        return decide_segments(Loader(**loading), file, by, output, details=details)
    if output is not None:
        raise InputError("-o writes the table of --by. To keep one decision, redirect stdout.")
    if audience is not None and not explain:
        raise InputError(
            "--audience goes with --explain. For the value of more testing, see `jaxregret size`."
        )
    inputs = Loader(**loading).one(file)
    planned = planned_split(split, inputs)

    start_jax(accelerate=method == "mc")
    from jaxregret.analysis.methods import EXACT, monte_carlo
    from jaxregret.batch.campaigns import take

    solver = monte_carlo(seed or 0, int(samples or _DEFAULT_SAMPLES)) if method == "mc" else EXACT
    if explain:
        outcome = outcome_of(inputs, solver, planned)
        click.echo(
            "\n".join([words.headline(outcome, audience), *words.sentences(outcome, audience)])
        )
    elif details:
        print_json(detailed(outcome_of(inputs, solver, planned)))
    else:
        decision, _ = decide_one(inputs, solver, planned)
        print_json(brief(inputs.actions, inputs.is_pair, take(decision, 0)))
    return 0
