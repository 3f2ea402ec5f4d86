"""An export while it is being read: what the rules see, and what they settle."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from jaxregret.files.exports.groups import Group
from jaxregret.files.exports.layout import Layout, Pricing
from jaxregret.files.exports.rows import Rows
from jaxregret.files.exports.timeline import Timeline
from jaxregret.model.course import Window
from jaxregret.model.customers import Feature
from jaxregret.model.readback import LeftOut


class DateColumn(NamedTuple):
    """A column of dates in one of the tables. Unless it `is_plain`, it may mean something else."""

    rows: Rows
    at: int
    is_plain: bool = True

    @property
    def name(self) -> str:
        """Its header."""
        return self.rows.table.names[self.at]


class Covariate(NamedTuple):
    """A column from before the test. `key` names it in SQL."""

    name: str
    key: str
    is_category: bool


class CostColumn(NamedTuple):
    """A column of what customers cost, at a `price` for each unit. `key` names it in SQL."""

    name: str
    key: str
    price: float
    of_orders: bool


@dataclass
class Export:
    """`people` says who is in which arm, and `sales` what they bought. Often they are one table.

    Attributes:
        arms: The names of the arms that are compared, in the order of their bits.
        order: Their indices with the control's first.
        segments: The labels of each column that makes segments.
        period: The column whose periods are kept apart.
        dates: The columns for `assigned_at` and `ordered_at`.
        covariates: The columns that the user vouches for.
        features: Those to target by, under their keys in SQL.
        timeline: The customers and their orders one by one, where more than totals is needed.
        window: The days that count, where every customer and order has a date.
        differed_before: Whether the arms' earlier spend differs far beyond chance.
        unconverted: The rows that have an amount, such as a price, but say that nothing was bought.
        groups: The customers' totals, once the rules on rows have run.
        sizes: Each arm's number of customers, where only buyers have rows.
    """

    layout: Layout
    pricing: Pricing
    people: Rows
    sales: Rows
    arms: Sequence[str] = ()
    order: Sequence[int] = ()
    unassigned: Sequence[str] = ()
    segments: list[list[str]] = field(default_factory=list)
    period: int | None = None
    dates: dict[str, DateColumn] = field(default_factory=dict)
    covariates: list[Covariate] = field(default_factory=list)
    features: dict[str, Feature] = field(default_factory=dict)
    cost_columns: list[CostColumn] = field(default_factory=list)
    timeline: Timeline | None = None
    window: Window | None = None
    differed_before: bool = False
    holds_several_tests: bool = False
    has_copies: bool = False
    is_conversions: bool = False
    is_flags: bool = False
    unconverted: int = 0
    groups: Sequence[Group] = ()
    sizes: Sequence[float] | None = None
    left_out: list[LeftOut] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    unpaid_words: list[str] = field(default_factory=list)

    @property
    def tables(self) -> list[Rows]:
        """Each table once."""
        return list(dict.fromkeys([self.people, self.sales]))

    @property
    def grouped(self) -> list[Rows]:
        """The tables whose rows become customers. Totals beside orders only give the arms' sizes."""
        return [self.sales] if self.people.roles.count is not None else self.tables

    @property
    def are_tests(self) -> bool:
        """Whether the segments are tests of their own."""
        return bool(set(self.people.roles.by) & set(self.people.roles.tests))

    @property
    def kept(self) -> list[Group]:
        """The customers who count."""
        return [group for group in self.groups if group.arm is not None]

    @property
    def unlisted(self) -> list[float]:
        """Each arm's customers who have no row."""
        listed = self.by_arm("customers")
        return [size - own for size, own in zip(self.sizes or listed, listed, strict=True)]

    def by_arm(self, figure: str, groups: Iterable[Group] | None = None) -> list[float]:
        """A figure's sum over the customers who were seen in each arm."""
        sums = [0.0] * len(self.arms)
        for group in self.groups if groups is None else groups:
            for arm in range(len(self.arms)):
                sums[arm] += getattr(group, figure) * (group.arms >> arm & 1)
        return sums

    def leave_out(
        self, groups: Sequence[Group], what: Callable[[float], str], count: str = "customers"
    ) -> None:
        """Note these groups for the read-back, in words that depend on their number."""
        if number := sum(getattr(group, count) for group in groups):
            revenue = sum(group.revenue + group.removed for group in groups)
            self.left_out.append(LeftOut(what(number), revenue))


# A rule settles what has one sensible reading, and yields a question for what has two.
Rule: TypeAlias = Callable[[Export], Iterable[str]]
