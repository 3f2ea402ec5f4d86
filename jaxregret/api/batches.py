"""Many campaigns, or one test's segments, with a row each."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from jaxregret.api import experiments
from jaxregret.api.options import Names, Options, check_files, inputs, names, public
from jaxregret.api.result import Result, decide_one, split_checks, told
from jaxregret.api.rows import Rows, gather, read_ahead
from jaxregret.api.sweeps import Sweepable
from jaxregret.files.opening import Data, PathLike
from jaxregret.model.arrays import HostArray
from jaxregret.model.experiment import Assumptions, Experiment
from jaxregret.model.observed import Observed
from jaxregret.model.outcome import Check
from jaxregret.model.records import Decision
from jaxregret.report import rows

if TYPE_CHECKING:
    from jaxregret.analysis.checks import Finding


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Batch(Rows, Sweepable):
    """A row for each campaign."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Segments(Batch):
    """A row for each segment of one test. `checks` holds those that fired for the whole of it."""

    checks: tuple[Check, ...]
    _assumptions: Assumptions
    _planned: HostArray | None
    _decision: Decision[HostArray]

    @cached_property
    def whole(self) -> Result:
        """The decision for all segments together, with all its checks."""
        observed = self._experiments[0].observed
        pooled = observed.whole or observed
        return decide_one(
            experiments.one_campaign(pooled, self._assumptions), self._sources, self._planned
        )

    def report(self, output: PathLike = "report.html", *, audience: float | None = None) -> Path:
        """The page of `Result.report`, with a table of the segments."""
        whole = replace(self.whole, checks=tuple(dict.fromkeys([*self.whole.checks, *self.checks])))
        return whole._report(
            output, audience, rows.segment_rows(self._experiments[0], self._decision)
        )


def _answer(
    experiment: Experiment, details: bool, shared: Sequence["Finding"] = ()
) -> tuple[Decision[HostArray], rows.Piece]:
    from jaxregret.analysis import checks
    from jaxregret.analysis.details import details_of, slopes_of
    from jaxregret.analysis.methods import EXACT

    observed, decision = experiment.observed, EXACT.decide(experiment.campaigns)
    columns = rows.decision_columns(observed.actions, decision)
    if details:
        found = details_of(experiment.campaigns, decision, EXACT)
        slopes = slopes_of(experiment.campaigns, experiment.shape_follows, EXACT)
        columns |= rows.detail_columns(experiment, decision, found, slopes)
        columns |= rows.window_columns(observed)
        columns |= rows.shape_columns(decision, checks.at_other_shapes(experiment))
    fired = [*checks.findings(experiment, decision), *shared]
    columns["checks"] = checks.as_column(fired, len(decision.best))
    counts = {} if observed.whole is None else rows.count_columns(observed)
    return decision, rows.piece(experiment, decision.status, columns, counts=counts)


def decide_segments(
    observed: Observed,
    assumptions: Assumptions,
    sources: Sequence[Path],
    planned: HostArray | None,
    details: bool,
    output: PathLike | None,
) -> Segments:
    """Decide each segment. Their rows are few, so they are kept even where they are written."""
    experiment = experiments.segments(observed, assumptions)

    from jaxregret.analysis.checks import as_checks, uneven_segments, whole_test

    shared = [*uneven_segments(observed), *whole_test(observed)]
    checks = told([*split_checks(experiment, planned), *as_checks(shared)])
    decision, piece = _answer(experiment, details, shared)
    fields = gather([piece], piece.rows, output)
    fields["_kept"] = [piece.columns]
    return Segments(
        **fields,
        checks=checks,
        _sources=sources,
        _experiments=[experiment],
        _assumptions=assumptions,
        _planned=planned,
        _decision=decision,
    )


@public
def analyze_batch(
    data: Data,
    *,
    details: bool = False,
    output: PathLike | None = None,
    by: Names | None = None,
    **options: Unpack[Options],
) -> Batch:
    """Decide many campaigns. A bad one gets its reason in `status`, and harms no other.

    Args:
        data: A table or a frame with a row a campaign, JSON Lines, or a list of dicts.
        details: Add the gain's interval, the error and the sensitivities.
        output: Write the rows to this .csv, .parquet or .jsonl file in place of keeping them.

    The other keywords are those of `analyze`.

    >>> test = dict(n_control=900, conversions_control=[90] * 30, n_test=900, conversions_test=[90] * 45)
    >>> batch = analyze_batch([test | {"unit_cost": 1}, test | {"unit_cost": 2}])
    >>> [row["best_action"] for row in batch.to_dicts()]
    ['send', 'dont_send']
    """
    sources = check_files(inputs(data, options), output)
    assumptions = experiments.assumptions_of(options)
    if columns := names(by):
        observed = experiments.read_test(data, options, assumptions, columns)
        return decide_segments(observed, assumptions, sources, None, details, output)
    kept: list[Experiment] = []

    def pieces(runs: Iterable[Experiment]) -> Iterator[rows.Piece]:
        for experiment in runs:
            if output is None:
                kept.append(experiment)
            yield _answer(experiment, details)[1]

    with (
        experiments.open_campaigns(data, options, assumptions) as (runs, length),
        # A stream of unknown length may block, and a thread that waits on it could not be ended.
        closing(read_ahead(runs) if length else runs) as runs,
    ):
        return Batch(**gather(pieces(runs), length, output), _sources=sources, _experiments=kept)
