"""What is worked out from decisions, as the reports receive it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from jaxregret.errors import quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.conjugate import mean_price
from jaxregret.model.course import Course
from jaxregret.model.metrics import Metrics, metrics_of
from jaxregret.model.observed import Actions
from jaxregret.model.offers import terms_of
from jaxregret.model.readback import Narrowing, ReadBack
from jaxregret.model.records import Arms, Campaign, Decision, Prior

WEEK = 7  # The further days after which waiting is valued.
_LEAST_SIGNAL = 10  # A regret below this many errors has no elasticity worth reporting.


class Check(NamedTuple):
    """A sign that a decision rests on less than it seems to: its name, and what to do about it."""

    check: str
    message: str


def without_buyers(column: str) -> Check:
    """For a column of segments or a feature, by which many customers have no buyer among them."""
    return Check(
        "segment_without_buyers",
        f"Nobody at all bought among many customers who are alike in {quoted(column)}. If that column was "
        "exported after the test, it shows who bought, and the gains by it cannot be had.",
    )


def may_be_sooner(checks: Sequence[Check]) -> bool:
    """Whether they show that the window is too short to judge by."""
    return any(check in ("timing", "shrinking_gain") for check, _ in checks)


class Details(NamedTuple):
    """The figures that explain decisions. Every array starts with `[campaigns]`.

    Attributes:
        gain_interval: 95% of each action's profit less the control's, `[arms, 2]`.
        revenue: Each action's expected revenue per customer.
        break_even_cost: The cost at which each action would tie with the control.
        turning_cost: The cost at which it would tie with the best other action.
        break_even_margin: The margin of its own at which it would tie with the control.
        break_even_order_cost: The same for its cost per order, where any arm has one.
        break_even_prices: For each cost column, the same for its price in all arms.
        posterior: The updated priors.
    """

    gain_interval: HostArray
    revenue: HostArray
    break_even_cost: HostArray
    turning_cost: HostArray
    break_even_margin: HostArray
    break_even_order_cost: HostArray | None
    break_even_prices: Sequence[HostArray]
    posterior: Prior


class Slopes(NamedTuple):
    """The regrets' derivatives. Every array starts with `[campaigns, actions]`.

    Attributes:
        by_arm: In each arm's `cost` and, where there are any, its `cost_sd`, `order_cost` and `margin`.
        shared: In the margin, and in each prior, of all arms at once.
        by_column: In each cost column's price.
    """

    by_arm: dict[str, HostArray]
    shared: dict[str, HostArray]
    by_column: Sequence[HostArray]


class Waiting(NamedTuple):
    """Whether to act now, by the regret that is expected to be left if one decides later.

    Attributes:
        days_left: Until the last customer has finished the window.
    """

    verdict: Literal["wait", "act"]
    days_left: int
    regret_now: float
    regret_after_week: float
    regret_at_end: float

    def over(self, audience: float) -> "Waiting":
        """The same with totals over so many customers."""
        now, after_week, at_end = (regret * audience for regret in self[2:])
        return Waiting(self.verdict, self.days_left, now, after_week, at_end)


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


class Swing(NamedTuple):
    """An input in plain words, and the slope of the regret to watch in its logarithm."""

    name: str
    slope: float
    is_prior: bool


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
    course: Course | None = None
    narrowing: Narrowing | None = None
    waiting: Waiting | None = None
    cost_columns: Sequence[str] = ()
    has_one_price: bool = False  # There are only conversions.
    has_own_priors: bool = False  # They did not all come from the data.
    simulated: bool = False
    swings: Sequence[Swing] = ()

    @property
    def metrics(self) -> list[Metrics]:
        """Each arm's conversion rate, order value and revenue per customer."""
        return metrics_of(self.campaign)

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
        """Of the inputs that the user set, the one that moves that regret most, and its elasticity."""
        own = [swing for swing in self.swings if self.has_own_priors or not swing.is_prior]
        name, swing, _ = max(own, key=lambda swing: abs(swing.slope), default=("", 0, False))
        regret = self.decision.regret[self.action_to_watch]
        return (name, swing / regret) if regret > 0 and swing else None

    @property
    def gain(self) -> HostArray:
        """Each action's expected profit less the control's."""
        return self.decision.expected_profit - self.decision.expected_profit[0]

    def gain_by_day(self, course: Course) -> tuple[HostArray, HostArray]:
        """The gain up to each day that is reached, and its sd, `[days, arms]`. Priors play no part."""
        campaign, terms, post = self.campaign, terms_of(self.campaign), self.details.posterior
        mean, variance = (part.T[: course.seen.reached] for part in course.path)
        # The costs that come with sales are taken to come as the revenue does.
        share = terms.share - terms.per_buyer / mean_price(post)
        profit, variance = share * mean - terms.cost, share**2 * variance + terms.variance
        is_treatment = np.arange(len(campaign.cost)) > 0
        return profit - profit[:, :1], np.sqrt(variance + variance[:, :1]) * is_treatment

    @property
    def free_inputs(self) -> list[str]:
        """The inputs, costs aside, that the user could have set otherwise."""
        hidden = {"rate_shape": self.shape_follows > 0, "margin": np.all(self.campaign.margin == 1)}
        of_lift = () if self.campaign.lift is None else ("lift_mean", "lift_sd")
        return [name for name in (*Prior._fields, "margin", *of_lift) if not hidden.get(name)]
