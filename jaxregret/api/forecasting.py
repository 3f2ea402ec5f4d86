"""`forecast_cost`: what engaging a customer will cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxregret.api import options
from jaxregret.api.options import Decimal, Names, public, refuse_without
from jaxregret.api.results import Chart, FrozenDict, Tabular
from jaxregret.caller import caller, option
from jaxregret.cost.results import Budget, Estimate, Holdout, ModelForm
from jaxregret.errors import InputError, listed, money, within
from jaxregret.files.opening import Data, Format, PathLike, open_table
from jaxregret.files.writing import records
from jaxregret.model.columns import Coded, Columns, beside
from jaxregret.model.names import position
from jaxregret.model.records import Cost
from jaxregret.model.rules import AMOUNT, POSITIVE, Rule
from jaxregret.report.display import Display
from jaxregret.report.json_values import plain

if TYPE_CHECKING:
    from jaxregret.cost.study import Study
    from jaxregret.files.cost_table import History, NewRows

_LEVEL = Rule("a number from 0.5 to 0.999", 0.5, 0.999, percent_up_to=0.999)
_HOLDOUT = Rule("a number from 0 to 0.9", 0, 0.9, percent_up_to=0.9)
_FEW_MISSING = 0.02  # The share of the rows that a total may lack beside a budget.
_DOUBTS = {
    "missing": "a missing value, so no forecast and no part in the budget",
    "unseen": "a category that the history lacks, so a forecast for an average one",
    "outside": "a value outside the history's range, so an extrapolated forecast",
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CostForecast(Tabular):
    """A cost model, and with `predict` its forecasts. The fields are the keys of `docs/cost.md`.

    It has a row for each new row or, without those, for each coefficient. With a `baseline` it can
    be given as a `cost` to `analyze`.
    """

    rows: int
    rows_left_out: int
    level: float
    model: ModelForm
    coefficients: Mapping[str, Estimate]
    sigma: Estimate
    holdout: Holdout | None
    budget: Budget | None
    mean_cost: Cost[float] | None
    unit_cost: Cost[float] | None
    _study: "Study"
    _new: "NewRows | None"

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `jaxregret cost` prints."""
        keys = ["rows", "rows_left_out", "level", "model", "coefficients", "sigma", "holdout"]
        keys += [key for key in ("budget", "mean_cost", "unit_cost") if getattr(self, key)]
        return plain({key: getattr(self, key) for key in keys})

    def plot(self, feature: str) -> Chart:
        """The cost against one feature, with the others at their medians."""
        from jaxregret.report.cost_chart import cost_chart

        at = position(str(feature), [known.name for known in self._study.features], "feature")
        name, _, levels = self._study.features[at]
        return Chart(cost_chart(name, levels, *self._study.curve(at), self.level), self._sources)

    def _coefficients(self) -> Columns:
        mean, sd, intervals = zip(*self.coefficients.values(), strict=True)
        lower, upper = np.transpose(intervals)
        figures = {"mean": np.array(mean), "sd": np.array(sd), "lower": lower, "upper": upper}
        return {"term": list(self.coefficients), **figures}

    def _parts(self) -> Sequence[Columns]:
        if (new := self._new) is None:
            return [self._coefficients()]
        mean, _, lower, upper = self._study.forecasts(new.columns, ~new.missing)
        doubt = np.select([getattr(new, doubt) for doubt in _DOUBTS], [1, 2, 3], 0)
        own = {
            "forecast": mean,
            "lower": lower,
            "upper": upper,
            "status": Coded(doubt, ["ok", *_DOUBTS.values()]),
        }
        return [beside(new.cells, own) | own]

    def _display(self) -> Display:
        title = f"A {self.model.mean} model of {self.rows:,} rows, with {self.level:.0%} intervals."
        for first, second in self.model.pairs:
            title += f" What {first} costs depends on {second}."
        if self.budget is not None:
            low, high = map(money, self.budget.interval)
            title += f" The {self.budget.rows:,} new rows cost {money(self.budget.mean)} ({low} to {high})."
        if self.unit_cost is not None:
            title += f" That is {money(self.unit_cost.mean)} each above the baseline."
        return Display(title, list(records(self._coefficients())), self.notes)


def _about_gaps(names: Sequence[str]) -> str:
    return (
        f"Values are missing in {listed(names)}. Fill them in, with 0 where a blank means none, or "
        f"name the columns to use with {option('features')}."
    )


def _new_rows(
    keyword: str, data: Data, history: "History", form: Format, notes: list[str]
) -> "NewRows":
    from jaxregret.files.cost_table import read_new_rows

    with within(option(keyword)), open_table(data, form) as table:
        rows = read_new_rows(table, history.features)
    for doubt, words in _DOUBTS.items():
        if count := getattr(rows, doubt).sum():
            notes.append(f"{count:,} of the rows in {option(keyword)} have {words}.")
    if rows.gaps:
        notes.append(_about_gaps(rows.gaps))
    return rows


