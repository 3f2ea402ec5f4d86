"""What the user said about a customer table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from jaxregret.files.opening import Data
from jaxregret.model.names import folded


class Choice(NamedTuple):
    """Some of a column's values or, if negated, all the others. With no values, the column's amounts."""

    column: str
    values: tuple[str, ...]
    is_negated: bool = False


class Cap(NamedTuple):
    """The most that a customer counts for: an amount, or a quantile of the buyers' amounts."""

    value: float
    is_quantile: bool


class Pricing(NamedTuple):
    """What a conversion is worth, if that was given, and whether there is a cost to set against it."""

    price: float | None = None
    has_cost: bool = False


@dataclass(frozen=True)
class Layout:
    """The options by their names. None leaves a column to the usual names, and "" says there is none."""

    arm: str | None = None
    revenue: str | None = None
    converted: str | None = None
    id: str | None = None
    order_id: str | None = None
    count: str | None = None
    buyers: str | None = None
    squares: str | None = None
    strata: str | None = None
    control: str | None = None
    arms: Sequence[str] = ()
    customers: Mapping[str, float] = field(default_factory=dict)
    by: Sequence[str] = ()
    where: Sequence[Choice] = ()
    unpaid: Sequence[Choice] = ()
    exchange: Mapping[str, float] = field(default_factory=dict)
    cap: Cap | None = None
    orders: Data | None = None
    orders_sheet: str | None = None
    assigned_at: str | None = None  # Or one date for everybody.
    ordered_at: str | None = None
    as_of: date | None = None
    window: int | None = None
    covariate: Sequence[str] = ()
    features: Sequence[str] = ()
    cost_column: Mapping[str, float | None] = field(default_factory=dict)  # With their prices.

    @property
    def money_columns(self) -> list[str]:
        """The cost columns that have no price of their own, and so hold money."""
        return [name for name, price in self.cost_column.items() if is_money(price)]

    @property
    def given(self) -> list[str]:
        """The options that the user gave."""
        return [
            name
            for name, value in vars(self).items()
            if value is not None and (name == "orders" or value == "" or value)
        ]


def is_money(price: float | None) -> bool:
    """Whether a cost column at this price holds money, and no count of events."""
    return price in (None, 1, -1)


def apart(values: Sequence[str], known: Collection[str]) -> list[str]:
    """Each of `A,B`, unless that is itself one of the `known` labels."""
    whole = set(map(folded, known))
    return [
        part.strip()
        for value in values
        for part in ([value] if folded(value) in whole else value.split(","))
    ]
