"""What a test saw, whatever form it came in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxregret.errors import figure, quoted
from jaxregret.model.arrays import HostArray
from jaxregret.model.course import Course
from jaxregret.model.customers import Customers
from jaxregret.model.readback import Narrowing, ReadBack
from jaxregret.model.records import Arms, Outlays

Fault = tuple[int, str]  # A campaign's index, and why it cannot be decided.
NO_PRICE = (
    "There are only conversions, and a cost to set against them. Give what one is worth with {}."
)
TWO_ORDER_COSTS = "order_cost and order_cost_test are the same input. Give only one."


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
        stated: What the source has a place for, of `cost`, `cost_sd`, `order_cost` and `margins`,
            `[campaigns, arms]`, and of the shared `margin` and the priors, `[campaigns]`.
        passed: The source's other columns.
        unreadable: The figures that could not be read, or are not there yet.
        unreadable_priors: The campaigns in which a prior is among those.
        notes: What was assumed while reading.
        title: For one test, its name.
        largest: Each arm's largest order, `[campaigns, arms]`.
        prices: For one test, each arm's prices, where they are known.
        reading: For a customer table, how it was read.
        counted: The real counts, where `arms` stands for a better estimate than their means.
        orders: A buyer's orders, `[campaigns, arms]`, where some have several.
        cost_columns: The names of the `outlays`.
        audience: The customers whom each campaign's decision is for, where the source says so.
        customers: For one test, its customers one by one, where features were asked for.
        courses: Each campaign's course over its window, where there is one.
        narrowing: For one test, what covariates have done.
        differed_before: Whether the arms' earlier spend differs far beyond chance.
        is_conversions: The campaigns whose revenue is their conversions at one price.
        spread_is_estimated: Whether `revenue_squares` comes from rows of totals.
        whole: For segments, the test that they make up.
        are_tests: Whether the segments are tests of their own, with nothing in common.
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
    reading: ReadBack | None = None
    counted: Arms[HostArray] | None = None
    orders: HostArray | None = None
    cost_columns: Sequence[str] = ()
    outlays: Outlays | None = None
    audience: HostArray | None = None
    customers: Customers | None = None
    courses: Sequence[Course | None] = ()
    narrowing: Narrowing | None = None
    differed_before: bool = False
    is_conversions: HostArray | bool = False
    spread_is_estimated: bool = False
    whole: "Observed | None" = None
    are_tests: bool = False

    @property
    def real(self) -> Arms[HostArray]:
        """The counts to show."""
        return self.arms if self.counted is None else self.counted

    @property
    def course(self) -> Course | None:
        """That of one test."""
        return self.courses[0] if self.courses else None

    @property
    def takes_cap(self) -> bool:
        """Whether each customer's amount was read, and so could be limited."""
        return self.reading is not None and not np.any(self.is_conversions)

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
