"""A rough gain of many further tests at once, by which their sizes are searched. NumPy only.

Each arm's mean after the test is taken as log-normal, and independent of the others. With
exceptions, the gain is the mean of those under each account.
"""

from collections.abc import Callable, Sequence

import numpy as np

from jaxregret.decision.drift import knowledge
from jaxregret.decision.rehearsal import Account
from jaxregret.model.arrays import HostArray
from jaxregret.model.records import Campaign

Gain = Callable[[HostArray], HostArray]

# Profits from the best, in the widest arm's sds.
_EDGES = np.sinh(np.linspace(-7.5, 7.5, 97)) / 150


def _normal_below(score: HostArray) -> HostArray:
    """The normal distribution function, to within 2e-4."""
    return 0.5 + 0.5 * np.tanh(score * (0.7979 + 0.0357 * score * score))


def _gain_under(account: Account, campaign: Campaign) -> Gain:
    variance, known = knowledge(account.belief)
    revenue = campaign.margin * account.revenue
    profit, precision = revenue - campaign.cost, 1 / variance + account.coupling
    is_best = np.arange(len(profit)) == profit.argmax()
    edges = profit.max() + _EDGES * np.max(revenue * np.minimum(precision**-0.5, 2))
    needed = ((edges[1:] + edges[:-1]) / 2 + campaign.cost[:, None]) / revenue[:, None]
    log_needed = np.log(np.maximum(needed, 1e-300))

    def gain(sizes: HostArray) -> HostArray:
        taught = sizes / known / variance
        sd = np.sqrt(taught / (precision + taught) / precision + 1e-30)[..., None]
        below = _normal_below(log_needed / sd + sd / 2)
        return (below[:, is_best][:, 0] * (1 - below[:, ~is_best].prod(axis=1))) @ np.diff(edges)

    return gain


def rough_gain(accounts: Sequence[Account], campaign: Campaign) -> Gain:
    """The gain per customer decided, as a function of `[designs, arms]` sizes without drift."""
    parts = [(account.chance, _gain_under(account, campaign)) for account in accounts]
    return lambda sizes: np.sum([chance * gain(sizes) for chance, gain in parts], axis=0)
