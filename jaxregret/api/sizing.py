"""How large a test should be."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from jaxregret.analysis.allocation import plan_test_and_roll
from jaxregret.api.experiments import assumptions_of, one_campaign
from jaxregret.api.options import (
    PEOPLE,
    Costs,
    ForArms,
    Options,
    PriorsLike,
    public,
    refuse_without,
)
from jaxregret.api.results import Figures, FrozenDict
from jaxregret.caller import option
from jaxregret.errors import InputError, shown
from jaxregret.model.arrays import HostArray
from jaxregret.model.experiment import Assumptions
from jaxregret.model.names import folded
from jaxregret.model.observed import PAIR, Actions, Observed
from jaxregret.model.outcome import Sizing, Waiting
from jaxregret.model.records import Arms, Prior, Status
from jaxregret.model.rules import Rule
from jaxregret.report.json_values import plain

ByArm: TypeAlias = float | Sequence[float]

_FIXED_PRICE_SHAPE = 1e6  # Prices that are within 0.1% of one another.
_MEAN = Rule("a number from -1e30 to 1e30", -1e30, 1e30)
_SPREAD = Rule("a number from 1e-30 to 1e30", 1e-30, 1e30)


@dataclass(frozen=True)
class FurtherTest(Figures):
    """The best further test. Its values, and the estimate of their `error`, are totals over the audience.

    Where a window is still open, the test comes on top of `waiting`, and the verdict may be to do only that.
    """

    verdict: Literal["test_more", "wait", "act"]
    best_action: str
    more_customers: Mapping[str, int]
    value_of_test: float
    value_of_perfect_information: float
    error: float
    waiting: Waiting | None = None

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `jaxregret size` prints."""
        return plain({key: value for key, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class FirstTest(Figures):
    """The sizes of the control and the test arm, and the expected profit over the whole audience."""

    test_size: tuple[int, ...]
    expected_profit: float

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `jaxregret size` prints."""
        return plain(vars(self))


def further_test(
    actions: Actions,
    best_action: str,
    sizing: Sizing,
    waiting: Waiting | None = None,
    *,
    waits: bool = False,
) -> FurtherTest:
    """A sizing, under the actions' names."""
    return FurtherTest(
        verdict="test_more" if sizing.more_customers.any() else "wait" if waits else "act",
        best_action=best_action,
        more_customers=FrozenDict(actions.keyed(sizing.more_customers.tolist())),
        value_of_test=sizing.value_of_test,
        value_of_perfect_information=sizing.value_of_perfect_information,
        error=sizing.error,
        waiting=waiting,
    )


def _at_one_price(assumptions: Assumptions) -> Assumptions:
    """Priors that were learned from conversions alone, with what a conversion is worth."""
    if assumptions.learned is None or not math.isnan(assumptions.learned[0].beta_price):
        return assumptions
    if assumptions.price is None and assumptions.has_cost:
        raise InputError(
            f"These priors know only conversions, so a cost needs {option('price')}: what one is worth."
        )
    prior, lift = assumptions.learned
    prices = _FIXED_PRICE_SHAPE, assumptions.price or 1, _FIXED_PRICE_SHAPE + 1
    return replace(assumptions, learned=(Prior(*prior[:2], *prices), lift), price=None)


def _from_priors(audience: float, options: Options) -> FurtherTest:
    """A first test is a further one, after a test without customers."""
    assumptions = _at_one_price(assumptions_of(options))
    given = {**assumptions.costs, **assumptions.margins, **assumptions.order_costs}
    named = [name for name in given if folded(name) not in ("", "control", *PAIR.names)]
    actions = Actions(("control", *named)) if named else PAIR
    nothing = np.zeros((1, len(actions.names)))
    observed = Observed(actions, Arms(nothing, nothing, nothing), nothing, np.array([1]), {})
    campaigns = one_campaign(observed, assumptions).campaigns

    from jaxregret.analysis.methods import EXACT
    from jaxregret.analysis.sizing import size_test
    from jaxregret.batch.campaigns import take

    campaign, decision = take((campaigns, EXACT.decide(campaigns)), 0)
    if decision.status != Status.OK:
        raise InputError(f"There is no answer: {Status(decision.status).message}.")
    return further_test(
        actions, actions.names[decision.best], size_test(campaign, decision, audience)
    )


def _by_arm(value: object, rule: Rule, keyword: str) -> HostArray:
    values = np.atleast_1d(np.asarray(value, object))
    if value is None or values.shape not in ((1,), (2,)):
        found = "missing" if value is None else shown(value)
        raise InputError(
            f"{option(keyword)} is {found}, but Test & Roll needs one value, or the control's and the test's."
        )
    return np.broadcast_to([rule.check(one, option(keyword)) for one in values], 2)


@overload
def size_first_test(audience: float, *, mean: ByArm, prior_sd: ByArm, sd: ByArm) -> FirstTest: ...


@overload
def size_first_test(
    audience: float,
    *,
    priors: PriorsLike,
    cost: Costs | None = None,
    margin: ForArms | None = None,
    order_cost: ForArms | None = None,
    price: float | None = None,
) -> FurtherTest: ...


@public
def size_first_test(
    audience: float,
    *,
    priors: PriorsLike | None = None,
    cost: Costs | None = None,
    margin: ForArms | None = None,
    order_cost: ForArms | None = None,
    price: float | None = None,
    mean: ByArm | None = None,
    prior_sd: ByArm | None = None,
    sd: ByArm | None = None,
) -> FirstTest | FurtherTest:
    """Size a test before any data.

    With learned `priors`, the answer is that of `Result.size`, and `cost`, `margin`, `order_cost` and
    `price` are those of `analyze`. Their names make an arm each, beside `control`.

    Otherwise it is Feit and Berman's Test & Roll (2019). Each arm's mean response is
    Normal(`mean`, `prior_sd`), and one customer's has `sd` around that. Each is one value, or the
    control's and the test's.

    >>> size_first_test(100_000, mean=0.68, prior_sd=0.03, sd=0.466476).test_size
    (2284, 2284)
    """
    audience = PEOPLE.check(audience, option("audience"))
    money = Options(cost=cost, margin=margin, order_cost=order_cost, price=price)
    if priors is not None:
        refuse_without(
            f"Test & Roll, not with {option('priors')}", mean=mean, prior_sd=prior_sd, sd=sd
        )
        return _from_priors(audience, money | Options(priors=priors))
    refuse_without(f"a test's data or {option('priors')}", **money)
    figures = (
        _by_arm(mean, _MEAN, "mean"),
        _by_arm(prior_sd, _SPREAD, "prior_sd"),
        _by_arm(sd, _SPREAD, "sd"),
    )
    sizes, profit = plan_test_and_roll(audience, *figures)
    return FirstTest(sizes, float(profit))
