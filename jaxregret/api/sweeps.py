"""Sweeps: every campaign at every point of a grid of costs and priors."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Unpack

import numpy as np

from jaxregret.api.experiments import assumptions_of, open_campaigns
from jaxregret.api.options import Options, check_files, inputs, public
from jaxregret.api.results import Chart, Tabular
from jaxregret.api.rows import Rows, gather
from jaxregret.caller import caller, option
from jaxregret.errors import InputError
from jaxregret.files.opening import Data, PathLike
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.experiment import Assumptions, Experiment
from jaxregret.model.observed import NO_PRICE, Actions
from jaxregret.model.settings import Axis, axes_of, by_position
from jaxregret.model.settings import Range as Range
from jaxregret.report import rows

if TYPE_CHECKING:
    from jaxregret.analysis.grid import MeanRegret

Vary: TypeAlias = Mapping[str, ArrayLike | Range]

_MOST_POINTS, _MOST_PLOTTED = 10**12, 10**6
_SEARCHES_AT_ONCE = 256


class _Grid:
    """The axes, and the mean regret over them for as long as it could be drawn."""

    def __init__(self, vary: Vary, worst_case: bool, plot: PathLike | None) -> None:
        self.axes, self.worst_case = axes_of(vary), worst_case
        self.shape = tuple(len(axis.values) for axis in self.axes)
        self.points = 1 if worst_case else math.prod(self.shape)
        self.actions: dict[Actions, None] = {}
        self.mean: MeanRegret | None = None
        self.is_drawable = (
            len(self.axes) <= 2 and min(self.shape) > 1 and 1 < self.points <= _MOST_PLOTTED
        )
        if self.points > _MOST_POINTS:
            raise InputError(
                f"The grid has {self.points:.2g} points, but the limit is {_MOST_POINTS:.0g}. Try "
                f"{option('worst_case', True)}."
            )
        if plot is not None:
            self.require_drawable()

    def require_drawable(self) -> None:
        if not self.is_drawable:
            raise InputError(
                f"{option('plot')} needs one or two inputs in {option('vary')}, each with two values "
                f"or more, at most {_MOST_PLOTTED:,} points, and no {option('worst_case', True)}."
            )

    def pieces(self, experiments: Iterable[Experiment]) -> Iterator[rows.Piece]:
        for experiment in experiments:
            observed = experiment.observed
            axes = by_position(self.axes, observed.actions.names, columns=observed.cost_columns)
            yield from (self._worst_cases if self.worst_case else self._points)(experiment, axes)

    def _points(self, experiment: Experiment, axes: Mapping[str, Axis]) -> Iterator[rows.Piece]:
        from jaxregret.analysis.grid import MeanRegret, sweep_campaigns

        actions = experiment.observed.actions
        if self.is_drawable and not self.actions:
            self.mean = MeanRegret(self.shape, len(actions.names))
        self.actions[actions] = None
        for index, settings, decision in sweep_campaigns(
            experiment.campaigns, experiment.shape_follows, axes
        ):
            named = {axes[key].name: column for key, column in settings.items()}
            columns = rows.decision_columns(actions, decision)
            piece = rows.piece(experiment, decision.status, columns, named, index)
            if self.mean is not None and len(self.actions) == 1:
                self.mean.add(decision.regret, piece.columns["status"].codes == 0)
            yield piece

    def _worst_cases(
        self, experiment: Experiment, axes: Mapping[str, Axis]
    ) -> Iterator[rows.Piece]:
        from jaxregret.analysis.worst import as_box, search_box
        from jaxregret.batch.campaigns import take

        box, count = as_box(axes), len(experiment.shape_follows)
        for start in range(0, count, _SEARCHES_AT_ONCE):
            index = np.arange(start, min(start + _SEARCHES_AT_ONCE, count))
            found = search_box(box, *take((experiment.campaigns, experiment.shape_follows), index))
            nearest = {axis.name: found.nearest[key] for key, axis in axes.items()}
            columns = rows.worst_case_columns(
                experiment.observed.actions, found._replace(nearest=nearest)
            )
            yield rows.piece(experiment, found.status, columns, index=index)

    def chart(self, sources: Sequence[Path]) -> Chart:
        from jaxregret.report.sweep_charts import sweep_chart

        self.require_drawable()
        if self.mean is None or len(self.actions) > 1:
            raise InputError(f"{option('plot')} needs campaigns that all have the same arms.")
        [actions], mean = self.actions, self.mean
        if np.isnan(regret := mean.values()).all():
            raise InputError("No point of the sweep has an answer, so there is nothing to plot.")
        return Chart(
            sweep_chart(self.axes, regret, actions.names, is_mean=mean.rows > self.points), sources
        )


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Sweep(Rows):
    """A row for each campaign and point of the grid, or for each campaign's worst case."""

    _grid: _Grid

    def plot(self) -> Chart:
        """Regret against one input, or a map of two. For several campaigns it is their mean."""
        return self._grid.chart(self._sources)


