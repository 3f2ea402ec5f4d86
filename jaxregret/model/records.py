"""The records that go into a decision and come out of it. Importing them does not import JAX."""

from enum import IntEnum
from typing import Any, Generic, NamedTuple

from jaxregret.model.arrays import AnyArray, Leaf


class Arms(NamedTuple, Generic[Leaf]):
    """What a test observed. Each field is `[arms]`, and arm 0 is the control."""

    customers: Leaf
    buyers: Leaf
    revenue: Leaf


class Prior(NamedTuple, Generic[Leaf]):
    """Beliefs before the test. Each field is a scalar or `[arms]`.

    The conversion rate is Beta(`alpha`, `beta`). A price is Gamma with shape `alpha_price` and an
    unknown rate, which is Gamma with shape `rate_shape` and rate `beta_price`. Left out,
    `rate_shape` is `alpha_price`.
    """

    alpha: Leaf
    beta: Leaf
    alpha_price: Leaf
    beta_price: Leaf
    rate_shape: Leaf | Any = None  # Only a user's prior has None, so readers need not check.


class Cost(NamedTuple, Generic[Leaf]):
    """Uncertain costs per customer: normal, and independent of revenue. Each field is `[arms]`."""

    mean: Leaf
    sd: Leaf


class Lift(NamedTuple, Generic[Leaf]):
    """A normal prior on the log of an arm's revenue per customer over the control's.

    `mean` is a scalar for every arm but the control, or `[arms]` with 0 first. `sd` is a scalar.
    So is `exceptions`, the share of campaigns that follow neither this nor the full weight of the
    other priors. Left out, there are none.
    """

    mean: Leaf
    sd: Leaf
    exceptions: Leaf | Any = None


USUAL_EXCEPTIONS = 0.1  # The share to assume where none was learned or given.


class Outlays(NamedTuple):
    """Columns of costs that a test recorded for each customer, such as discounts or unsubscribes.

    In an arm, a column's mean is `base + slope * revenue`, with a normal error.

    Attributes:
        price: What one unit of each column costs, `[columns]`.
        base, slope: Each `[arms, columns]`.
        covariance: That of the errors, `[arms, columns, columns]`.
    """

    price: AnyArray
    base: AnyArray
    slope: AnyArray
    covariance: AnyArray


class Campaign(NamedTuple):
    """Everything that one decision depends on. With a leading axis on each leaf, many of them."""

    arms: Arms
    prior: Prior
    cost: AnyArray
    margin: AnyArray  # One number, or one for each arm.
    cost_sd: AnyArray = None
    lift: Any = None
    active: AnyArray = None  # 1 or 0 for each arm, as floats so that `grad` takes it.
    order_cost: AnyArray = None
    orders: AnyArray = None  # For each buyer, where that is not 1.
    outlays: Any = None

    @property
    def has_own_margins(self) -> bool:
        """Whether there is a margin for each arm."""
        return self.margin.ndim == self.cost.ndim

    @property
    def has_offers(self) -> bool:
        """Whether some costs come with the sales, and not with each customer alike."""
        return self.order_cost is not None or self.outlays is not None

    @property
    def has_uncertain_cost(self) -> bool:
        """Whether the methods meet a cost with an sd, be it only that of a `stand_in`."""
        is_coupled = self.lift is not None and self.has_offers
        return self.cost_sd is not None or self.outlays is not None or is_coupled


class Decision(NamedTuple, Generic[Leaf]):
    """The best action, and what each action is expected to lose per customer.

    Attributes:
        best: The action with the highest expected profit. A tie goes to the lower index.
        regret: `E[max profit] - E[profit]` of each action.
        prob_best: Each action's chance of having the highest profit.
        expected_profit: Each action's margin on its mean revenue, less its costs.
        error: An estimate of the regrets' absolute error; for Monte Carlo, their standard error.
        status: A `Status`. Bad input gives NaN in every figure and -1 in `best`.

    A masked arm has an infinite regret, no chance of being best, and a profit of minus infinity.
    """

    best: Leaf
    regret: Leaf
    prob_best: Leaf
    expected_profit: Leaf
    error: Leaf
    status: Leaf


class Sensitivity(NamedTuple, Generic[Leaf]):
    """A decision, with the derivatives of its regrets. The first axis of each is the action.

    Attributes:
        decision: The decision itself.
        cost: `[actions, arms]`.
        prior: For each field `[actions]` where it was a scalar, else `[actions, arms]`. Where
            `rate_shape` was left out it is None, and `alpha_price` covers both roles.
        margin: `[actions]`, or `[actions, arms]` where each arm has its own.
        cost_sd: `[actions, arms]`, where the cost was a `Cost`.
        lift: A `Lift` of derivatives, where there was one. Its `mean` is `[actions, arms]`.
        order_cost: `[actions, arms]`, where there was one.
        cost_column: `[actions, columns]`, in the price of each of a table's cost columns.
    """

    decision: Decision[Leaf]
    cost: Leaf
    prior: Prior[Leaf]
    margin: Leaf
    cost_sd: Leaf | None = None
    lift: Lift[Leaf] | None = None
    order_cost: Leaf | None = None
    cost_column: Leaf | None = None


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
        "a revenue that is not negative and is 0 without buyers, "
        "and any mask true or false for each arm, and true for two or more"
    ),
    Status.INVALID_PRIOR: (
        "every prior must be finite and, but for the lift's mean, above 0, "
        "and a share of exceptions from 0 to 1"
    ),
    Status.INVALID_COST: "every cost must be finite, its sd not negative, and every margin above 0",
    Status.INFINITE_MEAN: (
        "an arm's mean revenue is infinite: rate_shape + buyers * alpha_price must be above 1"
    ),
    Status.OUT_OF_RANGE: "the figures are too large or too small for floating-point numbers",
    Status.IMPRECISE: "the regrets or probabilities could not be computed accurately enough",
}
