"""The prices' spread, from their squares or from totals alone."""

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.records import Arms

ASSUMED_SHAPE = 1.0  # Exponential prices: their sd equals their mean.
OTHER_SHAPES = (0.25, 4.0)
FEWEST_ROWS = 10  # Degrees of freedom. Fewer say less than the assumed shape does.

_FEWEST_BUYERS = 5  # In an arm, for the log of its mean price to be near normal.
_EVIDENCE = 2.0  # The log likelihood that arms with different true prices must gain.


def relative_variance(
    buyers: HostArray, revenue: HostArray, revenue_squares: HostArray
) -> HostArray:
    """The variance of a buyer's amount over its squared mean, and 0 without revenue.

    Refunds are in the revenue and its squares but are no buyers, so they widen the spread.
    """
    with np.errstate(all="ignore"):
        found = np.maximum(buyers * (revenue_squares / revenue) / revenue - 1, 0)
    return np.where(revenue == 0, 0, found)


def squares_at(buyers: HostArray, revenue: HostArray, spread: float) -> HostArray:
    """The sum of squared prices to expect, where their variance over their squared mean is `spread`."""
    buyers = np.maximum(buyers, 1)
    return revenue**2 / buyers * (1 + spread * (buyers - 1) / buyers)


def history_shape(arms: Arms, revenue_squares: HostArray | None) -> tuple[float, str | None]:
    """The prices' shape in past campaigns, and a note where their squares did not give it."""
    if revenue_squares is not None:
        spread = arms.buyers * relative_variance(arms.buyers, arms.revenue, revenue_squares)
        known = np.isfinite(spread) & (arms.buyers > 1) & (arms.revenue > 0)
        if known.any():
            return float(np.sum(arms.buyers[known] - 1) / (1 + spread[known].sum())), None
    shape = _shape_from_mean_prices(arms)
    how = (
        f"assumed to be {ASSUMED_SHAPE:g}"
        if shape is None
        else f"estimated from how the arms' mean prices differ, at {shape:.2g}"
    )
    note = f"The history lacks the squared prices, so their shape (alpha_price) is {how}."
    return shape or ASSUMED_SHAPE, note


def _shape_from_mean_prices(arms: Arms) -> float | None:
    """The prices' shape, from how far the arms' mean prices differ within campaigns, if they are enough.

    Noise shrinks with the buyers and a true difference does not, which tells the two apart.
    """
    buyers, revenue = arms.buyers[:, :2], arms.revenue[:, :2]
    usable = ((buyers >= _FEWEST_BUYERS) & (revenue > 0)).all(axis=1)
    buyers, revenue = buyers[usable], revenue[usable]
    if len(buyers) <= FEWEST_ROWS:
        return None
    gaps = np.diff(np.log(revenue / buyers))[:, 0]
    noise = np.sum(1 / buyers, axis=1)
    fits = []
    # A gap's variance is spread * (noise + true), where `true` stands for real differences.
    for true in (0, *np.median(noise) * np.geomspace(0.03, 30, 80)):
        weights = 1 / (noise + true)
        squares = weights * (gaps - np.average(gaps, weights=weights)) ** 2
        spread = max(squares.sum() / (len(gaps) - 1), 1e-12)
        fit = (np.log(weights).sum() - len(gaps) * np.log(spread)) / 2
        # The more of the gaps is called real, the calmer the prices, and the more a mistake costs.
        fits.append((fit - _EVIDENCE * (true > 0) - np.log1p(true / np.median(noise)), spread))
    return float(1 / max(fits)[1])
