"""`jaxregret priors`."""

from pathlib import Path

import click
import numpy as np

from jaxregret.cli import options
from jaxregret.cli.runtime import print_json, say, start_jax
from jaxregret.errors import InputError
from jaxregret.files.priors_file import as_json
from jaxregret.files.sources import Reading, open_source
from jaxregret.model.records import Arms

_ENOUGH = 30  # With fewer campaigns, the learned spreads are themselves little better than guesses.

_EPILOG = """\b
Example:
  jaxregret priors history.csv > priors.json
  jaxregret input.json --priors priors.json
"""


@click.command(epilog=_EPILOG)
@click.argument("history", type=options.PATH)
@options.table_options
def command(history: Path, decimal: str | None, sheet: str | None) -> None:
    """Learn priors from past campaigns, and print them as JSON for --priors.

    HISTORY is a batch file. Its costs and priors are not used, and may be left out. The fit learns
    how campaigns differ from one another, and the usual size and spread of the lift within one.
    """
    with open_source(history, Reading({"unit_cost": 0}, {}, decimal, sheet), many=True) as source:
        chunks = list(source.chunks)
    if faults := [
        f"Row {part.rows[at]}: {' '.join(why)}"
        for part in chunks
        for at, why in sorted(part.faults.items())
    ]:
        raise InputError(*faults)
    if len({len(part.actions) for part in chunks}) != 1:
        raise InputError("The history needs campaigns, all with the same number of arms.")
    *arms, squares = map(
        np.concatenate,
        zip(*((*part.campaigns.arms, part.revenue_squares) for part in chunks), strict=True),
    )

    start_jax(accelerate=True)
    from jaxregret.analysis.learning import fit_priors

    try:
        prior, lift, converged, iterations = fit_priors(Arms(*arms), squares)
    except ValueError as error:
        raise InputError(str(error)) from None
    count = int(np.sum(arms[2].sum(axis=1) > 0))
    if count < _ENOUGH:
        say(
            [
                f"The history is too short to learn much from: it has {count} campaigns with "
                f"revenue, and {_ENOUGH} are a fair start."
            ]
        )
    if not converged:
        say(
            [
                f"The fit did not converge in {iterations} steps. Look for campaigns that are "
                "unlike the rest."
            ]
        )
    print_json(
        as_json(
            prior,
            lift,
            campaigns=len(squares),
            enough_history=count >= _ENOUGH,
            converged=converged,
            iterations=iterations,
        )
    )
