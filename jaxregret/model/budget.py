"""Spending a budget where it earns most: a linear program that a sort solves.

Each group moves up through its actions, always to the one that adds most gain for the added spend.
Those steps get worse as they go, so taking the best steps of all groups first is optimal.
"""

from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray


class BudgetUse(NamedTuple):
    """What a budget is expected to buy, in totals over the audience.

    Attributes:
        gain: The profit over the control's, after all that is spent.
        marginal_value: What one more unit of budget would add to that.
    """

    limit: float
    audience: float
    spent: float
    gain: float
    marginal_value: float


class Allocation(NamedTuple):
    """The share of each group that gets each action, `[groups, actions]`, and the totals."""

    shares: HostArray
    use: BudgetUse


class Funded(NamedTuple):
    """Some of the groups that share a budget. The first three are `[groups, actions]`, and per customer."""

    shares: HostArray
    gain: HostArray
    spend: HostArray
    audience: HostArray
    use: BudgetUse

    @property
    def actions(self) -> HostArray:
        """Each group's `dearest`."""
        return dearest(self.shares, self.spend)


def _steps(gain: HostArray, spend: HostArray) -> tuple[HostArray, HostArray]:
    """Each group's actions from the cheapest on, `[steps + 1, groups]`, and each step's return."""
    groups = np.arange(len(gain))
    path = [np.where(spend == spend.min(axis=1, keepdims=True), gain, -np.inf).argmax(axis=1)]
    returns = [np.full(len(gain), np.inf)]
    for _ in range(gain.shape[1] - 1):
        added, dearer = (values - values[groups, path[-1], None] for values in (gain, spend))
        ratios = np.maximum(added, 0) / np.where(dearer > 0, dearer, np.inf)
        returns.append(np.minimum(ratios.max(axis=1), returns[-1]))
        path.append(np.where(returns[-1] > 0, ratios.argmax(axis=1), path[-1]))
    return np.array(path), np.array(returns[1:])


def allocate(gain: HostArray, spend: HostArray, sizes: HostArray, limit: float) -> Allocation:
    """`gain` and `spend` are per customer and over the control's, `[groups, actions]`.

    At most one group is split between two actions.
    """
    (path, returns), groups = _steps(gain, spend), np.arange(len(gain))
    needs = (np.diff(spend[groups, path], axis=0) * sizes).ravel()
    order = np.argsort(-returns.ravel(), kind="stable")
    left = limit - spend[groups, path[0]] @ sizes - np.cumsum(needs[order])
    taken, marginal = np.zeros(len(order)), 0.0
    taken[order[left >= 0]] = 1
    for at in np.flatnonzero(left < 0)[:1]:
        taken[order[at]], marginal = (
            max(1 + left[at] / needs[order[at]], 0),
            returns.flat[order[at]],
        )
    reached = np.pad(
        taken.reshape(returns.shape), ((1, 1), (0, 0)), constant_values=((1, 0), (0, 0))
    )
    shares = np.zeros_like(gain)
    np.add.at(shares, (groups, path), reached[:-1] - reached[1:])
    spent, earned = (float(sizes @ np.sum(shares * values, axis=1)) for values in (spend, gain))
    use = BudgetUse(limit, float(sizes.sum()), min(spent, limit), earned, float(marginal))
    return Allocation(shares, use)


def dearest(shares: HostArray, spend: HostArray) -> HostArray:
    """Each group's action or, where it is split, the dearer of its two."""
    return np.where(shares > 0, spend, -np.inf).argmax(axis=-1)
