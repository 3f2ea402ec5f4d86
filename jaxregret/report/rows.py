"""Results as the columns of an output table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.errors import quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.budget import Funded
from jaxregret.model.columns import Coded, Columns, beside
from jaxregret.model.experiment import Experiment
from jaxregret.model.observed import Actions, Observed
from jaxregret.model.outcome import Details, Outcome, Slopes, WorstCase
from jaxregret.model.policy import TargetRule
from jaxregret.model.records import Decision, Status

Named = dict[Any, Any]  # Columns by their name, or by its parts.


class Piece(NamedTuple):
    """Consecutive rows: their columns, their number, how many have no answer, and what was assumed."""

    columns: Columns
    rows: int
    unanswered: int
    notes: Sequence[str]


def _pick(column: Any, index: HostArray | None) -> Any:
    if index is None:
        return column
    return [column[at] for at in index.tolist()] if isinstance(column, list) else column.take(index)


def _blank(column: Any, bad: HostArray) -> Any:
    if isinstance(column, Coded):
        return column._replace(codes=np.where(bad, -1, column.codes))
    if column.dtype == bool:
        return np.ma.masked_array(column, bad)
    return np.where(bad, np.nan, column)


def unanswered(experiment: Experiment, status: HostArray, campaign: HostArray) -> HostArray:
    """Which rows have no answer, given each one's status and campaign."""
    return (status != Status.OK) | np.isin(campaign, list(experiment.faults))


def reason(experiment: Experiment, campaign: int, status: int) -> str:
    """Why a campaign has no answer."""
    if faults := experiment.faults.get(campaign):
        return " ".join(faults)
    if status == Status.INVALID_COST and experiment.campaigns.has_own_margins:
        # Every input was checked. Only a sweep of the margin can have left an arm without one.
        margins = experiment.campaigns.margin[campaign]
        arm, discount = (
            experiment.observed.actions.arm_names[margins.argmin()],
            margins[0] - margins.min(),
        )
        return f"{quoted(arm)} has a discount of {100 * discount:.4g}%, and the margin must be above that"
    return Status(status).message


def piece(
    experiment: Experiment,
    status: HostArray,
    results: Named,
    settings: Mapping[str, HostArray] = {},
    index: HostArray | None = None,
    counts: Mapping[Any, HostArray] = {},
) -> Piece:
    """The output columns around `results`. `index` gives each row's campaign, where they differ."""
    campaign = np.arange(len(status)) if index is None else index
    observed, bad = experiment.observed, unanswered(experiment, status, campaign)
    # One reason serves all of a campaign's rows that share a status.
    causes, codes = np.unique(campaign[bad] * len(Status) + status[bad], return_inverse=True)
    reasons = [
        f"row {observed.rows[at]}: {reason(experiment, at, code)}"
        for at, code in (divmod(cause, len(Status)) for cause in causes.tolist())
    ]
    statuses = np.zeros(len(status), np.int32)
    statuses[bad] = codes + 1
    answers = {name: _blank(column, bad) if reasons else column for name, column in results.items()}
    own = {
        **settings,
        **_spelled({**answers, **counts}),
        "status": Coded(statuses, ["ok", *reasons]),
    }

    def carried(columns: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _pick(column, index) for name, column in beside(columns, own).items()}

    columns = carried(observed.labels) | own | carried(observed.passed)
    return Piece(columns, len(status), int(bad.sum()), experiment.notes)


def by_action(actions: Actions, stem: str, values: HostArray, *rest: str) -> Named:
    """A column for each action."""
    return {(stem, name, *rest): column for name, column in actions.keyed(values.T).items()}


def _spelled(columns: Named) -> dict[str, Any]:
    """Names from their parts. Colons join those that would clash, as `gain_low` of x and `gain` of low_x."""
    spelled = {}
    for parts, column in columns.items():
        name = parts if isinstance(parts, str) else "_".join(parts)
        name = ":".join(parts) if name in spelled else name
        while name in spelled:
            name += "_"
        spelled[name] = column
    return spelled


def decision_columns(actions: Actions, decision: Decision) -> Named:
    """The columns that `batch` and `sweep` share."""
    profit = decision.expected_profit
    columns = {
        "best_action": Coded(decision.best, actions.names),
        **by_action(actions, "regret", decision.regret),
    }
    if actions.is_pair:
        return columns | {
            "prob_send_best": decision.prob_best[:, 1],
            "expected_gain": profit[:, 1] - profit[:, 0],
        }
    return (
        columns
        | by_action(actions, "prob_best", decision.prob_best)
        | by_action(actions, "gain", profit - profit[:, :1])
    )


