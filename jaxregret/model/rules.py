"""The rules on single figures, which the data and the options share."""

from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jaxregret.errors import InputError, shown
from jaxregret.model.arrays import AnyArray, HostArray
from jaxregret.model.records import Prior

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

    def holds(self, value: AnyArray) -> AnyArray:
        """Whether the value keeps the rule. NaN does not."""
        inside = (value > self.low if self.exclusive else value >= self.low) & (value <= self.high)
        return inside & (np.floor(value) == value) if self.whole else inside

    def all_hold(self, values: HostArray) -> bool:
        """`holds` for a whole array, in fewer passes over it."""
        ends = self.holds(values.min()) and self.holds(values.max())
        return bool(ends and (not self.whole or np.array_equal(np.floor(values), values)))

    def check(self, value: Any, what: str) -> float:
        """An option's value as a float, once it is a number that keeps the rule."""
        if isinstance(value, Decimal):
            value = float(value)
        elif getattr(value, "shape", None) == () and "key" not in str(value.dtype):
            value = value.item()
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and self.low <= value <= self.high and self.holds(float(value))):
            raise InputError(f"{what} is {shown(value)}, but must be {self.words}.")
        return float(value)


COUNT = Rule("a whole number from 0 to 1e15", 0, LARGEST_COUNT, whole=True)
AMOUNT = Rule("a number from 0 to 1e100", 0)
SQUARES = Rule("a number from 0 to 1e250", 0, 1e250)
COST = Rule("a number from -1e100 to 1e100", -LARGEST_FIGURE)
POSITIVE = Rule("a number above 0, up to 1e100", 0, exclusive=True)
SHARE = Rule("a number from 0 to 1", 0, 1)
STEPS = Rule("a whole number from 1 to 50", 1, 50, whole=True)

# The keys that are no observation. The option `set` can supply them.
SETTINGS = {"unit_cost": COST, "unit_cost_sd": AMOUNT, "margin": POSITIVE} | dict.fromkeys(
    Prior._fields, POSITIVE
)
