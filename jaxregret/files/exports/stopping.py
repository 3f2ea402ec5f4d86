"""Where an export's orders end. Days that only seem empty would look as if the sales were over."""

import math
from collections.abc import Mapping

_QUIET = 0.6  # Of the orders to expect. Weekdays alone seldom make a day that quiet.
_BEYOND_CHANCE = 2.0  # Standard deviations below that.


def last_full_date(orders: Mapping[int, int], first: int, last: int) -> int:
    """The date from `first` to `last` after which the orders stop abruptly, or else `last`."""
    later, found = 0, last
    for date in sorted((date for date in orders if first <= date <= last), reverse=True):
        today, before = orders[date], orders.get(date - 1, 0)
        # Sales that are dying away go on doing so, and one busy day promises no other.
        trend = min(today / before, 1) if before else 0
        expected = min(today, before) * trend * (1 + trend * (last - date > 1))
        if date < last and math.sqrt(_QUIET * expected) - math.sqrt(later + 1) > _BEYOND_CHANCE / 2:
            found = date
        later += today
    return found
