"""Regrets with margins by arm and costs per order, by plain simulation with SciPy's distributions.

The draws are quasi-random, so that few of them give four digits. A lift weighs them by its kernel.
"""

import numpy as np
from scipy import special, stats


def parameters(arms, prior, power=17, seed=0):
    """Each arm's conversion rates and mean prices, `[draws, arms]`, for a `Prior`'s five fields."""
    customers, buyers, revenue = np.array(arms, float)
    alpha, beta, shape, scale, rate_shape = prior
    uniform = stats.qmc.Sobol(2 * len(buyers), seed=seed).random_base2(power)
    for_rate, for_price = np.split(uniform, 2, axis=1)
    rate = special.betaincinv(alpha + buyers, beta + customers - buyers, for_rate)
    price = shape * (scale + revenue) / special.gammaincinv(rate_shape + buyers * shape, for_price)
    return rate, price


def kernel_weights(revenue, offset, variance):
    distance = np.log(revenue) - offset
    weights = np.exp(-np.var(distance, axis=1) * revenue.shape[1] / variance / 2)
    return weights / weights.sum()


def regrets(profit, weights=None, mean=None):
    """For two arms, from the lower profit, whose tails are light. `mean` is the exact one, if known."""
    mean = np.average(profit, axis=0, weights=weights) if mean is None else mean
    if len(mean) > 2:
        return np.average(profit.max(axis=1), weights=weights) - mean
    return mean.sum() - np.average(profit.min(axis=1), weights=weights) - mean


def means(arms, prior):
    """Each independent arm's mean conversion rate and revenue."""
    customers, buyers, revenue = np.array(arms, float)
    alpha, beta, shape, scale, rate_shape = prior
    rate = (alpha + buyers) / (alpha + beta + customers)
    return rate, rate * shape * (scale + revenue) / (rate_shape + buyers * shape - 1)
