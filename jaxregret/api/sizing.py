"""How large a test should be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from jaxregret.analysis.allocation import plan_test_and_roll
from jaxregret.api.options import PEOPLE, public
from jaxregret.api.results import Figures
from jaxregret.caller import option
from jaxregret.errors import InputError, shown
from jaxregret.model.arrays import HostArray
from jaxregret.model.rules import Rule
from jaxregret.report.json_values import plain

_MEAN = Rule("a number from -1e30 to 1e30", -1e30, 1e30)
_SPREAD = Rule("a number from 1e-30 to 1e30", 1e-30, 1e30)


@dataclass(frozen=True)
class FurtherTest(Figures):
    """The best further test. Its values, and the estimate of their `error`, are totals over the audience."""

    verdict: Literal["test_more", "act"]
    best_action: str
    more_customers: Mapping[str, int]
    value_of_test: float
    value_of_perfect_information: float
    error: float

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `jaxregret size` prints."""
        return plain(vars(self))


@dataclass(frozen=True)
class FirstTest(Figures):
    """The sizes of the control and the test arm, and the expected profit over the whole audience."""

    test_size: tuple[int, ...]
    expected_profit: float

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `jaxregret size` prints."""
        return plain(vars(self))


def _by_arm(value: object, rule: Rule, keyword: str) -> HostArray:
    values = np.atleast_1d(np.asarray(value, object))
    if value is None or values.shape not in ((1,), (2,)):
        found = "missing" if value is None else shown(value)
        raise InputError(
            f"{option(keyword)} is {found}, but Test & Roll needs one value, or the control's and the test's."
        )
    return np.broadcast_to([rule.check(one, option(keyword)) for one in values], 2)


@public
def size_first_test(
    audience: float,
    *,
    mean: float | Sequence[float],
    prior_sd: float | Sequence[float],
    sd: float | Sequence[float],
) -> FirstTest:
    """Size a test before any data, by Feit and Berman's Test & Roll (2019).

    Each arm's mean response is Normal(`mean`, `prior_sd`), and one customer's has `sd` around that.
    Each is one value, or the control's and the test's.

    >>> size_first_test(100_000, mean=0.68, prior_sd=0.03, sd=0.466476).test_size
    (2284, 2284)
    """
    figures = (
        _by_arm(mean, _MEAN, "mean"),
        _by_arm(prior_sd, _SPREAD, "prior_sd"),
        _by_arm(sd, _SPREAD, "sd"),
    )
    sizes, profit = plan_test_and_roll(PEOPLE.check(audience, option("audience")), *figures)
    return FirstTest(sizes, float(profit))
