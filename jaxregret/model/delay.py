"""Days that nobody has reached, from a model of the delay between assignment and sale.

The share of the window's revenue that has come by day `t` of `H` is

    F(t) = (1 - w) * W(t) / W(H) + w * t / H

for a Weibull distribution function `W` and a steady share `w`. Each arm's daily revenue weighs a grid
of such curves. All of it serves NumPy and JAX arrays alike.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import AnyArray, HostArray

_FEWEST_REACHING = 0.05  # The share of an arm that must have lived through a day for it to speak.

_MEDIANS = np.geomspace(1 / 300, 10, 36)  # In windows.
_SHAPES = np.geomspace(0.3, 4, 16)
_STEADY = {0: 0.4, 0.1: 0.1, 0.25: 0.1, 0.5: 0.1, 0.75: 0.1, 0.9: 0.1, 1: 0.1}
# How far weekdays and the like take a day from any smooth curve, with each level's prior chance.
# The second figure is for the last day, which an export may have cut short.
_ROUGHNESS = {(0.05, 0.05): 0.4, (0.15, 0.15): 0.25, (0.4, 0.4): 0.2, (0.1, 0.6): 0.15}
_STEEPEST = 1.3  # The most that the last day brings, over the mean day.
_MISFIT = 0.13  # No curve is exactly right, so this share of a forecast stays in doubt.
_SLOWEST = 0.25  # No start is taken as slower than this share of a steady one.
_OWN_TIMING = 0.3  # The chance that a segment's timing has nothing to do with the others'.
_FULLEST = 0.75  # Of the room below a ceiling. A mean nearer to it would leave no room for doubt.
_TINY = 1e-30


class Days(NamedTuple):
    """A test by day since assignment. The first two are `[arms, window]`, and the others `[arms, 1]`.

    Attributes:
        customers: How many have lived through each day.
        revenue: Their mean revenue on that day.
        noise: The variance of one customer's revenue on a day, over its mean.
        loyalty: The covariance of a customer's revenue on two days, over the product of the means.
            It is -1 where nobody buys twice, and above 0 where the same people buy again.
    """

    customers: AnyArray
    revenue: AnyArray
    noise: AnyArray
    loyalty: AnyArray


class Path(NamedTuple):
    """Revenue per customer up to each day, `[arms, window]`."""

    mean: AnyArray
    variance: AnyArray


def reached_days(customers: AnyArray) -> AnyArray:
    """For each day, whether enough of every arm has lived through it."""
    return ((customers >= _FEWEST_REACHING * customers[:, :1]) & (customers > 0)).all(axis=0)


@lru_cache(maxsize=1)
def _curves(window: int) -> tuple[HostArray, HostArray]:
    """Each curve's share of the revenue on each day, `[curves, window]`, and its log prior."""
    median, shape, steady = (
        axis.reshape(-1, 1) for axis in np.meshgrid(_MEDIANS, _SHAPES, list(_STEADY), indexing="ij")
    )
    time = np.linspace(0, 1, window + 1)
    weibull = -np.expm1(-np.log(2) * (time / median) ** shape)
    shares = np.diff((1 - steady) * weibull / weibull[:, -1:] + steady * time)
    scores = (np.log(4 * median) / 1.5) ** 2 + (np.log(shape / 0.85) / 0.5) ** 2
    prior = np.exp(-scores[:, 0] / 2) * np.resize(list(_STEADY.values()), len(scores))
    kept = window * shares[:, -1] <= _STEEPEST
    return np.maximum(shares[kept], 1e-9), np.log(prior[kept] / prior[kept].sum())


def _shares(log_weights: AnyArray) -> AnyArray:
    xp = log_weights.__array_namespace__()
    weights = xp.exp(log_weights - xp.max(log_weights, axis=-1, keepdims=True))
    return weights / xp.sum(weights, axis=-1, keepdims=True)


def _log_fit(days: Days, shares: AnyArray) -> AnyArray:
    """Each curve's log likelihood, `[arms, curves]`, with the level of sales left free.

    Daily revenue over its noise is a Poisson count. A day weighs less the more of its variance is
    roughness, so no number of customers can make a curve certain.
    """
    xp = shares.__array_namespace__()
    counts = xp.maximum(days.revenue, 0) * days.customers / days.noise
    own = counts * xp.log(xp.maximum(days.revenue, _TINY))
    is_last = (
        xp.cumsum(xp.ones_like(counts), axis=-1)
        == xp.sum(days.customers > 0, -1, counts.dtype)[:, None]
    )
    found = None
    for (usual, last), chance in _ROUGHNESS.items():
        weight = 1 / (1 + xp.where(is_last, last**2 * counts, usual**2 * counts))
        total = xp.sum(weight * counts, axis=-1, keepdims=True)
        exposure = xp.maximum((weight * days.customers) @ shares.T, _TINY)
        level = xp.maximum(total * days.noise, _TINY) / exposure
        fit = (weight * counts) @ xp.log(shares).T + total * xp.log(level)
        fit += xp.sum(xp.log(weight) / 2 - weight * own, axis=-1, keepdims=True)
        fit += float(np.log(chance))
        found = fit if found is None else xp.logaddexp(found, fit)
    return found


