"""Priors from past campaigns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxregret.api.options import Decimal, check_files, output_path, public, table_format
from jaxregret.api.results import Figures
from jaxregret.caller import caller
from jaxregret.errors import InputError, listed
from jaxregret.files.exports.layout import Pricing
from jaxregret.files.opening import Data, PathLike
from jaxregret.files.outputs import write_whole
from jaxregret.files.priors_file import as_json
from jaxregret.files.sources import Reading, open_source
from jaxregret.model.arrays import HostArray
from jaxregret.model.names import folded, plain
from jaxregret.model.observed import Observed
from jaxregret.model.records import Arms, Lift, Prior
from jaxregret.model.spread import history_shape

_ENOUGH = 30  # With fewer campaigns, the learned spreads are themselves little better than guesses.


@dataclass(frozen=True)
class LearnedPriors(Figures):
    """Priors for `priors=`, and how their fit went. `prior` and `lift` also serve `decide`.

    After a history of conversions alone, `has_prices` is False and `prior` has a price of 1.
    """

    prior: Prior[float]
    lift: Lift[float]
    campaigns: int
    enough_history: bool
    converged: bool
    iterations: int
    has_prices: bool
    notes: tuple[str, ...]
    _sources: tuple[Path, ...] = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `jaxregret priors` prints."""
        fit = ("campaigns", "enough_history", "converged", "iterations")
        return as_json(
            self.prior,
            self.lift,
            has_prices=self.has_prices,
            **{key: getattr(self, key) for key in fit},
        )

    def save(self, output: PathLike) -> None:
        """Write the file that `priors=` and `--priors` read."""
        path = output_path(output, "output")
        check_files(self._sources, page=path)
        write_whole(path, f"{json.dumps(self.to_dict(), indent=2)}\n".encode())


def _refuse_currencies(runs: Sequence[Observed]) -> None:
    columns = (own for run in runs for name, own in run.passed.items() if plain(name) == "currency")
    found = {folded(str(cell)).upper() for own in columns for cell in own.drop_null().unique()}
    if len(found) > 1:
        raise InputError(
            f"The history is in several currencies: {listed(sorted(found))}. Convert them, or learn from one."
        )


def _side_by_side(runs: Sequence[Observed]) -> tuple[Arms, HostArray]:
    """All campaigns' arms and squared prices. Those with fewer arms get empty ones."""
    totals = [np.array([*run.arms, run.revenue_squares]) for run in runs]
    most = max(own.shape[2] for own in totals)
    padded = [np.pad(own, ((0, 0), (0, 0), (0, most - own.shape[2]))) for own in totals]
    *fields, squares = np.concatenate(padded, axis=1)
    return Arms(*fields), squares


@public
def learn_priors(
    data: Data,
    *,
    decimal: Decimal | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> LearnedPriors:
    """Learn how campaigns differ from one another, and the usual size and spread of the lift.

    `data` holds past campaigns in any form that `analyze_batch` takes. Their costs and priors are
    not used, and may be left out. So may all revenue, where only conversions are known.
    """
    reading = Reading(
        table_format(decimal, sheet, encoding), ["unit_cost", "margin"], pricing=Pricing(1)
    )
    with open_source(data, reading, many=True) as source:
        runs = list(source.chunks)
    if faults := [f"Row {run.rows[at]}: {why}" for run in runs for at, why in sorted(run.faults)]:
        raise InputError(*faults)
    if not runs:
        raise InputError("The history holds no campaign.")
    priceless = np.concatenate(
        [np.broadcast_to(run.is_conversions, run.rows.shape) for run in runs]
    )
    if priceless.any() and not priceless.all():
        raise InputError("Some campaigns in the history have revenue, and others only conversions.")
    _refuse_currencies(runs)
    arms, squares = _side_by_side(runs)

    from jaxregret.analysis.learning import fit_priors

    prior, lift, converged, iterations = fit_priors(arms, squares)
    notes, selling = [*runs[0].notes], int(np.sum(arms.revenue.sum(axis=1) > 0))
    if priceless.any():
        notes.append("The history has only conversions, so prices will come from each test's data.")
    notes += filter(None, history_shape(arms, squares)[1:])
    if selling < _ENOUGH:
        notes.append(
            f"The history is too short to learn much from: it has {selling} campaigns with "
            f"revenue, and {_ENOUGH} are a fair start."
        )
    if not converged:
        notes.append(
            f"The fit did not converge in {iterations} steps. Look for campaigns that are unlike the rest."
        )
    caller().tell(notes)
    enough, sources = selling >= _ENOUGH, check_files([data])
    return LearnedPriors(
        prior,
        lift,
        len(squares),
        enough,
        converged,
        iterations,
        not priceless.any(),
        tuple(notes),
        sources,
    )
