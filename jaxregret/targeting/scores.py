"""What each customer says about the gain of each action.

A customer is seen in one arm only. Their profit's surprise, over their chance of being in that arm,
stands for that arm among all customers like them. Taking off what their features foretell removes
noise and no gain, whether or not that forecast is good, as the arms were drawn at random.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from jaxregret.model.arrays import HostArray
from jaxregret.model.customers import Customers
from jaxregret.model.records import Campaign
from jaxregret.targeting.bins import Bins

_MOST_FITTED, _BLOCK = 100_000, 2**17  # Customers for the forecast, and in one step of it.
_MOST_LEVELS = 250  # What scikit-learn takes as categories.
_TAMED = 0.99  # Of the buyers. Larger surprises count for no more while rules are sought.


class Scores(NamedTuple):
    """The first six have an entry for each customer, and the last two one for each arm.

    Attributes:
        weight: One over the chance of being in their arm.
        surprise: Their profit, less their forecast and their arm's `gain`.
        tamed: The same without its extremes.
        spend: What their arm has cost for them.
        gain: Over the control, among all customers.
        cost_sd: That of the cost per customer.
    """

    arm: HostArray
    weight: HostArray
    surprise: HostArray
    tamed: HostArray
    spend: HostArray
    bought: HostArray
    gain: HostArray
    cost_sd: HostArray

    def mean(self, values: HostArray, rows: HostArray) -> tuple[HostArray, HostArray]:
        """Each arm's mean over these rows, and its variance. An arm without a row has 0 and infinity."""
        arm, weight, values = self.arm[rows], self.weight[rows], values[rows]

        def total(figures: HostArray) -> HostArray:
            return np.bincount(arm, figures, len(self.gain))

        size = total(weight)
        mean = total(weight * values) / np.maximum(size, 1)
        scatter = total((weight * (values - mean[arm])) ** 2)
        return mean, np.where(size > 0, scatter / np.maximum(size, 1) ** 2, np.inf)

    def of_policy(self, shares: HostArray, rows: HostArray) -> HostArray:
        """What each of these rows says of giving its like each action with these `shares`."""
        over_control = shares - (np.arange(len(shares)) == 0)
        return (
            shares @ self.gain
            + over_control[self.arm[rows]] * self.weight[rows] * self.surprise[rows]
        )


def _forecast(
    inputs: Sequence[HostArray], is_category: Sequence[bool], profit: HostArray, smallest: int
) -> HostArray:
    """Each customer's profit as the other half of the customers foretells it."""
    forecast = np.zeros(len(profit))
    halves = np.array_split(np.random.default_rng(0).permutation(len(profit)), 2)

    def matrix(rows: HostArray) -> HostArray:
        return np.column_stack([values[rows] for values in inputs]).astype(float)

    for own, other in (halves, halves[::-1]):
        model = HistGradientBoostingRegressor(
            learning_rate=0.2,
            max_iter=20,
            max_leaf_nodes=8,
            min_samples_leaf=max(smallest * min(_MOST_FITTED, len(other)) // len(profit) // 2, 20),
            categorical_features=np.array(is_category),
            early_stopping=False,
            random_state=0,
        ).fit(matrix(other[:_MOST_FITTED]), profit[other[:_MOST_FITTED]])
        for rows in np.array_split(np.sort(own), len(own) // _BLOCK + 1):
            forecast[rows] = model.predict(matrix(rows))
        forecast[own] -= forecast[own].mean()
    # It counts only as far as it has proved itself.
    return forecast * np.clip(forecast @ profit / (forecast @ forecast + 1e-300), 0, 1)


def scores_of(
    customers: Customers,
    campaign: Campaign,
    bins: Sequence[Bins],
    codes: Sequence[HostArray],
    smallest: int,
) -> Scores:
    """`campaign` gives the margins and costs, and `smallest` is the fewest customers in a rule."""
    arm, arms, everyone = customers.arm, len(campaign.cost), np.arange(len(customers.arm))
    margin, spend = np.broadcast_to(campaign.margin, arms), campaign.cost[arm]
    if campaign.order_cost is not None:
        spend = spend + campaign.order_cost[arm] * customers.orders
    if campaign.outlays is not None:
        spend = spend + customers.outlays @ campaign.outlays.price
    profit = margin[arm] * customers.amount - spend
    spend = spend + np.maximum(margin[0] - margin, 0)[arm] * customers.amount
    weight, bought = 1 / customers.chances(arms)[customers.stratum, arm], customers.amount > 0
    cost_sd = np.zeros(arms) if campaign.cost_sd is None else campaign.cost_sd
    scores = Scores(arm, weight, profit, profit, spend, bought, np.zeros(arms), cost_sd)

    def centred(values: HostArray) -> HostArray:
        return values - scores.mean(values, everyone)[0][arm]

    def tamed(values: HostArray) -> HostArray:
        limit = np.quantile(np.abs(values[bought]), _TAMED) if bought.any() else np.inf
        return values.clip(-limit, limit)

    others = [customers.stratum, *(own for own in customers.covariates if np.isfinite(own).any())]
    is_category = [own.feature.levels is not None and own.size < _MOST_LEVELS for own in bins]
    is_category += [False] * len(others)
    profit = profit - _forecast([*codes, *others], is_category, tamed(centred(profit)), smallest)
    means, surprise = scores.mean(profit, everyone)[0], centred(profit)
    return scores._replace(surprise=surprise, tamed=tamed(surprise), gain=means - means[0])
