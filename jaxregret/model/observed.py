"""What a test saw, whatever form it came in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxregret.errors import figure, quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.records import Arms

Fault = tuple[int, str]  # A campaign's index, and why it cannot be decided.


class Actions(NamedTuple):
    """The actions' names, the control's first. `is_pair` marks the send / don't-send form."""

    names: tuple[str, ...]
    is_pair: bool = False

    @property
    def arm_names(self) -> tuple[str, ...]:
        """The names of the test's groups."""
        return ("control", "test") if self.is_pair else self.names

    def keyed(self, values: Iterable[Any]) -> dict[str, Any]:
        """Values by action. The send / don't-send form puts `send` first."""
        pairs = list(zip(self.names, values, strict=True))
        return dict(pairs[::-1] if self.is_pair else pairs)


PAIR = Actions(("dont_send", "send"), is_pair=True)


class Prices(NamedTuple):
    """What one arm's buyers paid, and how many of them paid each amount."""

    amounts: HostArray
    buyers: HostArray


@dataclass(frozen=True)
class Observed:
    """Consecutive campaigns with the same actions. A figure that is not known is NaN.

    Attributes:
        arms: Each field `[campaigns, arms]`, as is `revenue_squares`.
        rows: Each campaign's row number in its source, from 1.
        labels: Output columns that come first, such as `name`.
        stated: What the source has a place for, of `cost` and `cost_sd`, `[campaigns, arms]`, and
            of the margin and the priors, `[campaigns]`.
        passed: The source's other columns.
        unreadable: The figures that could not be read.
        unreadable_priors: The campaigns in which a prior is among those.
        notes: What was assumed while reading.
        title: For one test, its name.
        largest: For one test, each arm's largest order.
        prices: For one test, each arm's prices, where they are known.
    """

    actions: Actions
    arms: Arms[HostArray]
    revenue_squares: HostArray
    rows: HostArray
    labels: Mapping[str, Any]
    stated: Mapping[str, HostArray] = field(default_factory=dict)
    passed: Mapping[str, Any] = field(default_factory=dict)
    unreadable: Sequence[Fault] = ()
    unreadable_priors: Sequence[int] = ()
    notes: Sequence[str] = ()
    title: str | None = None
    largest: HostArray | None = None
    prices: Sequence[Prices | None] | None = None

    def faults_where(self, broken: HostArray, reason: Callable[..., str]) -> Iterator[Fault]:
        """`reason(campaign, arm)` wherever `broken`, which is `[campaigns, arms]`."""
        for campaign, arm in np.argwhere(broken).tolist() if broken.any() else ():
            yield campaign, f"{quoted(self.actions.arm_names[arm])} {reason(campaign, arm)}"

    @cached_property
    def faults(self) -> tuple[Fault, ...]:
        """What is unreadable, and the arms whose figures contradict one another."""
        (customers, buyers, revenue), squares = self.arms, self.revenue_squares
        with np.errstate(all="ignore"):
            # The slack is for totals that were rounded.
            too_even = (buyers > 0) & (squares * buyers < 0.999 * revenue**2)
        return (
            *self.unreadable,
            *self.faults_where(
                buyers > customers,
                lambda *at: (
                    f"has {figure(buyers[at])} buyers among {figure(customers[at])} customers, "
                    "but buyers cannot outnumber customers."
                ),
            ),
            *self.faults_where(
                (buyers == 0) & (revenue > 0),
                lambda *at: (
                    f"has revenue {figure(revenue[at])} and 0 buyers, but revenue needs a buyer."
                ),
            ),
            *self.faults_where(
                revenue < 0,
                lambda *at: (
                    f"has revenue {figure(revenue[at])}, but refunds must not exceed sales."
                ),
            ),
            *self.faults_where(
                too_even,
                lambda *at: (
                    f"has revenue_squares {figure(squares[at])}, but the sum of the squared prices "
                    f"is at least revenue^2 / buyers = {figure(revenue[at] ** 2 / buyers[at])}."
                ),
            ),
        )

    def pooled(self) -> "Observed":
        """The one test of which these are the segments."""
        return replace(
            self,
            arms=Arms(*(values.sum(axis=0, keepdims=True) for values in self.arms)),
            revenue_squares=self.revenue_squares.sum(axis=0, keepdims=True),
            rows=self.rows[:1],
            labels={},
        )
