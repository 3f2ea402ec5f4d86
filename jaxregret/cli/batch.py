"""`jaxregret batch`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.loading import Loader
from jaxregret.cli.runtime import finish_rows, progress, protect, read_ahead, start_jax
from jaxregret.files.inputs import Inputs
from jaxregret.files.writing import table_writer
from jaxregret.report import rows

_EPILOG = """\b
Examples:
  jaxregret batch campaigns.jsonl
  jaxregret batch campaigns.csv --set alpha=1 --set beta=100 -o decisions.parquet
"""


def answer(inputs: Inputs, *, details: bool) -> tuple[dict[str, Any], int]:
    """These campaigns' output columns, and how many of them have no answer."""
    start_jax(accelerate=True)
    from jaxregret.analysis.details import details_of
    from jaxregret.analysis.methods import EXACT

    decision = EXACT.decide(inputs.campaigns)
    columns = rows.decision_columns(inputs, decision)
    if details:
        columns |= rows.detail_columns(
            inputs, decision, details_of(inputs.campaigns, inputs.shape_follows, decision, EXACT)
        )
    return rows.table(inputs, decision.status, columns)


def decide_segments(
    loader: Loader, file: Path, by: tuple[str, ...], output: Path | None, *, details: bool
) -> int:
    """Write a row for each segment of a customer table."""
    protect([file, loader.priors], output)
    with table_writer(output) as write:
        columns, unanswered = answer(loader.segments(file, by), details=details)
        write(columns)
    return finish_rows(unanswered)


@click.command(epilog=_EPILOG)
@click.argument("file", type=options.PATH)
@options.output_option
@click.option(
    "--details", is_flag=True, help="Add the gain's interval, the error and the sensitivities."
)
@options.by_option
@options.campaign_options
def command(
    file: Path, *, output: Path | None, details: bool, by: tuple[str, ...], **loading: Any
) -> int:
    """Decide many campaigns, and write a row for each in the input's order.

    FILE is JSON Lines with one input object a line, or a CSV, Parquet or xlsx table with the
    columns n_control, buyers_control, revenue_control, n_test, buyers_test, revenue_test,
    unit_cost and any priors. A bad row gets its reason in `status`, and the exit code is 1.
    """
    if by:
        return decide_segments(Loader(**loading), file, by, output, details=details)
    protect([file, loading["priors"]], output)
    unanswered = 0
    with (
        table_writer(output) as write,
        Loader(**loading).many(file) as source,
        progress(source.length) as advance,
    ):
        # Tables are read and written beside the arithmetic, by libraries that release the GIL.
        chunks: Any = read_ahead(source.chunks) if source.length else source.chunks
        with closing(chunks), ThreadPoolExecutor(1) as writer:
            written = writer.submit(lambda: None)
            for inputs in chunks:
                columns, bad = answer(inputs, details=details)
                written.result()
                written = writer.submit(write, columns)
                unanswered += bad
                advance(len(inputs.rows))
            written.result()
    return finish_rows(unanswered)
