"""One campaign's result, and its JSON form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxregret.analysis.checks import Check
from jaxregret.model.conjugate import mean_conversion_rate, mean_price
from jaxregret.model.records import Campaign, Decision, Details, Numbers


class Axis(NamedTuple):
    """An input that a sweep varies, under the name that the user typed."""

    name: str
    values: Numbers
    log: bool = False


class Outcome(NamedTuple):
    """One campaign's inputs and results, with no leading axis.

    `arm_names` differ from `actions` only in the send / don't-send form.
    """

    actions: tuple[str, ...]
    arm_names: tuple[str, ...]
    campaign: Campaign
    shape_follows: bool
    decision: Decision
    details: Details
    checks: Sequence[Check]
    simulated: bool = False

    @property
    def is_pair(self) -> bool:
        """Whether this is the send / don't-send form."""
        return self.actions != self.arm_names

    @property
    def gain(self) -> Numbers:
        """Each action's expected profit less the control's."""
        return self.decision.expected_profit - self.decision.expected_profit[0]

    @property
    def free_inputs(self) -> list[str]:
        """The inputs, costs aside, that the user could have set otherwise."""
        hidden = {"rate_shape": self.shape_follows, "margin": self.campaign.margin == 1}
        order = (*self.campaign.prior._fields, "margin", "lift_mean", "lift_sd")
        return [name for name in order if name in self.details.slopes and not hidden.get(name)]

    def swings(self, action: int) -> dict[str, float]:
        """The derivative of an action's regret in the logarithm of each input."""
        by_cost = self.details.cost_slopes[action] * self.campaign.cost
        names = (
            ["cost of not sending", "unit_cost"]
            if self.is_pair
            else [f"cost of {name}" for name in self.actions]
        )
        found = {
            name: float(swing)
            for name, swing, cost in zip(names, by_cost, self.campaign.cost, strict=True)
            if cost
        }
        if self.campaign.cost_sd is not None:
            by_sd = self.details.cost_sd_slopes[action] * self.campaign.cost_sd
            found |= {
                f"sd of {name}": float(swing)
                for name, swing in zip(names, by_sd, strict=True)
                if swing
            }
        return found | {name: float(self.details.swings[name][action]) for name in self.free_inputs}


def by_action(actions: Sequence[str], is_pair: bool, values: Numbers) -> dict[str, Any]:
    """Values keyed by action. The send / don't-send form puts `send` first."""
    pairs = list(
        zip(actions, values.tolist() if isinstance(values, np.ndarray) else values, strict=True)
    )
    return dict(pairs[::-1] if is_pair else pairs)


def brief(actions: Sequence[str], is_pair: bool, decision: Decision) -> dict[str, Any]:
    """The default output."""
    return {
        "best_action": actions[decision.best],
        "regret": by_action(actions, is_pair, decision.regret),
    }


def _prior(campaign: Campaign, names: Sequence[str]) -> dict[str, Any]:
    def shared_or_by_arm(values: Numbers, names: Sequence[str]) -> Any:
        return (
            values[0].item()
            if (values == values[0]).all()
            else dict(zip(names, values.tolist(), strict=True))
        )

    used = {
        key: shared_or_by_arm(values, names) for key, values in campaign.prior._asdict().items()
    }
    if campaign.lift is not None:
        used["lift"] = {
            "mean": shared_or_by_arm(campaign.lift.mean[1:], names[1:]),
            "sd": campaign.lift.sd.item(),
        }
    return used


def detailed(outcome: Outcome) -> dict[str, Any]:
    """The output of `--details`."""
    actions, arm_names, campaign, _, decision, details, checks, _ = outcome
    is_pair = outcome.is_pair

    def of_treatments(values: Numbers) -> Any:
        return values[1].tolist() if is_pair else by_action(actions, is_pair, values)

    def by_arm(fields: dict[str, Numbers]) -> dict[str, Any]:
        return {
            name: {key: values[at].item() for key, values in fields.items()}
            for at, name in enumerate(arm_names)
        }

    def slopes(action: int) -> dict[str, Any]:
        key = "unit_cost" if is_pair else "cost"
        costs = {key: of_treatments(details.cost_slopes[action])}
        if details.cost_sd_slopes is not None:
            costs[f"{key}_sd"] = of_treatments(details.cost_sd_slopes[action])
        return costs | {name: details.slopes[name][action].item() for name in outcome.free_inputs}

    post, arms = details.posterior, campaign.arms
    means = {"conversion_rate": mean_conversion_rate(post), "mean_price": mean_price(post)}
    counts = arms._replace(
        customers=arms.customers.astype(np.int64), buyers=arms.buyers.astype(np.int64)
    )
    return brief(actions, is_pair, decision) | {
        "expected_gain": of_treatments(outcome.gain),
        "gain_interval": of_treatments(details.gain_interval),
        "prob_best": by_action(actions, is_pair, decision.prob_best),
        "break_even_cost": of_treatments(details.break_even_cost),
        **({} if is_pair else {"turning_cost": of_treatments(details.turning_cost)}),
        "error": decision.error.item(),
        "posterior": by_arm(post._asdict() | means),
        "sensitivity": by_action(actions, is_pair, [slopes(at) for at in range(len(actions))]),
        "arms": by_arm(counts._asdict()),
        "prior": _prior(campaign, arm_names),
        "checks": [check._asdict() for check in checks],
    }
