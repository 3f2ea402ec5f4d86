"""Many campaigns, or one test's segments, with a row each."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from jaxregret.api import experiments
from jaxregret.api.budgets import fund, needing_audience, with_audience
from jaxregret.api.options import Names, Options, check_budget, check_files, inputs, names, public
from jaxregret.api.presenting import Presentable
from jaxregret.api.result import Result, decide_one, split_checks, told
from jaxregret.api.rows import Rows, gather, read_ahead
from jaxregret.api.sweeps import Sweepable
from jaxregret.files.opening import Data, PathLike
from jaxregret.model.arrays import HostArray
from jaxregret.model.budget import BudgetUse, Funded
from jaxregret.model.experiment import Assumptions, Experiment
from jaxregret.model.observed import Observed
from jaxregret.model.outcome import Check
from jaxregret.model.policy import Policy
from jaxregret.model.records import Decision
from jaxregret.report import rows
from jaxregret.report.segments import policy_of

if TYPE_CHECKING:
    from jaxregret.analysis.checks import Finding


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Batch(Rows, Sweepable):
    """A row for each campaign. `budget` says what one has bought, where it was given."""

    budget: BudgetUse | None = None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Segments(Presentable, Batch):
    """A row for each segment of one test. `checks` holds those that fired for the whole of it."""

    checks: tuple[Check, ...]
    _assumptions: Assumptions
    _planned: HostArray | None
    _decision: Decision[HostArray]
    _funded: Funded | None

    @cached_property
    def whole(self) -> Result:
        """The decision for all segments together, with all its checks."""
        observed = self._experiments[0].observed
        pooled = observed.whole or observed
        return decide_one(
            experiments.one_campaign(pooled, self._assumptions), self._sources, self._planned
        )

    def _subject(self) -> tuple[Result, Policy]:
        return self._checked_whole, policy_of(self._experiments[0], self._decision, self._funded)

    @cached_property
    def _checked_whole(self) -> Result:
        return replace(self.whole, checks=tuple(dict.fromkeys([*self.whole.checks, *self.checks])))


def _decided(experiment: Experiment) -> Decision[HostArray]:
    from jaxregret.analysis.methods import EXACT

    return EXACT.decide(experiment.campaigns)


def _piece(
    experiment: Experiment,
    decision: Decision[HostArray],
    funded: Funded | None,
    details: bool,
    shared: Sequence["Finding"] = (),
) -> rows.Piece:
    from jaxregret.analysis import checks
    from jaxregret.analysis.details import details_and_slopes

    observed = experiment.observed
    columns = rows.decision_columns(observed.actions, decision)
    if funded:
        columns |= rows.budget_columns(observed.actions, funded)
    if details:
        found, slopes = details_and_slopes(experiment.campaigns, experiment.shape_follows, decision)
        columns |= rows.detail_columns(experiment, decision, found, slopes)
        columns |= rows.window_columns(observed)
        columns |= rows.shape_columns(decision, checks.at_other_shapes(experiment))
    fired = [*checks.findings(experiment, decision), *shared]
    columns["checks"] = checks.as_column(fired, len(decision.best))
    counts = {} if observed.whole is None else rows.count_columns(observed)
    return rows.piece(experiment, decision.status, columns, counts=counts)


def decide_segments(
    observed: Observed,
    assumptions: Assumptions,
    sources: Sequence[Path],
    planned: HostArray | None,
    details: bool,
    output: PathLike | None,
    budget: float | None,
    audience: float | None,
) -> Segments:
    """Decide each segment. Their rows are few, so they are kept even where they are written."""
    experiment = experiments.segments(with_audience(observed, audience), assumptions)

    from jaxregret.analysis.checks import as_checks, uneven_segments, whole_test

    shared = [*uneven_segments(observed), *whole_test(observed)]
    checks = told([*split_checks(experiment, planned), *as_checks(shared)])
    decision = _decided(experiment)
    funded = None if budget is None else fund([experiment], [decision], budget)[0]
    piece = _piece(experiment, decision, funded, details, shared)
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
        _funded=funded,
        budget=funded.use if funded else None,
    )


@public
def analyze_batch(
    data: Data,
    *,
    details: bool = False,
    output: PathLike | None = None,
    by: Names | None = None,
    budget: float | None = None,
    **options: Unpack[Options],
) -> Batch:
    """Decide many campaigns. A bad one gets its reason in `status`, and harms no other.

    Args:
        data: A table or a frame with a row a campaign, JSON Lines, or a list of dicts.
        details: Add the gain's interval, the error and the sensitivities.
        output: Write the rows to this .csv, .parquet or .jsonl file in place of keeping them.
        budget: The most to spend on all campaigns together. Each then needs an `audience`.

    The other keywords are those of `analyze`.

    >>> test = dict(n_control=900, conversions_control=[90] * 30, n_test=900, conversions_test=[90] * 45)
    >>> batch = analyze_batch([test | {"unit_cost": 1}, test | {"unit_cost": 2}])
    >>> [row["best_action"] for row in batch.to_dicts()]
    ['send', 'dont_send']
    """
    sources = check_files(inputs(data, options), output)
    assumptions, budget = experiments.assumptions_of(options), check_budget(budget)
    if columns := names(by):
        observed = experiments.read_test(data, options, assumptions, columns)
        return decide_segments(observed, assumptions, sources, None, details, output, budget, None)
    kept: list[Experiment] = []

    def pieces(
        answers: Iterable[tuple[Experiment, Decision, Funded | None]],
    ) -> Iterator[rows.Piece]:
        for answer in answers:
            if output is None:
                kept.append(answer[0])
            yield _piece(*answer, details)

    with (
        experiments.open_campaigns(
            data, options, assumptions, needs_audience=budget is not None
        ) as (runs, length),
        # A stream of unknown length may block, and a thread that waits on it could not be ended.
        closing(read_ahead(runs) if length else runs) as runs,
    ):
        if budget is None:
            found, use = pieces((run, _decided(run), None) for run in runs), None
        else:
            every = list(map(needing_audience, runs))
            decisions = list(map(_decided, every))
            shared = fund(every, decisions, budget)
            found, use = pieces(zip(every, decisions, shared, strict=True)), shared[0].use
        return Batch(
            **gather(found, length, output), budget=use, _sources=sources, _experiments=kept
        )
