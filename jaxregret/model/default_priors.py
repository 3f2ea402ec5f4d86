"""Priors from a campaign's own pooled arms, for users who give none. NumPy only.

Each prior is worth a buyer or two at the pooled figures, so every mean is finite and the currency
does not matter. `docs/model.md` gives the recipe and its calibration.
"""

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.records import Arms, Prior
from jaxregret.model.spread import ASSUMED_SHAPE, relative_variance

_HEAVIEST = 2.5  # In buyers. A heavier prior makes the intervals of real tests too cautious.


def _pooled_spread(arms: Arms, revenue_squares: HostArray) -> HostArray:
    """The variance of all buyers' amounts over their squared mean, `[..., 1]`."""
    buyers, revenue, squares = (
        np.sum(field, axis=-1, keepdims=True) for field in (*arms[1:], revenue_squares)
    )
    # One buyer's worth of exponential spread keeps the shape finite when all prices are equal.
    return (1 + buyers * relative_variance(buyers, revenue, squares)) / np.maximum(buyers, 1)


def price_shape(arms: Arms, revenue_squares: HostArray) -> HostArray:
    """Each arm's `alpha_price` by moments, which carry the variance of large orders, or an assumed one."""
    pooled = _pooled_spread(arms, revenue_squares)
    own = arms.buyers * relative_variance(arms.buyers, arms.revenue, revenue_squares)
    freedom = np.maximum(arms.buyers - 1, 0)
    # A calmer arm may just have missed the large orders, the more so the wilder prices are. So it
    # is drawn toward the pool. A wilder arm has shown its spread, which small samples understate.
    weight = (1 + pooled) ** 3
    calmer = (weight * pooled + own) / (weight + freedom)
    wilder = own / np.maximum(freedom - 3, np.maximum(freedom / 2, 1))
    return otherwise(1 / np.maximum(calmer, wilder), ASSUMED_SHAPE)


def price_weight(arms: Arms, revenue_squares: HostArray) -> HostArray:
    """How many buyers the prior on the mean price is worth, `[..., 1]`.

    A few wild prices usually fall short of their mean, so a small arm would look worse than it is.
    To offset that, the prior says as much as one exponential price does, up to a limit.
    """
    return np.clip(otherwise(_pooled_spread(arms, revenue_squares), 1), 1, _HEAVIEST)


def otherwise(values: HostArray, default: HostArray | float) -> HostArray:
    """The values, with the default where they are NaN."""
    return np.where(np.isnan(values), default, values)


def complete(given: Prior, arms: Arms, revenue_squares: HostArray, price: float = np.nan) -> Prior:
    """Fill every NaN in `given`. NaN stays where the data cannot say.

    All arrays are `[..., arms]`. `price` is a typical price, for campaigns without any revenue.
    """
    alpha, beta, alpha_price, beta_price, rate_shape = given
    if not any(np.isnan(field).any() for field in given[:4]):
        return given._replace(rate_shape=otherwise(rate_shape, alpha_price))

    customers, buyers, revenue = (np.sum(field, axis=-1, keepdims=True) for field in arms)
    with np.errstate(all="ignore"):
        # Half a customer stands in where nobody bought, or everybody did.
        odds_against = np.maximum(customers - buyers, 0.5) / np.maximum(buyers, 0.5)
        alpha = otherwise(alpha, 1.0)
        alpha_price = otherwise(alpha_price, price_shape(arms, revenue_squares))
        weight, is_open = price_weight(arms, revenue_squares), np.isnan(beta_price)
        typical = np.where(revenue > 0, revenue / buyers, price)
        return Prior(
            alpha=alpha,
            beta=otherwise(beta, alpha * odds_against),
            alpha_price=alpha_price,
            beta_price=otherwise(beta_price, weight * typical),
            rate_shape=otherwise(
                rate_shape, np.where(is_open, 1 + weight * alpha_price, alpha_price)
            ),
        )


def following(given: Prior, prior: Prior) -> HostArray:
    """How far `rate_shape` moves with `alpha_price` in each campaign that `complete` filled in."""
    beta_price, rate_shape = given.beta_price[:, 0], given.rate_shape[:, 0]
    slope = (prior.rate_shape[:, 0] - np.isnan(beta_price)) / prior.alpha_price[:, 0]
    return np.where(np.isnan(rate_shape), slope, 0)


def following_if_completed(arms: Arms, prior: Prior) -> HostArray:
    """`following` for priors of unknown origin. It is 0 unless they look as `summarize` makes them."""
    if prior.rate_shape is None:
        return np.zeros(len(arms.buyers))
    with np.errstate(all="ignore"):
        price = arms.revenue.sum(axis=1, keepdims=True) / arms.buyers.sum(axis=1, keepdims=True)
        weight = prior.beta_price[:, :1] / price
    made = np.isclose(prior.rate_shape, 1 + weight * prior.alpha_price, 1e-6, 0)
    made &= np.isclose(weight, np.clip(weight, 1, _HEAVIEST))
    return np.where(made.all(axis=1), weight[:, 0], 0)