def detail_columns(
    experiment: Experiment, decision: Decision, details: Details, found: Slopes
) -> Named:
    """The columns that `--details` adds."""
    actions = experiment.observed.actions
    figures = {
        "gain_low": details.gain_interval[..., 0],
        "gain_high": details.gain_interval[..., 1],
        "break_even_cost": details.break_even_cost,
        "break_even_margin": details.break_even_margin,
    }
    if details.break_even_order_cost is not None:
        figures["break_even_order_cost"] = details.break_even_order_cost
    cost_columns = experiment.observed.cost_columns
    for name, prices in zip(cost_columns, details.break_even_prices, strict=True):
        figures[f"break_even_cost_column_{name}"] = prices
    slopes: Named = {name: values for name, values in found.shared.items() if name != "rate_shape"}
    slopes["rate_shape"] = np.where(
        experiment.shape_follows[:, None], np.nan, found.shared["rate_shape"]
    )
    by_arm = dict(found.by_arm)
    by_arm.setdefault("cost_sd", np.full_like(by_arm["cost"], np.nan))
    columns: Named = {}
    if actions.is_pair:
        columns = {name: values[:, 1] for name, values in figures.items()}
        slopes = {f"unit_{stem}": by_arm.pop(stem)[..., 1] for stem in ("cost", "cost_sd")} | slopes
    else:
        for name, values in (figures | {"turning_cost": details.turning_cost}).items():
            columns |= by_action(actions, name, values)
    for stem, values in by_arm.items():
        slopes |= {(stem, name): values[..., at] for at, name in enumerate(actions.arm_names)}
    for name, values in zip(cost_columns, found.by_column, strict=True):
        slopes["cost_column", name] = values
    columns["error"] = decision.error
    for name, values in slopes.items():
        columns |= by_action(
            actions, "sensitivity", values, *([name] if isinstance(name, str) else name)
        )
    return columns


def shape_columns(decision: Decision, at_shapes: Mapping[float, HostArray]) -> Named:
    """The best action's chance of being best at other shapes of the prices."""
    campaigns = np.arange(len(decision.best))
    return {
        ("prob_at_shape", f"{shape:g}"): chances[campaigns, decision.best]
        for shape, chances in at_shapes.items()
    }


def window_columns(observed: Observed) -> Named:
    """The days that each campaign's figures are for, and the share of their revenue that has come."""
    if not any(courses := observed.courses):
        return {}
    unknown = np.full(len(observed.actions.names), np.nan)
    shares = np.array([unknown if own is None else own.share_observed for own in courses])
    days = next(filter(None, courses)).window.days
    return {
        "window": np.array([days if own is None else own.days_covered for own in courses]),
        **by_action(observed.actions, "share_observed", shares),
    }


def count_columns(observed: Observed) -> Named:
    """Each arm's customers and buyers."""
    customers, buyers = (values.astype(np.int64) for values in observed.real[:2])
    return by_action(observed.actions, "customers", customers) | by_action(
        observed.actions, "buyers", buyers
    )


def worst_case_columns(actions: Actions, found: WorstCase) -> Named:
    """The columns of a search of a box."""
    return {
        "best_action": Coded(found.best, actions.names),
        "turns": found.turns_to >= 0,
        "turns_to": Coded(found.turns_to, actions.names),
        **{f"nearest_{name}": values for name, values in found.nearest.items()},
        **by_action(actions, "max_regret", found.max_regret),
        "minimax_action": Coded(found.minimax, actions.names),
    }


def action_columns(outcome: Outcome) -> Columns:
    """One decision with a row an action, the control first."""
    arms, (low, high) = outcome.arms, outcome.details.gain_interval.T
    return {
        "action": list(outcome.actions.names),
        "customers": arms.customers.astype(np.int64),
        "buyers": arms.buyers.astype(np.int64),
        "revenue": arms.revenue,
        "cost": outcome.campaign.cost,
        "expected_gain": outcome.gain,
        "gain_low": low,
        "gain_high": high,
        "prob_best": outcome.decision.prob_best,
        "regret": outcome.decision.regret,
    }


def budget_columns(actions: Actions, funded: Funded) -> Named:
    """The columns that a budget adds."""
    shares, gain, spend, audience, use = funded
    return {
        "audience": audience,
        "action": Coded(funded.actions, actions.names),
        **by_action(actions, "share", shares),
        "spend": audience * np.sum(shares * spend, axis=1),
        "total_gain": audience * np.sum(shares * gain, axis=1),
        "marginal_value": np.full(len(audience), use.marginal_value),
    }


def rule_columns(rules: Sequence[TargetRule]) -> Columns:
    """A row a rule."""
    figures = np.array([[rule.share, rule.gain, *rule.interval, rule.regret] for rule in rules])
    return {
        "rule": [rule.rule for rule in rules],
        "action": [rule.action for rule in rules],
        **dict(zip(("share", "gain", "gain_low", "gain_high", "regret"), figures.T, strict=True)),
    }


def listed_piece(passed: Columns, own: Columns, faults: Mapping[int, str]) -> Piece:
    """Rows of a list with their actions, or with the reason why they have none."""
    codes, texts = own["status"]
    codes[list(faults)] = len(texts) + np.arange(len(faults))
    columns = {**beside(passed, own), **own, "status": Coded(codes, [*texts, *faults.values()])}
    return Piece(columns, len(codes), len(faults), ())
