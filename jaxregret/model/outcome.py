"""What is worked out from decisions, as the reports receive it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.observed import Actions
from jaxregret.model.readback import ReadBack
from jaxregret.model.records import Arms, Campaign, Decision, Prior

_LEAST_SIGNAL = 10  # A regret below this many errors has no elasticity worth reporting.


class Check(NamedTuple):
    """A sign that a decision rests on less than it seems to: its name, and what to do about it."""

    check: str
    message: str


class Details(NamedTuple):
    """The figures that explain decisions. Every array starts with `[campaigns]`.

    Attributes:
        gain_interval: 95% of each action's profit less the control's, `[arms, 2]`.
        break_even_cost: The cost at which each action would tie with the control.
        turning_cost: The cost at which it would tie with the best other action.
        posterior: The updated priors.
        cost_slopes: The regrets' derivatives in the costs, `[actions, arms]`.
        slopes: Their derivatives in the margin, and in each prior of all arms at once.
        swings: Their derivatives in the logarithms of those inputs.
        cost_sd_slopes: Their derivatives in the costs' sds, where costs are uncertain.
    """

    gain_interval: HostArray
    break_even_cost: HostArray
    turning_cost: HostArray
    posterior: Prior
    cost_slopes: HostArray
    slopes: dict[str, HostArray]
    swings: dict[str, HostArray]
    cost_sd_slopes: HostArray | None = None


class Sizing(NamedTuple):
    """The best further test. Its value and that value's error are totals over the audience."""

    more_customers: HostArray
    value_of_test: float
    error: float
    value_of_perfect_information: float


class WorstCase(NamedTuple):
    """What the box can do to each campaign. Every array starts with `[campaigns]`.

    Attributes:
        best: The best action at the campaign's own settings.
        turns_to: The best action at `nearest`, or -1 where no setting turns the decision.
        nearest: The nearest setting that turns it, each side of the box counting as 1; else NaN.
        max_regret: Each action's largest regret in the box, `[campaigns, arms]`.
        worst: The settings at which it has that regret, each `[campaigns, arms]`.
        minimax: The action whose largest regret is least.
        status: Not 0 where the campaign, or some setting in the box, cannot be decided.
    """

    best: HostArray
    turns_to: HostArray
    nearest: dict[str, HostArray]
    max_regret: HostArray
    worst: dict[str, HostArray]
    minimax: HostArray
    status: HostArray


class Outcome(NamedTuple):
    """One campaign's inputs and results, with no leading axis."""

    actions: Actions
    campaign: Campaign
    shape_follows: float
    decision: Decision
    details: Details
    checks: Sequence[Check]
    arms: Arms  # The real counts, which those in `campaign` may only stand for.
    reading: ReadBack | None
    simulated: bool = False

    @property
    def runner_up(self) -> int:
        """The action with the least regret after the best."""
        order = np.argsort(self.decision.regret, kind="stable")
        return int(order[order != self.decision.best][0])

    @property
    def contender(self) -> int:
        """The treatment whose cost decides: the best action, or else the closest to being best."""
        return int(self.decision.best) or self.runner_up

    @property
    def action_to_watch(self) -> int:
        """The action whose regret shows what the inputs do: the best, unless its regret is nil."""
        best = int(self.decision.best)
        clear = self.decision.regret[best] > _LEAST_SIGNAL * self.decision.error
        return best if clear else self.runner_up

    @property
    def strongest_input(self) -> tuple[str, float] | None:
        """The input that moves that regret most, and the regret's elasticity in it."""
        name, swing = max(self.swings.items(), key=lambda item: abs(item[1]))
        regret = self.decision.regret[self.action_to_watch]
        return (name, swing / regret) if regret > 0 else None

    @property
    def gain(self) -> HostArray:
        """Each action's expected profit less the control's."""
        return self.decision.expected_profit - self.decision.expected_profit[0]

    @property
    def free_inputs(self) -> list[str]:
        """The inputs, costs aside, that the user could have set otherwise."""
        hidden = {"rate_shape": self.shape_follows > 0, "margin": self.campaign.margin == 1}
        order = (*self.campaign.prior._fields, "margin", "lift_mean", "lift_sd")
        return [name for name in order if name in self.details.slopes and not hidden.get(name)]

    @property
    def swings(self) -> dict[str, float]:
        """The derivative of the regret to watch in the logarithm of each input."""
        action = self.action_to_watch
        by_cost = self.details.cost_slopes[action] * self.campaign.cost
        names = (
            ["cost of not sending", "unit_cost"]
            if self.actions.is_pair
            else [f"cost of {name}" for name in self.actions.names]
        )
        found = {
            name: float(swing)
            for name, swing, cost in zip(names, by_cost, self.campaign.cost, strict=True)
            if cost
        }
        if self.details.cost_sd_slopes is not None:
            by_sd = self.details.cost_sd_slopes[action] * self.campaign.cost_sd
            found |= {
                f"sd of {name}": float(swing)
                for name, swing in zip(names, by_sd, strict=True)
                if swing
            }
        return found | {name: float(self.details.swings[name][action]) for name in self.free_inputs}
