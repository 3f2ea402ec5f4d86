"""Campaigns as they were read, whatever the file's form, and the rules on their figures."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jaxregret.errors import figure, quoted
from jaxregret.model.records import Arms, Campaign, Numbers, Prior

PAIR_ACTIONS = ("dont_send", "send")
PAIR_ARMS = ("control", "test")
MOST_ARMS = 50
LARGEST_COUNT = 1e15  # Float64 still holds every whole number up to here.
LARGEST_FIGURE = 1e100  # Sums of squares of such figures cannot overflow.


class Rule(NamedTuple):
    """What one figure must satisfy. `holds` takes a number or an array."""

    words: str
    low: float
    high: float = LARGEST_FIGURE
    exclusive: bool = False
    whole: bool = False

    def holds(self, value: Numbers) -> Numbers:
        """Whether the value keeps the rule. NaN does not."""
        inside = (value > self.low if self.exclusive else value >= self.low) & (value <= self.high)
        return inside & (np.floor(value) == value) if self.whole else inside

    def all_hold(self, values: Numbers) -> bool:
        """`holds` for a whole array, in fewer passes over it."""
        ends = self.holds(values.min()) and self.holds(values.max())
        return bool(ends and (not self.whole or np.array_equal(np.floor(values), values)))


COUNT = Rule("a whole number from 0 to 1e15", 0, LARGEST_COUNT, whole=True)
AMOUNT = Rule("a number from 0 to 1e100", 0)
SQUARES = Rule("a number from 0 to 1e250", 0, 1e250)
COST = Rule("a number from -1e100 to 1e100", -LARGEST_FIGURE)
POSITIVE = Rule("a number above 0, up to 1e100", 0, exclusive=True)

# The keys that are no observation. `--set` can supply them.
SETTINGS = {"unit_cost": COST, "unit_cost_sd": AMOUNT, "margin": POSITIVE} | dict.fromkeys(
    Prior._fields, POSITIVE
)


@dataclass
class Inputs:
    """Consecutive campaigns with the same actions.

    Attributes:
        actions: Their names, the control's first.
        campaigns: Float64 arrays with a leading axis. A prior that was left out is NaN, and a
            faulty one is infinite.
        revenue_squares: `[campaigns, arms]`, NaN where unknown.
        rows: Each campaign's row number in its file, from 1.
        labels: Output columns that come first, such as `name`.
        passed: The file's other columns.
        faults: The reasons why a campaign cannot be decided, by its index.
        title: For one campaign, its name, if it has one.
        notes: What was assumed while reading, for stderr.
        given: Once the priors are complete, those that the user gave.
        shape_follows: Once the priors are complete, where `rate_shape` was left out.
        largest: For one campaign, each arm's largest order, NaN where unknown.
        prices: For one campaign, each arm's prices or a sample of them, where known.
    """

    actions: tuple[str, ...]
    campaigns: Campaign
    revenue_squares: Numbers
    rows: Numbers
    labels: dict[str, Any] = field(default_factory=dict)
    passed: dict[str, Any] = field(default_factory=dict)
    faults: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    title: str | None = None
    notes: list[str] = field(default_factory=list)
    given: Any = None
    shape_follows: Numbers = None
    largest: Numbers = math.nan
    prices: list[Numbers] | None = None

    @property
    def is_pair(self) -> bool:
        """Whether this is the send / don't-send form, as against named arms."""
        return self.actions is PAIR_ACTIONS

    @property
    def arm_names(self) -> tuple[str, ...]:
        """The names of the test's groups."""
        return PAIR_ARMS if self.is_pair else self.actions

    def refuse(self, broken: Numbers, reason: Callable[[int, int], str]) -> None:
        """Record `reason(campaign, arm)` wherever `broken`, which is `[campaigns, arms]`."""
        if broken.any():
            for campaign, arm in np.argwhere(broken).tolist():
                self.faults[campaign].append(
                    f"{quoted(self.arm_names[arm])} {reason(campaign, arm)}"
                )


def assemble(
    arms: Arms, cost: Numbers, settings: Mapping[str, Numbers], cost_sd: Numbers = None
) -> Campaign:
    """A `Campaign` from `[campaigns, arms]` data, and settings that are scalars or `[campaigns]`."""
    count, shape = len(arms.customers), arms.customers.shape

    def setting(name: str, default: float = math.nan) -> Numbers:
        return np.broadcast_to(np.asarray(settings.get(name, default), np.float64), (count,))

    prior = Prior(*(np.broadcast_to(setting(name)[:, None], shape) for name in Prior._fields))
    return Campaign(arms, prior, np.broadcast_to(cost, shape), setting("margin", 1.0), cost_sd)


def check_totals(inputs: Inputs) -> None:
    """The rules that tie an arm's figures to one another. A NaN breaks none of them."""
    (customers, buyers, revenue), squares = inputs.campaigns.arms, inputs.revenue_squares
    inputs.refuse(
        buyers > customers,
        lambda *at: (
            f"has {figure(buyers[at])} buyers among {figure(customers[at])} customers, "
            "but buyers cannot outnumber customers."
        ),
    )
    inputs.refuse(
        (buyers == 0) & (revenue > 0),
        lambda *at: f"has revenue {figure(revenue[at])} and 0 buyers, but revenue needs a buyer.",
    )
    inputs.refuse(
        revenue < 0,
        lambda *at: f"has revenue {figure(revenue[at])}, but refunds must not exceed sales.",
    )
    with np.errstate(all="ignore"):
        # The slack is for totals that were rounded.
        inputs.refuse(
            (buyers > 0) & (squares * buyers < 0.999 * revenue**2),
            lambda *at: (
                f"has revenue_squares {figure(squares[at])}, but the sum of the squared "
                f"prices is at least revenue^2 / buyers = {figure(revenue[at] ** 2 / buyers[at])}."
            ),
        )
