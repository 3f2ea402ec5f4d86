"""The steps of `jaxregret cost`. Each imports JAX or the table reader only when it runs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxregret.cli.runtime import say
from jaxregret.files.writing import Coded, beside

if TYPE_CHECKING:
    from jaxregret.cost.forecaster import Forecaster
    from jaxregret.files.cost_table import History, NewRows

_DOUBTS = {
    "missing": "a missing value, so no forecast and no part in the budget",
    "unseen": "a category that the history lacks, so a forecast for an average one",
    "outside": "a value outside the history's range, so an extrapolated forecast",
}


def new_rows(
    path: Path, history: "History", decimal: str | None, *, keep: bool = False
) -> tuple["NewRows", Any]:
    """A file's rows and, if they are to be written again, all its columns."""
    from jaxregret.files.cost_table import read_new_rows
    from jaxregret.files.tables.table import open_table

    with open_table(path) as table:
        rows = read_new_rows(table, history.features, decimal)
        kept = table.all_columns() if keep else None
    for doubt, words in _DOUBTS.items():
        if count := getattr(rows, doubt).sum():
            say([f"{path.name}: {count:,} of the rows have {words}."])
    return rows, kept


def write_forecasts(
    write: Callable[[Any], None],
    model: "Forecaster",
    rows: "NewRows",
    kept: dict[str, Any],
    level: float,
) -> None:
    """Each new row, with its forecast and any doubt about it."""
    figures = np.full((4, len(rows.missing)), np.nan)
    figures[:, ~rows.missing] = model.forecast(rows.columns, np.flatnonzero(~rows.missing), level)
    doubt = np.select([getattr(rows, doubt) for doubt in _DOUBTS], [1, 2, 3], 0)
    own = {
        "forecast": figures[0],
        "lower": figures[2],
        "upper": figures[3],
        "status": Coded(doubt, ["ok", *_DOUBTS.values()]),
    }
    write(beside(kept, own) | own)


def chart(
    model: "Forecaster", history: "History", at: int, held_out: Any, level: float, form: str
) -> bytes:
    """The cost against feature `at`, with the others at their medians."""
    from jaxregret.report.cost_chart import cost_chart

    name, values, levels = history.features[at]
    x = np.linspace(values.min(), values.max(), 200) if levels is None else np.arange(len(levels))
    usual = [
        np.median(other.values) if other.levels is None else np.bincount(other.values).argmax()
        for other in history.features
    ]
    columns = [x if other == at else np.full(len(x), value) for other, value in enumerate(usual)]
    expected, single = (
        model.forecast(columns, np.arange(len(x)), level, noise=noise) for noise in (False, True)
    )
    return cost_chart(
        name, levels, x, expected, single, (values[held_out], history.cost[held_out]), level, form
    )


def fit(
    history: "History",
    rates: dict[int, Any],
    share: float,
    seed: int,
    level: float,
    **form: Any,
) -> tuple["Forecaster", Any, dict[str, Any]]:
    """The fit to every row, the rows that were held out, and what is printed of both."""
    from jaxregret.cost import summaries
    from jaxregret.cost.design import Feature
    from jaxregret.cost.forecaster import Forecaster, specify

    features, cost = [Feature(*column) for column in history.features], history.cost
    columns = [feature.values for feature in features]
    shuffled = np.random.default_rng(seed).permutation(len(cost))
    held_out, training = np.split(shuffled, [min(round(share * len(cost)), len(cost) - 3)])
    specification = specify(features, cost, training, **form)
    model = Forecaster(specification, columns, cost, np.arange(len(cost)), rates)
    output: dict[str, Any] = {"rows": len(cost), "rows_left_out": history.left_out, "level": level}
    output |= summaries.parameters(model, [feature.name for feature in features], level)
    output["holdout"] = None
    if len(held_out):
        trial = Forecaster(specification, columns, cost, np.sort(training), rates)
        output["holdout"] = summaries.holdout(
            trial.forecast(columns, held_out, level), cost[held_out], cost[training].mean()
        )

    notes = [f"Left out {history.left_out:,} rows with a missing value."] * bool(history.left_out)
    if model.is_exact:
        risk = (
            "show only the rates' sds"
            if any(rate.sd for rate in rates.values())
            else "carry no information about risk"
        )
        notes.append(f"The cost is an exact function of the features, so the intervals {risk}.")
    if model.undetermined:
        notes.append(
            "Some features are constant, repeat one another, or outnumber the rows. The prior "
            "decides how they share the cost, so their own intervals are wide; forecasts for rows "
            "like these are unharmed."
        )
    say(notes)
    return model, held_out, output
