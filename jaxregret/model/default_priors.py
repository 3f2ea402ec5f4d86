"""Priors from a campaign's own pooled arms, for users who give none. NumPy only.

Each prior is worth one buyer at the pooled figures, so every mean is finite and the currency does
not matter. `docs/model.md` gives the recipe and its calibration.
"""

from typing import NamedTuple

import numpy as np

from jaxregret.model.records import Arms, Numbers, Prior


class Summary(NamedTuple):
    """A customer table as the inputs of `decide`."""

    names: tuple[str, ...]
    arms: Arms
    prior: Prior


def relative_variance(buyers: Numbers, revenue: Numbers, revenue_squares: Numbers) -> Numbers:
    """The variance of a buyer's amount over its squared mean, and 0 without revenue.

    Refunds are in the revenue and its squares but are no buyers, so they widen the spread.
    """
    with np.errstate(all="ignore"):
        found = np.maximum(buyers * (revenue_squares / revenue) / revenue - 1, 0)
    return np.where(revenue == 0, 0, found)


def price_shape(arms: Arms, revenue_squares: Numbers) -> Numbers:
    """Each arm's `alpha_price` by moments, which carry the variance of large orders."""
    buyers, revenue, squares = (
        np.sum(field, axis=-1, keepdims=True) for field in (*arms[1:], revenue_squares)
    )
    # One buyer's worth of exponential spread keeps the shape finite when all prices are equal.
    pooled = (1 + buyers * relative_variance(buyers, revenue, squares)) / np.maximum(buyers, 1)
    own = arms.buyers * relative_variance(arms.buyers, arms.revenue, revenue_squares)
    freedom = np.maximum(arms.buyers - 1, 0)
    # A calmer arm may just have missed the large orders, the more so the wilder prices are. So it
    # is drawn toward the pool. A wilder arm has shown its spread, which small samples understate.
    weight = (1 + pooled) ** 3
    calmer = (weight * pooled + own) / (weight + freedom)
    wilder = own / np.maximum(freedom - 3, np.maximum(freedom / 2, 1))
    return 1 / np.maximum(calmer, wilder)


def complete(given: Prior, arms: Arms, revenue_squares: Numbers, price: float = np.nan) -> Prior:
    """Fill every NaN in `given`. NaN stays where the data cannot say.

    All arrays are `[..., arms]`. `price` is a typical price, for campaigns without any revenue.
    """

    def otherwise(value: Numbers, default: Numbers) -> Numbers:
        return np.where(np.isnan(value), default, value)

    alpha, beta, alpha_price, beta_price, rate_shape = given
    if not any(np.isnan(field).any() for field in given[:4]):
        return given._replace(rate_shape=otherwise(rate_shape, alpha_price))

    customers, buyers, revenue = (np.sum(field, axis=-1, keepdims=True) for field in arms)
    with np.errstate(all="ignore"):
        # Half a customer stands in where nobody bought, or everybody did.
        odds_against = np.maximum(customers - buyers, 0.5) / np.maximum(buyers, 0.5)
        alpha = otherwise(alpha, 1.0)
        alpha_price = otherwise(alpha_price, price_shape(arms, revenue_squares))
        return Prior(
            alpha=alpha,
            beta=otherwise(beta, alpha * odds_against),
            alpha_price=alpha_price,
            beta_price=otherwise(beta_price, np.where(revenue > 0, revenue / buyers, price)),
            rate_shape=otherwise(rate_shape, alpha_price + np.isnan(beta_price)),
        )


def summarize(arm: Numbers, revenue: Numbers, control: object = None) -> Summary:
    """Turn one row a customer into the arms' names, their `Arms` and the default `Prior`.

    Args:
        arm: Each customer's arm: a NumPy array, a list or a data-frame column.
        revenue: What each customer spent. NaN is no purchase, and a negative amount is a refund.
        control: The arm to put first. The default is one named "control", else the first by name.

    >>> names, arms, prior = summarize(["mail", "control", "mail", "control"], [30, 0, 0, 10])
    >>> names, arms.revenue.tolist(), prior.beta_price.tolist()
    (('control', 'mail'), [10.0, 30.0], [20.0, 20.0])
    """
    labels, amounts = np.asarray(arm), np.asarray(revenue, np.float64)
    if labels.ndim != 1 or labels.shape != amounts.shape:
        raise ValueError(
            f"arm and revenue have shapes {labels.shape} and {amounts.shape}, "
            "but must both be [customers]."
        )
    if np.isinf(amounts).any():
        raise ValueError(f"revenue[{np.argmax(np.isinf(amounts))}] is infinite.")
    found, index = np.unique(labels.astype(str), return_inverse=True)
    names = found.tolist()
    for at, name in enumerate(names):
        # A missing value has become such a text, which an arm may also really be called.
        if name in ("", "nan", "None", "<NA>") and not all(
            isinstance(label, str) and label for label in labels[index == at]
        ):
            raise ValueError("arm has missing values. Every customer needs an arm.")
    if control is not None and str(control) not in names:
        raise ValueError(f"control is {control!r}, but the arms are {names}.")
    first = [
        name == str(control) if control is not None else name.casefold() == "control"
        for name in names
    ]
    order = np.argsort(np.logical_not(first), kind="stable")

    amounts = np.nan_to_num(amounts)
    customers, buyers, total, squares = (
        np.bincount(index, weights)[order].astype(np.float64)
        for weights in (None, amounts > 0, amounts, amounts**2)
    )
    names = [names[position] for position in order]
    if (total < 0).any():
        raise ValueError(f"Refunds exceed sales in the arm {names[np.argmax(total < 0)]!r}.")
    if total.sum() == 0:
        raise ValueError("Nobody bought, so there is no price to learn. Give a Prior of your own.")
    arms = Arms(customers, buyers, total)
    return Summary(
        tuple(names), arms, complete(Prior(*np.full((5, len(names)), np.nan)), arms, squares)
    )
