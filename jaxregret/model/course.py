"""A test's course over its window: what has come, what is forecast, and what waiting would show."""

import math
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.daily import Daily, daily
from jaxregret.model.delay import (
    Days,
    Path,
    forecast_path,
    observed_path,
    reached_days,
    share_so_far,
)
from jaxregret.model.effective import effective_arms
from jaxregret.model.ledger import Ledger
from jaxregret.model.records import Arms
from jaxregret.model.spread import relative_variance

_LEANING = 1.25  # A forecast matters where it multiplies a relative variance by this.


class Window(NamedTuple):
    """The days from each customer's assignment that count.

    Attributes:
        end: The first day that the data lacks, since 1970.
        is_given: Whether the user chose it. Only then is anything forecast.
        is_common: Whether it is all the time that everyone has had, as they entered on one day.
        most: What one customer can bring in it, for conversions or under a cap.
    """

    days: int
    end: int
    is_given: bool
    is_common: bool
    most: float = math.inf


class Course(NamedTuple):
    """One campaign's days so far, and its `path` to the window's end."""

    window: Window
    seen: Daily
    path: Path

    @property
    def is_forecast(self) -> bool:
        """Whether some days come from the model of the delay."""
        return self.window.is_given and self.seen.reached < self.window.days

    @property
    def days_covered(self) -> int:
        """The days that the figures are for. A segment's may fall short of a window that nobody chose."""
        return self.window.days if self.window.is_given else self.seen.reached

    @property
    def leans_on_forecast(self) -> bool:
        """Whether that model brings much of the uncertainty."""
        mean, variance = (part[:, [self.seen.reached - 1, -1]] for part in self.path)
        seen, whole = (variance * mean[:, ::-1] ** 2).T
        return bool(np.any(whole > _LEANING * seen))

    @property
    def days_left(self) -> int:
        """Until the last customer has finished."""
        return self.window.days - self.seen.youngest

    @property
    def share_observed(self) -> HostArray:
        """The share of each arm's revenue over the window that has come in."""
        days, mean = self.seen.days, self.path.mean[:, -1]
        if not self.days_left:
            return np.ones_like(mean)
        return share_so_far(days, days.customers[:, 0] * self.seen.entered, mean)

    def totals(self, plain: HostArray) -> HostArray:
        """The customers, buyers, revenue and squares of effective arms, from the `plain` ones."""
        spread = relative_variance(*plain[1:])
        arms = effective_arms(Arms(*plain[:3]), spread, *(part[:, -1] for part in self.path))
        # An arm without a sale has had only part of its chance.
        customers = arms.customers * np.where(plain[1] > 0, 1, self.share_observed)
        squares = (1 + spread) * arms.revenue**2 / np.where(arms.buyers > 0, arms.buyers, 1)
        return np.array([customers, *arms[1:], np.where(arms.revenue > 0, squares, plain[3])])

    def precision_after(self, more: int) -> HostArray:
        """How many times as precise each arm is expected to be after `more` days, with nobody new."""
        days, mean = self.seen.days, self.path.mean
        sizes = np.repeat(days.customers[:, :1] * self.seen.entered[:, None], more, axis=1)
        customers = np.hstack([sizes, days.customers])[:, : self.window.days]
        later = days._replace(customers=customers, revenue=np.diff(mean, prepend=0))
        with np.errstate(all="ignore"):
            now, then = (
                path.variance[:, -1] / path.mean[:, -1] ** 2
                for path in (self.path, _path(later, reached_days(customers), self.window, None))
            )
            ratio = now / then
        sells = np.isfinite(ratio)
        return np.maximum(np.where(sells, ratio, ratio[sells].mean() if sells.any() else 1), 1)


def _path(days: Days, is_reached: HostArray, window: Window, others: Days | None) -> Path:
    if window.is_given and not is_reached.all():
        return forecast_path(days, is_reached, window.most, others)
    return observed_path(days, is_reached)


def _rest(whole: Days, part: Days) -> Days:
    customers = np.maximum(whole.customers - part.customers, 0)
    sums = whole.customers * whole.revenue - part.customers * part.revenue
    return whole._replace(
        customers=customers, revenue=sums / np.where(customers >= 1, customers, np.inf)
    )


def course_of(ledger: Ledger, window: Window, whole: Course | None = None) -> Course | None:
    """The course of a test or, given the `whole`, of one of its segments. None if it is too early."""
    if (seen := daily(ledger, window.days)) is None:
        return None
    others = None if whole is None else _rest(whole.seen.days, seen.days)
    is_reached = np.arange(window.days) < seen.reached
    return Course(window, seen, _path(seen.days, is_reached, window, others))
