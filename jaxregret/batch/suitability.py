"""Which method suits each NumPy campaign, as far as that shows before any is tried."""

import numpy as np

from jaxregret.decision.fast.bells import LEAST_SKEWED_SHAPE
from jaxregret.model.arrays import HostArray
from jaxregret.model.conjugate import update
from jaxregret.model.offers import terms_of
from jaxregret.model.records import Campaign

# Below this shape "medium" mostly fails, and compiling it would only add to the wait.
_LIKELY_SHAPE = 2 * LEAST_SKEWED_SHAPE
_LIKELY_SHAPE_WITH_STAND_IN = 18  # The same under a lift, where the stand-in has an uncertain cost.
_LEAST_EFFICIENCY = 0.03  # With less, the lattice's chances are no closer than the stand-in's.


def _is_real(campaigns: Campaign) -> HostArray | bool:
    return True if campaigns.active is None else campaigns.active != 0


def _least_shape(campaigns: Campaign) -> HostArray:
    with np.errstate(all="ignore"):
        post = update(campaigns.arms, campaigns.prior)
    shapes = np.minimum(post.alpha, post.rate_shape)
    return np.asarray(shapes.min(axis=1, where=_is_real(campaigns), initial=np.inf))


def has_buyers(campaigns: Campaign) -> HostArray:
    """Whether each has enough in every arm to try `medium`."""
    return ~(_least_shape(campaigns) < _LIKELY_SHAPE)


def needs_stand_in(campaigns: Campaign) -> HostArray:
    """Whether each arm's profit is more than a rising line in its revenue."""
    terms = terms_of(campaigns)
    return np.asarray(((terms.per_buyer != 0) | (terms.share <= 0)) & _is_real(campaigns))


def _efficiency(campaigns: Campaign) -> HostArray:
    """About what share of independent draws is left once a lift has weighted them, for normal arms."""
    post = update(campaigns.arms, campaigns.prior)
    ratio = 2 * (1 / post.alpha + 1 / post.rate_shape) / campaigns.lift.sd[:, None] ** 2
    left = np.where(_is_real(campaigns), np.sqrt(1 + 2 * ratio) / (1 + ratio), 1)
    return np.asarray(left.prod(axis=1) / left.min(axis=1))  # One arm is free to set the level.


def suits_lattice(campaigns: Campaign) -> HostArray:
    """Whether a stand-in would be both slower and rougher, as it is under a lift with few buyers."""
    if campaigns.lift is None or not campaigns.has_offers:
        return np.zeros(len(campaigns.cost), bool)
    with np.errstate(all="ignore"):
        has_few = _least_shape(campaigns) < _LIKELY_SHAPE_WITH_STAND_IN
        is_efficient = _efficiency(campaigns) >= _LEAST_EFFICIENCY
        return np.asarray(needs_stand_in(campaigns).any(axis=1) & has_few & is_efficient)
