"""The rules on single figures, which the data and the options share."""

import re
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jaxregret.errors import InputError, shown
from jaxregret.model.arrays import AnyArray, HostArray
from jaxregret.model.records import Prior

MOST_ARMS = 50
MOST_DAYS = 3660  # In a window.
DAY = 86_400  # Seconds.
SDS_OF_95 = 1.959964  # Half the width of a normal law's 95% interval.
LARGEST_COUNT = 1e15  # Float64 still holds every whole number up to here.
LARGEST_FIGURE = 1e100  # Sums of squares of such figures cannot overflow.

_CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB|TRY|KRW"
CURRENCY = re.compile(rf"[A-Z]{{0,2}}[$£-¥\u20a0-\u20bf]|{_CODES}|kr\.?|Fr\.|zł|Kč")
_DIGITS = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+"
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?)(?:{CURRENCY.pattern})? ?(?P<digits>(?:{_DIGITS})(?:[eE][-+]?\d{{1,3}})?) ?"
    rf"(?:(?P<percent>%)|{CURRENCY.pattern})?"
)


def is_percentage(value: object) -> bool:
    """Whether a value is written as `40%` is."""
    return isinstance(value, str) and value.strip().endswith("%")


def _as_written(text: str) -> float | str:
    """The number in `40%`, `$0.10` or `1,000,000`. Any other text stays as it is."""
    if not (found := _WRITTEN.fullmatch(text.strip())):
        return text
    number = Decimal(found["sign"] + found["digits"].replace(",", ""))
    return float(number / 100 if found["percent"] else number)


class Rule(NamedTuple):
    """What one figure must satisfy. `holds` takes a number or an array.

    With `percent_up_to` the figure may be written as a percentage, and then be that high.
    """

    words: str
    low: float
    high: float = LARGEST_FIGURE
    exclusive: bool = False
    whole: bool = False
    percent_up_to: float | None = None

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
        rule, given = self, value
        if is_percentage(value) and self.percent_up_to is not None:
            rule, value = self._replace(high=self.percent_up_to), _as_written(value)
        elif isinstance(value, str) and not is_percentage(value):
            value = _as_written(value)
        elif isinstance(value, Decimal):
            value = float(value)
        elif getattr(value, "shape", None) == () and "key" not in str(value.dtype):
            value = given = value.item()
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and rule.low <= value <= rule.high and rule.holds(float(value))):
            raise InputError(f"{what} is {shown(given)}, but must be {self.words}.")
        return float(value)


COUNT = Rule("a whole number from 0 to 1e15", 0, LARGEST_COUNT, whole=True)
AMOUNT = Rule("a number from 0 to 1e100", 0)
SQUARES = Rule("a number from 0 to 1e250", 0, 1e250)
COST = Rule("a number from -1e100 to 1e100", -LARGEST_FIGURE)
POSITIVE = Rule("a number above 0, up to 1e100", 0, exclusive=True)
SHARE = Rule("a number from 0 to 1", 0, 1, percent_up_to=1)
MARGIN = Rule(
    "a share above 0 and up to 1, such as 0.4, or a percentage, such as 40%",
    0,
    1,
    exclusive=True,
    percent_up_to=LARGEST_FIGURE,
)
STEPS = Rule("a whole number from 1 to 50", 1, 50, whole=True)

# The keys that are no observation. The option `set` can supply them.
SETTINGS = {
    "unit_cost": COST,
    "unit_cost_sd": AMOUNT,
    "order_cost": COST,
    "margin": MARGIN,
    **dict.fromkeys(Prior._fields, POSITIVE),
}
