"""`jaxregret sweep`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from jaxregret.cli import options
from jaxregret.cli.loading import Loader
from jaxregret.cli.runtime import chart_form, finish_rows, progress, protect, start_jax
from jaxregret.errors import InputError, listed, nearest, quoted
from jaxregret.files.inputs import COST, POSITIVE, SETTINGS, Inputs, Rule
from jaxregret.files.writing import Coded, table_writer, whole_file
from jaxregret.model.names import position
from jaxregret.model.records import Numbers, Status
from jaxregret.model.settings import NAMES, check_names
from jaxregret.report import rows
from jaxregret.report.outcome import Axis

_STEPS = Rule("a whole number from 2 to 1e7", 2, 1e7, whole=True)
_RULES = SETTINGS | {
    "prior_mean": Rule("a number between 0 and 1", 0, 1 - 1e-15, exclusive=True),
    "prior_strength": POSITIVE,
}
_MOST_POINTS, _MOST_PLOTTED = 10**12, 10**6
_SEARCHES_AT_ONCE = 256

_EPILOG = """\b
Examples:
  jaxregret sweep input.json --vary unit_cost=0:0.6:31 --plot sweep.svg
  jaxregret sweep campaigns.csv --vary alpha=0.5:50:20:log -o sweep.parquet
  jaxregret sweep input.json --vary unit_cost=0,0.5 --vary beta=1,1000 --worst-case
"""


def _axis(name: str, text: str) -> Axis:
    if name not in NAMES and not name.startswith("cost:"):
        raise InputError(
            f"--vary cannot vary {quoted(name)}.{nearest(name, NAMES)} It takes {listed(NAMES)} "
            "and cost:ARM."
        )
    value = partial(options.number, rule=_RULES.get(name, COST), what=f"A value of {name}")
    match text.split(":"):
        case [listing]:
            return Axis(name, np.array([value(part) for part in listing.split(",")]))
        case [low, high, steps, *log] if log in ([], ["log"]):
            count = int(options.number(steps, _STEPS, f"The number of values of {name}"))
            if log and min(value(low), value(high)) <= 0:
                raise InputError(f"{name} is {quoted(text)}, but a log range must be above 0.")
            values = (np.geomspace if log else np.linspace)(value(low), value(high), count)
            # A range should hold 0.3, not 0.30000000000000004.
            return Axis(
                name,
                np.char.mod("%.14g", values).astype(float) if count < 1e5 else values,
                bool(log),
            )
    raise InputError(
        f"{name} is {quoted(text)}, but must be a list such as 0,0.1 or a range such as 1:50:20 or "
        "1:50:20:log."
    )


def _keyed(axes: Sequence[Axis], inputs: Inputs) -> dict[str, Axis]:
    """The axes by the library's names, in which an arm is a number."""
    keyed = {
        f"cost:{position(axis.name[5:], inputs.actions, '--vary')}"
        if axis.name.startswith("cost:")
        else axis.name: axis
        for axis in axes
    }
    try:
        check_names(keyed, len(inputs.actions))
    except ValueError as error:
        raise InputError(f"--vary: {error}") from None
    return keyed


