"""One campaign's decision, and all that can be asked of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxregret.api.options import PEOPLE, check_audience, choice
from jaxregret.api.presenting import Presentable
from jaxregret.api.results import Chart, FrozenDict
from jaxregret.api.sizing import FurtherTest, further_test
from jaxregret.api.sweeps import Sweepable
from jaxregret.caller import caller, option
from jaxregret.errors import InputError
from jaxregret.model.arrays import HostArray
from jaxregret.model.columns import Columns
from jaxregret.model.experiment import Experiment
from jaxregret.model.metrics import Metrics
from jaxregret.model.observed import Actions
from jaxregret.model.outcome import Check, Outcome, Sizing, Slopes, Waiting, may_be_sooner
from jaxregret.model.records import Decision, Status
from jaxregret.report import json_values, rows
from jaxregret.report.display import Display
from jaxregret.report.explain import Explanation
from jaxregret.report.figures import Money

if TYPE_CHECKING:
    from jaxregret.analysis.methods import Method, Simulation
    from jaxregret.report.drawing import Drawing


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result(Presentable, Sweepable):
    """What `analyze` found. Figures are money per customer, keyed by action. It has a row an action.

    Attributes:
        best_action: The action with the highest expected profit. A tie goes to the control.
        regret: What each action is expected to lose against knowing the truth.
        prob_best: Each action's chance of being best.
        expected_gain: Each action's expected profit over the control's, after cost.
        error: An estimate of the regrets' absolute error; for Monte Carlo, their standard error.
        checks: The signs that the decision rests on less than it seems to.
    """

    best_action: str
    regret: Mapping[str, float]
    prob_best: Mapping[str, float]
    expected_gain: Mapping[str, float]
    error: float
    checks: tuple[Check, ...]
    _decision: Decision[HostArray]
    _simulation: "Simulation | None"

    @property
    def gain_interval(self) -> Mapping[str, tuple[float, float]]:
        """The central 95% of each action's gain."""
        return FrozenDict(
            self._actions.keyed(map(tuple, self._outcome.details.gain_interval.tolist()))
        )

    @property
    def break_even_cost(self) -> Mapping[str, float]:
        """The cost at which each action ties with the control."""
        return _keyed(self._actions, self._outcome.details.break_even_cost)

    @property
    def metrics(self) -> Mapping[str, Metrics]:
        """Each arm's conversion rate, order value and revenue per customer, with their lifts."""
        return FrozenDict(self._actions.keyed(self._outcome.metrics))

    @property
    def break_even_margin(self) -> Mapping[str, float]:
        """The margin of its own at which each action ties with the control."""
        return _keyed(self._actions, self._outcome.details.break_even_margin)

    def wait(self, audience: float | None = None) -> Waiting | None:
        """Whether to act now or wait, per customer or over an `audience`. None where there is no advice."""
        audience = check_audience(audience)
        return self._waiting and self._waiting.over(audience or 1)

    def to_dict(self, *, details: bool = True) -> dict[str, Any]:
        """Exactly what the command prints, with `--details` or without."""
        if details:
            return json_values.detailed(self._outcome, self._slopes)
        return {"best_action": self.best_action, "regret": dict(self.regret)}

    def size(self, audience: float) -> FurtherTest:
        """Whether more testing pays, where `audience` customers are left for the test and the rollout."""
        audience = PEOPLE.check(audience, option("audience"))
        return self._further_test(self._sizing(audience), audience)

    def plot(self, kind: Literal["gain", "cost", "tornado", "revenue"] = "gain") -> Chart:
        """The gain's distribution, regret against cost, each input's effect, or dated revenue by day."""
        drawings = self._drawings(Money())
        return Chart(drawings[choice(kind, list(drawings), "kind")], self._sources)

    def _subject(self) -> tuple["Result", None]:
        return self, None

    def _further_test(self, sizing: Sizing, audience: float | None) -> FurtherTest:
        waiting = self.wait(audience)
        waits = may_be_sooner(self.checks) or (waiting is not None and waiting.verdict == "wait")
        return further_test(self._actions, self.best_action, sizing, waiting, waits=waits)

    @property
    def _actions(self) -> Actions:
        return self._experiments[0].observed.actions

    @property
    def _method(self) -> "Method":
        from jaxregret.analysis.methods import method_of

        return method_of(self._simulation)

    @cached_property
    def _outcome(self) -> Outcome:
        """The details take longer than the decision, so they wait until they are asked for."""
        from jaxregret.analysis.details import details_of
        from jaxregret.batch.campaigns import take

        campaigns, follows = self._experiments[0].campaigns, self._experiments[0].shape_follows
        details = details_of(campaigns, self._decision, self._method)
        observed = self._experiments[0].observed
        campaign, decision, details, arms = take(
            (campaigns, self._decision, details, observed.real), 0
        )
        return Outcome(
            self._actions,
            campaign,
            follows[0],
            decision,
            details,
            self.checks,
            arms,
            observed.reading,
            observed.course,
            observed.narrowing,
            self._waiting,
            observed.cost_columns,
            has_one_price=bool(np.all(observed.is_conversions)) and observed.orders is None,
            has_own_priors=not np.isnan(self._experiments[0].given).all(),
            simulated=self._simulation is not None,
        )

    @cached_property
    def _waiting(self) -> Waiting | None:
        course = self._experiments[0].observed.course
        # Waiting for the end of too short a window would settle nothing.
        if course is None or not course.days_left or may_be_sooner(self.checks):
            return None
        from jaxregret.analysis.waiting import waiting
        from jaxregret.batch.campaigns import take

        campaign, decision = take((self._experiments[0].campaigns, self._decision), 0)
        found = waiting(campaign, decision, course)
        # Being sure of a window that nobody chose is no reason to act.
        return found if course.window.is_given or found.verdict == "wait" else None

    @cached_property
    def _explained(self) -> Outcome:
        from jaxregret.analysis.swings import swings_of

        return self._outcome._replace(swings=swings_of(self._outcome, self._method))

    @cached_property
    def _slopes(self) -> Slopes:
        from jaxregret.analysis.details import slopes_of
        from jaxregret.batch.campaigns import take

        campaigns, follows = self._experiments[0].campaigns, self._experiments[0].shape_follows
        return take(slopes_of(campaigns, follows, self._method), 0)

    def _sizing(self, audience: float) -> Sizing:
        """A further test is valued on top of waiting, which needs no new customer."""
        from jaxregret.analysis.methods import EXACT
        from jaxregret.analysis.sizing import size_test
        from jaxregret.analysis.waiting import when_finished
        from jaxregret.batch.campaigns import take

        (observed, campaigns, *_), decision = self._experiments[0], self._decision
        if observed.course and observed.course.days_left:
            campaigns = when_finished(campaigns, observed.course)
            decision = EXACT.decide(campaigns)
        campaign, decision = take((campaigns, decision), 0)
        sizing = size_test(
            campaign, decision, audience, observed.narrowing.worth if observed.narrowing else 1
        )
        return sizing._replace(
            value_of_perfect_information=self.regret[self.best_action] * audience
        )

    def _drawings(self, money: Money) -> dict[str, "Drawing"]:
        from jaxregret.analysis.curves import gain_densities, regret_by_cost
        from jaxregret.report.decision_charts import drawings

        campaigns, outcome = self._experiments[0].campaigns, self._explained
        gains = gain_densities(campaigns, outcome.details.gain_interval)
        return drawings(outcome, gains, regret_by_cost(campaigns, outcome), money)

    def _parts(self) -> Sequence[Columns]:
        return [rows.action_columns(self._outcome)]

    def _display(self) -> Display:
        words = Explanation(self._outcome)
        return Display(words.headline, self.to_dicts(), [*words.checks(), *self.notes])


