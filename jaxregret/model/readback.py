"""How a customer table was read, so that its owner can see whether that is right."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxregret.errors import counted, quoted

EARLIER_SPEND = "earlier spend"


class ArmTotals(NamedTuple):
    """What counts in one arm."""

    customers: int
    buyers: int
    revenue: float


class LeftOut(NamedTuple):
    """Rows, sales or customers that do not count, and their revenue."""

    what: str
    revenue: float


class Narrowing(NamedTuple):
    """The covariates that were used, and what they are worth.

    Attributes:
        more_customers: How many more would narrow the answer as much.
        worth: For each arm, the customers without covariates that one equals.
    """

    used: Sequence[str]
    more_customers: int
    worth: Sequence[float]

    @property
    def sentence(self) -> str:
        """The same in words."""
        return (
            f"Allowing for {covariates_named(self.used)} narrows the answer as much as "
            f"{counted(self.more_customers, 'more customer')} would."
        )


class ReadBack(NamedTuple):
    """The reading of a table. It names no option, so that it is the same for every caller.

    Attributes:
        row: What a row was taken to be.
        columns: The columns used, by their part.
        arms: The control first.
        steps: What else was done to the figures.
    """

    rows: int
    row: str
    columns: Mapping[str, str]
    arms: Mapping[str, ArmTotals]
    left_out: Sequence[LeftOut]
    steps: Sequence[str]

    def sentences(self) -> list[str]:
        """The same in words."""
        return [
            f"Read {counted(self.rows, 'row')}, each {self.row}.",
            columns_used(self.columns),
            *(
                f"{'Arm' if at else 'Control'} {quoted(name)}: {counted(arm.customers, 'customer')}, "
                f"{counted(arm.buyers, 'buyer')}, revenue {arm.revenue:,.2f}."
                for at, (name, arm) in enumerate(self.arms.items())
            ),
            *(f"Left out {what}, with revenue {revenue:,.2f}." for what, revenue in self.left_out),
            *self.steps,
        ]


def covariates_named(names: Sequence[str]) -> str:
    """Covariates as they stand in a sentence."""
    return " and ".join(name if name == EARLIER_SPEND else quoted(name) for name in names)


def columns_used(columns: Mapping[str, str]) -> str:
    """The sentence on any table's columns."""
    parts = (f"{part.replace('_', ' ')} {quoted(name)}" for part, name in columns.items())
    return f"Columns: {', '.join(parts)}."
