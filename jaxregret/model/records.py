"""The records that go into a decision and come out of it. Importing them does not import JAX."""

from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

# A JAX or NumPy array, a number or a nested list. Records hold whichever their maker gave them.
Numbers: TypeAlias = Any


class Arms(NamedTuple):
    """What a test observed. Each field is `[arms]`, and arm 0 is the control."""

    customers: Numbers
    buyers: Numbers
    revenue: Numbers


class Prior(NamedTuple):
    """Beliefs before the test. Each field is a scalar or `[arms]`.

    The conversion rate is Beta(`alpha`, `beta`). A price is Gamma with shape `alpha_price` and an
    unknown rate, which is Gamma with shape `rate_shape` and rate `beta_price`. Left out,
    `rate_shape` is `alpha_price`.
    """

    alpha: Numbers
    beta: Numbers
    alpha_price: Numbers
    beta_price: Numbers
    rate_shape: Numbers = None


class Cost(NamedTuple):
    """Uncertain costs per customer: normal, and independent of revenue. Each field is `[arms]`."""

    mean: Numbers
    sd: Numbers


class Lift(NamedTuple):
    """A normal prior on the log of an arm's revenue per customer over the control's.

    `mean` is a scalar for every arm but the control, or `[arms]` with 0 first. `sd` is a scalar.
    """

    mean: Numbers
    sd: Numbers


class Campaign(NamedTuple):
    """Everything that one decision depends on. With a leading axis on each leaf, many of them."""

    arms: Arms
    prior: Prior
    cost: Numbers
    margin: Numbers
    cost_sd: Numbers = None
    lift: Any = None


class Decision(NamedTuple):
    """The best action, and what each action is expected to lose per customer.

    Attributes:
        best: The action with the highest expected profit. A tie goes to the lower index.
        regret: `E[max profit] - E[profit]` of each action.
        prob_best: Each action's chance of having the highest profit.
        expected_profit: Each action's margin on its mean revenue, less its cost.
        error: A bound on the regrets' absolute error; for Monte Carlo, their standard error.
        status: A `Status`. Bad input gives NaN in every figure and -1 in `best`.
    """

    best: Numbers
    regret: Numbers
    prob_best: Numbers
    expected_profit: Numbers
    error: Numbers
    status: Numbers


class Sensitivity(NamedTuple):
    """A decision, with the derivatives of its regrets. The first axis of each is the action.

    Attributes:
        decision: The decision itself.
        cost: `[actions, arms]`.
        prior: For each field `[actions]` where it was a scalar, else `[actions, arms]`. Where
            `rate_shape` was left out it is None, and `alpha_price` covers both roles.
        margin: `[actions]`.
        cost_sd: `[actions, arms]`, where the cost was a `Cost`.
        lift: A `Lift` of derivatives, where there was one. Its `mean` is `[actions, arms]`.
    """

    decision: Decision
    cost: Numbers
    prior: Prior
    margin: Numbers
    cost_sd: Numbers = None
    lift: Any = None


class Details(NamedTuple):
    """The figures that explain decisions. Every array starts with `[campaigns]`.

    Attributes:
        gain_interval: 95% of each action's profit less the control's, `[arms, 2]`.
        break_even_cost: The cost at which each action would tie with the control.
        turning_cost: The cost at which it would tie with the best other action.
        posterior: The updated priors.
        cost_slopes: The regrets' derivatives in the costs, `[actions, arms]`.
        slopes: Their derivatives in the margin, and in each prior of all arms at once.
        swings: Their derivatives in the logarithms of those inputs.
        cost_sd_slopes: Their derivatives in the costs' sds, where costs are uncertain.
    """

    gain_interval: Numbers
    break_even_cost: Numbers
    turning_cost: Numbers
    posterior: Prior
    cost_slopes: Numbers
    slopes: dict[str, Numbers]
    swings: dict[str, Numbers]
    cost_sd_slopes: Numbers = None


class Sizing(NamedTuple):
    """The best further test. Its value and that value's error are totals over the audience."""

    more_customers: Numbers
    value_of_test: float
    error: float
    value_of_perfect_information: float


class Status(IntEnum):
    """Why a decision cannot be trusted, or `OK`."""

    OK = 0
    INVALID_DATA = 1
    INVALID_PRIOR = 2
    INVALID_COST = 3
    INFINITE_MEAN = 4
    OUT_OF_RANGE = 5
    IMPRECISE = 6

    @property
    def message(self) -> str:
        """The status in words."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.OK: "ok",
    Status.INVALID_DATA: (
        "the data must be finite, with 0 <= buyers <= customers, "
        "and a revenue that is not negative and is 0 without buyers"
    ),
    Status.INVALID_PRIOR: "every prior must be finite and, but for the lift's mean, above 0",
    Status.INVALID_COST: "every cost must be finite, its sd not negative, and the margin above 0",
    Status.INFINITE_MEAN: (
        "an arm's mean revenue is infinite: rate_shape + buyers * alpha_price must be above 1"
    ),
    Status.OUT_OF_RANGE: "the figures are too large or too small for floating-point numbers",
    Status.IMPRECISE: "the regrets or probabilities could not be computed to the promised accuracy",
}