def _posterior(days: Days, others: Days | None) -> tuple[AnyArray, AnyArray]:
    """The curves, and their `[arms, curves]` chances."""
    xp = days.revenue.__array_namespace__()
    shares, log_prior = (xp.asarray(x, days.revenue.dtype) for x in _curves(days.revenue.shape[-1]))
    if others is not None:
        theirs = _shares(log_prior + _log_fit(others, shares))
        log_prior = xp.log(_OWN_TIMING * xp.exp(log_prior) + (1 - _OWN_TIMING) * theirs)
    return shares, _shares(log_prior + _log_fit(days, shares))


def share_so_far(days: Days, sizes: AnyArray, whole: AnyArray) -> AnyArray:
    """The share that has come in of each arm's `whole` revenue per customer, for arms of these `sizes`.

    An arm without a sale has had the others' share of its chance, or else that of its days.
    """
    xp = whole.__array_namespace__()

    def ratio(above: AnyArray, below: AnyArray, otherwise: AnyArray) -> AnyArray:
        return xp.where(below > 0, above / xp.where(below > 0, below, 1), otherwise)

    so_far = xp.sum(days.customers * days.revenue, axis=1) / sizes
    usual = ratio(so_far.sum(), whole.sum(), days.customers.mean(axis=1) / sizes)
    return xp.clip(ratio(so_far, whole, usual), 0, 1)


def variance_parts(days: Days) -> tuple[AnyArray, AnyArray]:
    """What `noise` and `loyalty` multiply, in the variance of the revenue up to each day."""
    xp = days.revenue.__array_namespace__()
    revenue = xp.maximum(days.revenue, 0)
    each = revenue / xp.where(days.customers > 0, days.customers, xp.inf)
    return xp.cumsum(each, axis=-1), xp.cumsum(revenue * (2 * xp.cumsum(each, axis=-1) - each), -1)


def observed_path(days: Days, is_reached: AnyArray) -> Path:
    """The path over the days that are reached. Beyond them it stays where it is."""
    xp = days.revenue.__array_namespace__()
    seen = days._replace(revenue=days.revenue * is_reached)
    single, pairs = variance_parts(seen)
    variance = xp.maximum(days.noise * single + days.loyalty * pairs, 1e-3 * days.noise * single)
    return Path(xp.cumsum(seen.revenue, axis=-1), variance)


def forecast_path(
    days: Days, is_reached: AnyArray, most: AnyArray, others: Days | None = None
) -> Path:
    """The path over the whole window, in which one customer can bring at `most` so much.

    A segment's prior leans on the timing of the `others`.
    """
    xp = days.revenue.__array_namespace__()
    seen, (shares, chances) = observed_path(days, is_reached), _posterior(days, others)
    reached = xp.asarray(is_reached, shares.dtype) + xp.zeros_like(days.revenue)
    so_far, whole = reached @ shares.T, xp.cumsum(shares, axis=-1)
    base = xp.maximum(so_far, _SLOWEST * xp.mean(reached, axis=-1, keepdims=True) + _TINY)

    def expected(weights: AnyArray) -> AnyArray:
        """The weighted sum of what each curve adds by each day, over what has come."""
        return xp.cumsum((weights / base) @ shares * (1 - reached), axis=-1)

    growth, scaled = expected(chances), chances / base**2
    square = scaled @ whole**2 - 2 * (scaled * so_far) @ whole
    square += xp.sum(scaled * so_far**2, axis=-1, keepdims=True)
    doubt = (1 - reached) * xp.maximum(square - growth**2, 0) + (_MISFIT * growth) ** 2

    # Where few have reached the last days, luck on those raises both what was seen and its growth.
    leaning = chances * so_far / xp.maximum(days.customers @ shares.T, _TINY)
    leaning /= xp.maximum(xp.sum(leaning, axis=-1, keepdims=True), _TINY)
    doubt += 2 * (1 + growth) * xp.maximum(expected(leaning) - growth, 0)
    variance = seen.variance * ((1 + growth) ** 2 + doubt) + seen.mean**2 * doubt
    room = xp.maximum(most - seen.mean, 0)
    return Path(
        seen.mean + xp.minimum(seen.mean * growth, _FULLEST * room),
        xp.minimum(variance, seen.variance + room**2 / 4),
    )
