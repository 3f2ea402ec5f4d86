"""Different actions for different customers, and what that is worth."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxregret.model.budget import BudgetUse


class Worth(NamedTuple):
    """A gain per customer, and its 95% interval."""

    mean: float
    interval: tuple[float, float]


class RuleAction(NamedTuple):
    """What one action would gain and spend on one customer of a rule, over the control."""

    gain: float
    interval: tuple[float, float]
    spend: float


class TargetRule(NamedTuple):
    """Some customers, and what to give them. Money is per customer of the rule.

    Attributes:
        share: Its share of the test's customers.
        gain: What its action is expected to earn over the control, after costs.
        regret: What that action is expected to lose against knowing the truth for this rule.
        options: The same for every action but the control.
        audience: Under a budget, its customers among those that the budget is for.
        allocation: Under a budget, the share of them who get each action.
    """

    rule: str
    action: str
    share: float
    gain: float
    interval: tuple[float, float]
    regret: float
    options: Mapping[str, RuleAction]
    audience: float | None = None
    allocation: Mapping[str, float] | None = None

    def as_part(self, actions: Sequence[str]) -> "Part":
        """The same for sentences and pages."""
        gains = [0, *(option.gain for option in self.options.values())]
        shares = [(self.allocation or {self.action: 1}).get(name, 0) for name in actions]
        size = self.share if self.audience is None else self.audience
        part = Part(self.rule, size, actions.index(self.action), gains, shares, self.regret)
        return part._replace(interval=self.options[actions[part.shown]].interval)


class Mailing(NamedTuple):
    """A list's customers by action and by rule, and the sum of their expected gains."""

    by_action: Mapping[str, int]
    by_rule: Sequence[int]
    expected_gain: float


class Part(NamedTuple):
    """One segment or rule, as sentences and pages show it. One with a `fault` keeps the control.

    Attributes:
        gains: Each action's, per customer.
        shares: The share of it that gets each action.
    """

    label: str
    customers: float
    action: int
    gains: Sequence[float]
    shares: Sequence[float]
    regret: float
    interval: tuple[float, float] | None = None  # That of the `shown` action's gain.
    chance: float | None = None
    fault: str | None = None

    @property
    def shown(self) -> int:
        """Its action or, where that is the control, the one that came closest."""
        return self.action or max(range(1, len(self.gains)), key=self.gains.__getitem__)


class Policy(NamedTuple):
    """The parts of a test with their actions. Money is per customer of the whole.

    Attributes:
        value: The gain over the control.
        over_best: The gain over giving everyone the `best` single action.
        intervals: Those of the two, where they were measured on held-out customers.
    """

    parts: Sequence[Part]
    best: int
    value: float
    over_best: float
    intervals: tuple[tuple[float, float], tuple[float, float]] | None = None
    budget: BudgetUse | None = None
    mailing: Mailing | None = None

    @property
    def audience(self) -> int | None:
        """The customers of its list or budget."""
        if self.mailing:
            return sum(self.mailing.by_action.values())
        return round(self.budget.audience) if self.budget else None

    @property
    def is_uniform(self) -> bool:
        """Whether everyone gets the same action."""
        given = {at for part in self.parts for at, share in enumerate(part.shares) if share}
        return len(given) == 1