def _run(
    grid: _Grid,
    experiments: Iterable[Experiment],
    length: int | None,
    sources: Sequence[Path],
    output: PathLike | None,
    plot: PathLike | None,
    notes: Sequence[str] = (),
) -> Sweep:
    def pieces() -> Iterator[rows.Piece]:
        for piece in grid.pieces(experiments):
            yield piece._replace(notes=(*notes, *piece.notes))
        if plot is not None:
            grid.chart(sources).save(plot)  # Before the table is in place: both appear, or neither.

    return Sweep(
        **gather(pieces(), length and length * grid.points, output), _sources=sources, _grid=grid
    )


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Sweepable(Tabular):
    """A result that can be decided again under other settings."""

    _experiments: Sequence[Experiment]

    @public
    def sweep(
        self,
        vary: Vary,
        *,
        worst_case: bool = False,
        output: PathLike | None = None,
        plot: PathLike | None = None,
    ) -> Sweep:
        """Decide again, exactly, at every combination of the values. See `analyze_sweep`."""
        if not self._experiments:
            raise InputError(
                f"The campaigns were not kept, as their rows went to {option('output')}."
            )
        grid, sources = _Grid(vary, worst_case, plot), check_files(self._sources, output, plot)
        has_cost = Assumptions(varied={axis.name: 0 for axis in grid.axes}).has_cost
        if has_cost and self._experiments[0].is_unpriced:
            raise InputError(NO_PRICE.format(option("price")))
        length = sum(len(experiment.shape_follows) for experiment in self._experiments)
        return _run(grid, self._experiments, length, sources, output, plot)


def _replaced(assumptions: Assumptions) -> list[str]:
    """A note for each option of which a grid leaves nothing."""
    given = dict.fromkeys(assumptions.supplied, "set")
    given |= {key: "cost" for arm in assumptions.costs for key in ("unit_cost", f"cost:{arm}")}
    for keyword, values in (
        ("margin", assumptions.margins),
        ("order_cost", assumptions.order_costs),
    ):
        given |= {f"{keyword}:{arm}".removesuffix(":"): keyword for arm in values}
    return [
        f"The sweep replaces the {name} that {option(given[name])} gives."
        for name in assumptions.varied
        if name in given
    ]


@public
def analyze_sweep(
    data: Data,
    vary: Vary,
    *,
    worst_case: bool = False,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    **options: Unpack[Options],
) -> Sweep:
    """Decide one campaign or a batch at every combination of the values in `vary`.

    This is `analyze(data).sweep(vary)` in one pass, for data of any size. The data need not hold a
    cost that is varied. The other keywords are those of `analyze`.

    Args:
        vary: A list or a `Range` by name: `unit_cost`, `order_cost`, `margin`, a prior,
            `prior_mean`, `prior_strength`, `cost:ARM`, `order_cost:ARM`, `margin:ARM` or
            `cost_column:COLUMN`.
        worst_case: Search the whole box that the values span, and give a row a campaign.
        output: Write the rows to this file in place of keeping them.
        plot: Draw the regrets to an .svg or a .png file.
    """
    grid = _Grid(vary, worst_case, plot)
    sources = check_files(inputs(data, options), output, plot)
    assumptions = assumptions_of(options, {axis.name: float(axis.values[0]) for axis in grid.axes})
    notes = [] if worst_case else _replaced(assumptions)
    caller().tell(notes)
    with open_campaigns(data, options, assumptions) as (experiments, length):
        return _run(grid, experiments, length, sources, output, plot, notes)