def _keyed(actions: Actions, values: HostArray) -> FrozenDict[Any]:
    return FrozenDict(actions.keyed(values.tolist()))


def split_checks(experiment: Experiment, planned: HostArray | None) -> list[Check]:
    """The check of the whole test's arms against their planned shares, if it fires."""
    from jaxregret.analysis.checks import split

    sizes = np.sum(experiment.observed.real.customers, axis=0)
    return [] if planned is None else list(split(sizes, planned))


def told(checks: Sequence[Check]) -> tuple[Check, ...]:
    """The checks, once the caller has heard them."""
    caller().tell(f"check: {check.message}" for check in checks)
    return tuple(checks)


def decide_one(
    experiment: Experiment,
    sources: Sequence[Path],
    planned: HostArray | None,
    simulation: "Simulation | None" = None,
) -> Result:
    """Decide one campaign, and run its checks."""
    from jaxregret.analysis.checks import as_checks, findings
    from jaxregret.analysis.methods import method_of

    actions = experiment.observed.actions
    decision = method_of(simulation).decide(experiment.campaigns)
    best, regret, prob_best, profit, error, status = (field[0] for field in decision)
    if status != Status.OK:
        raise InputError(f"There is no answer: {Status(status).message}.")
    checks = told([*as_checks(findings(experiment, decision)), *split_checks(experiment, planned)])
    fired, notes = dict(checks), experiment.notes
    if experiment.observed.takes_cap and "one_order" in fired:
        notes += (f"{option('cap', '99.9%')} limits the largest amounts, in every arm alike.",)
    if "price_spread" in fired:
        notes += ("That prior is alpha_price. Give none, and it comes from the data.",)
    caller().tell(notes)
    return Result(
        best_action=actions.names[best],
        regret=_keyed(actions, regret),
        prob_best=_keyed(actions, prob_best),
        expected_gain=_keyed(actions, profit - profit[0]),
        error=float(error),
        checks=checks,
        notes=notes,
        _sources=sources,
        _experiments=[experiment],
        _decision=decision,
        _simulation=simulation,
    )