class _Average:
    """The mean regret over campaigns at each point of the grid, for the chart."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes, self.shape = axes, tuple(len(axis.values) for axis in axes)
        if len(axes) > 2 or min(self.shape) < 2 or math.prod(self.shape) > _MOST_PLOTTED:
            raise InputError(
                "--plot needs one or two --vary, each with two values or more, and at most "
                f"{_MOST_PLOTTED:,} points."
            )
        self.actions: tuple[str, ...] = ()
        self.rows = 0

    def add(self, actions: tuple[str, ...], regret: Numbers, answered: Numbers) -> None:
        if not self.actions:
            self.actions, self.sums = actions, np.zeros((math.prod(self.shape), len(actions) + 1))
        if actions != self.actions:
            raise InputError("--plot needs campaigns that all have the same arms.")
        points = (self.rows + np.flatnonzero(answered)) % len(self.sums)
        np.add.at(self.sums, points, np.column_stack([regret[answered], np.ones(len(points))]))
        self.rows += len(regret)

    def chart(self, form: str) -> bytes:
        from jaxregret.report import sweep_charts
        from jaxregret.report.drawing import render

        if not self.sums.any():
            raise InputError("No point of the sweep has an answer, so there is nothing to plot.")
        with np.errstate(invalid="ignore"):
            regret = (self.sums[:, :-1] / self.sums[:, -1:]).reshape(*self.shape, -1)
        unit = (
            "regret (money per customer)"
            if self.rows == len(self.sums)
            else "regret per customer,\nmean of campaigns"
        )
        draw: Any = sweep_charts.regret_curves if len(self.axes) == 1 else sweep_charts.regret_map
        return render(lambda axes: draw(axes, *self.axes, regret, self.actions, unit), form, 4.4)


def _grid_rows(
    inputs: Inputs, axes: Mapping[str, Axis], average: _Average | None
) -> Iterator[tuple[dict[str, Any], int]]:
    from jaxregret.analysis.grid import sweep_campaigns

    values = {key: axis.values for key, axis in axes.items()}
    for index, settings, decision in sweep_campaigns(
        inputs.campaigns, inputs.shape_follows, values
    ):
        if average is not None:
            average.add(
                inputs.actions,
                decision.regret,
                (decision.status == Status.OK) & ~np.isin(index, list(inputs.faults)),
            )
        named = {axes[key].name: column for key, column in settings.items()}
        yield rows.table(
            inputs, decision.status, rows.decision_columns(inputs, decision), named, index
        )


def _worst_rows(inputs: Inputs, axes: Mapping[str, Axis]) -> Iterator[tuple[dict[str, Any], int]]:
    from jaxregret.analysis.worst import as_box, search_box
    from jaxregret.batch.campaigns import take

    try:
        box = as_box(
            {key: axis.values for key, axis in axes.items()},
            [key for key, axis in axes.items() if axis.log],
        )
    except ValueError as error:
        raise InputError(f"--worst-case: {error}") from None
    for start in range(0, len(inputs.rows), _SEARCHES_AT_ONCE):
        index = np.arange(start, min(start + _SEARCHES_AT_ONCE, len(inputs.rows)))
        found = search_box(box, *take((inputs.campaigns, inputs.shape_follows), index))
        columns = {
            "best_action": Coded(found.best, inputs.actions),
            "turns": found.turns_to >= 0,
            "turns_to": Coded(found.turns_to, inputs.actions),
            **{f"nearest_{axis.name}": found.nearest[key] for key, axis in axes.items()},
            **rows.by_action(inputs, "max_regret", found.max_regret),
            "minimax_action": Coded(found.minimax, inputs.actions),
        }
        yield rows.table(inputs, found.status, columns, index=index)


@click.command(epilog=_EPILOG)
@click.argument("file", type=options.PATH)
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="NAME=VALUES",
    help="An input, and a list (0,0.1,0.2) or a range (0.5:50:20, or 0.5:50:20:log).",
)
@options.output_option
@options.plot_option
@click.option(
    "--worst-case",
    is_flag=True,
    help="Search the whole box by gradient, and give a row a campaign.",
)
@options.campaign_options
def command(
    file: Path,
    *,
    vary: tuple[str, ...],
    output: Path | None,
    plot: Path | None,
    worst_case: bool,
    **loading: Any,
) -> int:
    """Decide every campaign at every point of a grid of costs and priors.

    FILE is one campaign, a batch or a customer table. NAME is unit_cost, cost:ARM, margin, a prior,
    or prior_mean or prior_strength: the Beta prior's mean, and its weight in customers.
    """
    axes = [_axis(*assignment) for assignment in options.assignments(vary, "--vary").items()]
    points = 1 if worst_case else math.prod(len(axis.values) for axis in axes)
    if points > _MOST_POINTS:
        raise InputError(
            f"The grid has {points:.2g} points, but the limit is {_MOST_POINTS:.0g}. Try "
            "--worst-case."
        )
    if plot and worst_case:
        raise InputError("--plot draws the grid, so it cannot go with --worst-case.")
    form, average = (chart_form(plot), _Average(axes)) if plot else ("", None)
    protect([file, loading["priors"]], output, plot)

    unanswered, varied = 0, {axis.name: float(axis.values[0]) for axis in axes}
    with table_writer(output) as write, Loader(**loading).many(file, varied) as source:
        with progress(source.length and source.length * points) as advance:
            for inputs in source.chunks:
                keyed = _keyed(axes, inputs)
                start_jax(accelerate=True)
                for columns, bad in (
                    _worst_rows(inputs, keyed) if worst_case else _grid_rows(inputs, keyed, average)
                ):
                    write(columns)
                    unanswered += bad
                    advance(len(columns["status"].codes))
        if plot and average:
            with whole_file(plot) as chart:
                chart.write(average.chart(form))
    return finish_rows(unanswered)