@public
def forecast_cost(
    data: Data,
    *,
    target: str | None = None,
    rate: Mapping[str, float | Cost | tuple[float, float]] | None = None,
    features: Names | None = None,
    model: Literal["auto", "linear"] | None = None,
    coefficient_sd: float | None = None,
    level: float = 0.94,
    holdout: float = 0.2,
    seed: int | None = None,
    predict: Data | None = None,
    output: PathLike | None = None,
    budget: float | None = None,
    baseline: Data | None = None,
    plot: PathLike | None = None,
    feature: str | None = None,
    decimal: Decimal | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> CostForecast:
    """Learn what a customer costs from what the customer does, by exact Bayesian regression.

    Args:
        data: The history: a table or a frame with a row a customer. Text columns are categories.
        target: The column of costs. Without one, `rate` gives the cost of a unit of each feature.
        features: The columns to forecast from. The default is all others but ids.
        model: `"auto"`, the default, finds bends, pairs of features and uneven noise.
        coefficient_sd: The prior sd of a standardised coefficient; by default 2.5 times the cost's.
        level: The probability in each interval.
        holdout: The share of the rows that tests the forecasts, drawn by `seed` (0).
        predict: New rows to forecast, which `output` writes to a file.
        budget: A limit for their total: the chance of exceeding it, and the customers it pays for.
        baseline: Customers who got no campaign, or `"none"` if those cost nothing. It gives
            `unit_cost`, the extra cost that a decision needs.
        plot: Draw the cost against `feature` to an .svg or a .png file.
    """
    from jaxregret.files.cost_table import read_history

    given = {
        name: options.uncertain(value, option("rate"))
        for name, value in options.by_name(rate, "rate").items()
    }
    if given and target is not None:
        raise InputError(
            f"{option('rate')} builds a cost where there is none, so it cannot go with {option('target')}."
        )
    if predict is None:
        refuse_without(option("predict"), output=output, budget=budget, baseline=baseline)
    if (plot is None) != (feature is None):
        raise InputError(f"{option('plot')} and {option('feature')} go together.")
    auto = options.choice(model, ["auto", "linear"], "model") != "linear" and not given
    level, holdout = (
        _LEVEL.check(level, option("level")),
        _HOLDOUT.check(holdout, option("holdout")),
    )
    budget = options.number(budget, AMOUNT, "budget")
    coefficient_sd = options.number(coefficient_sd, POSITIVE, "coefficient_sd")
    notes = []
    if given and (model == "auto" or coefficient_sd):
        notes.append(
            f"Rates fix the model, so {option('model')} and {option('coefficient_sd')} have no effect."
        )
    if seed is not None and not holdout and not auto:
        notes.append(f"No rows are drawn, so {option('seed')} has no effect.")
    seed = options.whole(seed, options.SEED, "seed", 0)
    unmailed = None if isinstance(baseline, str) and baseline == "none" else baseline
    sources = options.check_files([data, predict, unmailed], output, plot)

    form = options.table_format(decimal, sheet, encoding)
    with open_table(data, form) as table:
        chosen = None if features is None else options.names(features)
        history = read_history(
            table, target, chosen, {name: mean for name, (mean, _) in given.items()}
        )
        notes += table.all_notes()
    if feature is not None:
        position(str(feature), [column.name for column in history.features], "feature")
    new, control = (
        None if rows is None else _new_rows(keyword, rows, history, table.shared_format, notes)
        for keyword, rows in (("predict", predict), ("baseline", unmailed))
    )
    if budget is not None and new is not None and new.missing.mean() > _FEW_MISSING:
        raise InputError(
            f"{new.missing.sum():,} of the {len(new.missing):,} rows in {option('predict')} have no "
            f"forecast, so their total cannot be held against a {option('budget')}. "
            f"{_about_gaps(new.gaps)}"
        )
    if history.left_out:
        notes += [
            f"Left out {history.left_out:,} rows with a missing value.",
            _about_gaps(history.gaps),
        ]
    notes = list(dict.fromkeys(notes))
    caller().tell(notes)

    from jaxregret.cost.study import Study

    rates = {
        history.rated[name]: (mean, float(np.nan_to_num(sd))) for name, (mean, sd) in given.items()
    }
    study = Study(
        history.features,
        history.cost,
        rates,
        level,
        holdout,
        seed,
        auto=auto,
        coefficient_sd=coefficient_sd,
    )
    caller().tell(study.notes)
    total, base = (
        None if rows is None else study.total(rows.columns, ~rows.missing)
        for rows in (new, control)
    )
    result = CostForecast(
        rows=len(history.cost),
        rows_left_out=history.left_out,
        level=level,
        model=study.form(),
        coefficients=FrozenDict(study.coefficients()),
        sigma=study.sigma(),
        holdout=study.holdout(),
        budget=None if total is None else study.budget(total, budget),
        mean_cost=None if total is None else study.average_cost(total),
        unit_cost=None if total is None or baseline is None else study.average_cost(total, base),
        notes=(*notes, *study.notes),
        _sources=sources,
        _study=study,
        _new=new,
    )
    if plot is not None:
        result.plot(str(feature)).save(plot)
    if output is not None:
        result.write(output)
    return result
