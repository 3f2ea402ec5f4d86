"""From each customer's cost columns to `Outlays`: their regression on revenue, in every arm."""

from itertools import combinations_with_replacement

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.customers import Customers
from jaxregret.model.records import Outlays


def moments(customers: Customers, shape: tuple[int, ...]) -> HostArray:
    """The sums of all products of 1, the amount and the columns, for `[segments, strata, arms]`."""
    places = np.ravel_multi_index((customers.segment, customers.stratum, customers.arm), shape)
    figures = [np.ones(len(places)), customers.amount, *customers.outlays.T]
    sums = np.empty((*shape, len(figures), len(figures)))
    for one, other in combinations_with_replacement(range(len(figures)), 2):
        found = np.bincount(places, figures[one] * figures[other], np.prod(shape))
        sums[..., one, other] = sums[..., other, one] = found.reshape(shape)
    return sums


def _weighted(sums: HostArray) -> tuple[HostArray, HostArray]:
    """Those products' means, with the same mix of strata in each arm, and the arms' effective sizes."""
    sizes = sums[..., 0, 0]
    is_whole = sizes.min(axis=2, keepdims=True) > 0
    weights = sizes.sum(axis=2, keepdims=True) * is_whole
    # Without a stratum that has every arm, the arms are taken as they are.
    weights = np.where(is_whole.any(axis=1, keepdims=True), weights, sizes)
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    each = weights / np.maximum(sizes, 1)
    precision = np.sum(weights * each, axis=1)
    return np.sum(each[..., None, None] * sums, axis=1), 1 / np.where(precision > 0, precision, 1)


def _regression(means: HostArray) -> tuple[HostArray, HostArray]:
    """The columns' slopes in the amount, and the covariance that those leave in one customer."""
    spread = means[..., 1:, 1:] - means[..., 1:, :1] * means[..., :1, 1:]
    variance, shared = spread[..., 0, :1], spread[..., 0, 1:]
    slope = shared / np.where(variance > 1e-12 * means[..., 1, 1:2], variance, np.inf)
    left = spread[..., 1:, 1:] - slope[..., None] * shared[..., None, :]
    # A column that is a fixed sum, or a fixed share of the amount, leaves only rounding.
    is_left = np.diagonal(left, 0, -2, -1) > 1e-9 * np.diagonal(means, 0, -2, -1)[..., 2:]
    return slope, left * is_left[..., None] * is_left[..., None, :]


def outlays_of(
    sums: HostArray, prices: HostArray, of_orders: HostArray, revenue: HostArray
) -> Outlays:
    """For each segment, from its `moments`.

    `revenue` is the best estimate of each arm's mean, `[segments, arms]`. Where it is not the plain
    mean, as in a forecast, the columns that are `of_orders` go with it.
    """
    means, sizes = _weighted(sums)
    slope, left = _regression(means)
    if len(sums) > 1:
        # A small segment may just have missed a rare cost, so it is no calmer than its whole arm.
        usual = _regression(_weighted(sums.sum(axis=0, keepdims=True))[0])[1]
        has_none = np.diagonal(left, 0, -2, -1) == 0
        left = left + usual * np.eye(len(prices)) * has_none[..., None]
    seen, cost = means[..., 0, 1:2], means[..., 0, 2:]
    growth = np.where(seen > 0, revenue[..., None] / np.where(seen > 0, seen, 1), 1)
    factor = np.where(of_orders, growth, 1)
    covariance = left / sizes[..., None, None] * factor[..., None] * factor[..., None, :]
    base = factor * cost - slope * growth * seen
    return Outlays(np.broadcast_to(prices, (len(sums), len(prices))), base, slope, covariance)
