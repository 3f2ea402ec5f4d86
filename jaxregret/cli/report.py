"""`jaxregret report`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.loading import Loader
from jaxregret.cli.outcomes import outcome_of, planned_split, sizing_of
from jaxregret.cli.runtime import protect, start_jax
from jaxregret.files.inputs import Inputs
from jaxregret.files.writing import whole_file
from jaxregret.model.records import Status
from jaxregret.report.explain import mover

_EPILOG = """\b
Example:
  jaxregret report export.csv --cost 0.1 --audience 1000000 --by region -o report.html
"""


def _segment_rows(segments: Inputs) -> list[dict[str, Any]]:
    from jaxregret.analysis.methods import EXACT

    found, arms = EXACT.decide(segments.campaigns), segments.campaigns.arms
    return [
        {
            "label": ", ".join(
                f"{column}: {values[at] or '(empty)'}" for column, values in segments.labels.items()
            ),
            "customers": arms.customers[at].sum(),
            "buyers": arms.buyers[at].sum(),
            "fault": " ".join(segments.faults.get(at, []))
            or (found.status[at] and Status(found.status[at]).message),
            "best": best,
            "gain": found.expected_profit[at, 1:].max() - found.expected_profit[at, 0],
            "chance": found.prob_best[at, best],
            "regret": found.regret[at, best],
        }
        for at, best in enumerate(found.best)
    ]


@click.command(epilog=_EPILOG)
@click.argument("file", type=options.PATH, default="input.json")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    default="report.html",
    show_default=True,
    metavar="OUT",
    help="The page to write.",
)
@click.option(
    "--audience",
    type=options.Number(options.PEOPLE),
    metavar="N",
    help="Give totals over this many customers, and say whether to test more.",
)
@options.by_option
@options.split_option
@options.campaign_options
def command(
    file: Path,
    output: Path,
    audience: float | None,
    by: tuple[str, ...],
    split: tuple[str, ...],
    **loading: Any,
) -> None:
    """Write one self-contained page on a decision, which opens offline and prints well."""
    from jaxregret.report.page import Contents, cost_range, page

    loader = Loader(**loading)
    protect([file, loader.priors], output)
    inputs = loader.one(file, with_prices=True)
    planned = planned_split(split, inputs)
    segments = loader.segments(file, by, quiet=True) if by else None

    start_jax(accelerate=False)
    from jaxregret.analysis.curves import gain_densities, regret_by_cost
    from jaxregret.analysis.methods import EXACT

    outcome = outcome_of(inputs, EXACT, planned)
    contents = Contents(
        title=inputs.title or file.name,
        notes=inputs.notes,
        gain_curves=gain_densities(inputs.campaigns, outcome.details.gain_interval),
        cost_curves=regret_by_cost(inputs.campaigns, mover(outcome), *cost_range(outcome)),
        prices=inputs.prices,
        audience=audience,
        sizing=sizing_of(outcome.campaign, outcome.decision, audience) if audience else None,
        segments=_segment_rows(segments) if segments else [],
    )
    html = page(outcome, contents)
    with whole_file(output) as target:
        target.write(html.encode(errors="replace"))
