"""Many campaigns' results as the columns of an output table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxregret.files.inputs import Inputs
from jaxregret.files.writing import Coded, beside
from jaxregret.model.records import Decision, Details, Numbers, Status


def _pick(column: Any, index: Numbers | None) -> Any:
    if index is None:
        return column
    return [column[at] for at in index.tolist()] if isinstance(column, list) else column.take(index)


def _blank(column: Any, bad: Numbers) -> Any:
    if isinstance(column, Coded):
        return column._replace(codes=np.where(bad, -1, column.codes))
    if column.dtype == bool:
        return np.ma.masked_array(column, bad)
    return np.where(bad, np.nan, column)


def table(
    inputs: Inputs,
    status: Numbers,
    results: Mapping[str, Any],
    settings: Mapping[str, Numbers] = {},
    index: Numbers | None = None,
) -> tuple[dict[str, Any], int]:
    """The output columns around `results`, and the number of rows that have no answer.

    `index` gives each row's campaign, where rows and campaigns differ.
    """
    campaign = np.arange(len(status)) if index is None else index
    bad = (status != Status.OK) | np.isin(campaign, list(inputs.faults))
    # One reason serves all of a campaign's rows that share a status.
    causes, codes = np.unique(campaign[bad] * len(Status) + status[bad], return_inverse=True)
    reasons = [
        f"row {inputs.rows[at]}: {' '.join(inputs.faults.get(at, [])) or Status(code).message}"
        for at, code in (divmod(cause, len(Status)) for cause in causes.tolist())
    ]
    statuses = np.zeros(len(status), np.int32)
    statuses[bad] = codes + 1
    answers = {name: _blank(column, bad) if reasons else column for name, column in results.items()}
    own = {**settings, **answers, "status": Coded(statuses, ["ok", *reasons])}

    def carried(columns: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _pick(column, index) for name, column in beside(columns, own).items()}

    return carried(inputs.labels) | own | carried(inputs.passed), int(bad.sum())


def by_action(inputs: Inputs, stem: str, values: Numbers) -> dict[str, Numbers]:
    """A column for each action. The send / don't-send form puts `send` first."""
    columns = [(f"{stem}_{action}", values[:, at]) for at, action in enumerate(inputs.actions)]
    return dict(columns[::-1] if inputs.is_pair else columns)


def decision_columns(inputs: Inputs, decision: Decision) -> dict[str, Any]:
    """The columns that `batch` and `sweep` share."""
    profit = decision.expected_profit
    columns = {
        "best_action": Coded(decision.best, inputs.actions),
        **by_action(inputs, "regret", decision.regret),
    }
    if inputs.is_pair:
        return columns | {
            "prob_send_best": decision.prob_best[:, 1],
            "expected_gain": profit[:, 1] - profit[:, 0],
        }
    return (
        columns
        | by_action(inputs, "prob_best", decision.prob_best)
        | by_action(inputs, "gain", profit - profit[:, :1])
    )


def detail_columns(inputs: Inputs, decision: Decision, details: Details) -> dict[str, Any]:
    """The columns that `--details` adds."""
    figures = {
        "gain_low": details.gain_interval[..., 0],
        "gain_high": details.gain_interval[..., 1],
        "break_even_cost": details.break_even_cost,
    }
    slopes = {name: values for name, values in details.slopes.items() if name != "rate_shape"}
    slopes["rate_shape"] = np.where(
        inputs.shape_follows[:, None], np.nan, details.slopes["rate_shape"]
    )
    by_sd = (
        np.full_like(details.cost_slopes, np.nan)
        if details.cost_sd_slopes is None
        else details.cost_sd_slopes
    )
    columns = {}
    if inputs.is_pair:
        columns = {name: values[:, 1] for name, values in figures.items()}
        slopes = {"unit_cost": details.cost_slopes[..., 1], "unit_cost_sd": by_sd[..., 1]} | slopes
    else:
        for name, values in (figures | {"turning_cost": details.turning_cost}).items():
            columns |= by_action(inputs, name, values)
        for stem, values in (("cost", details.cost_slopes), ("cost_sd", by_sd)):
            slopes |= {f"{stem}_{name}": values[..., at] for at, name in enumerate(inputs.actions)}
    columns["error"] = decision.error
    for name, values in slopes.items():
        columns |= {
            f"{key}_{name}": column
            for key, column in by_action(inputs, "sensitivity", values).items()
        }
    return columns
