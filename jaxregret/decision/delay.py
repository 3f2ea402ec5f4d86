"""The delay's posterior, for users' programs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.arithmetic import root
from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.posterior import check_shape, float_type
from jaxregret.errors import InputError, shown
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.conjugate import is_possible
from jaxregret.model.delay import Days, forecast_path, reached_days, share_so_far
from jaxregret.model.effective import effective_arms
from jaxregret.model.records import Arms
from jaxregret.model.rules import MOST_DAYS
from jaxregret.model.spread import ASSUMED_SHAPE


class Delay(NamedTuple):
    """A running test, forecast to the end of its window.

    Attributes:
        arms: For `decide`: a finished test that would give the same means and uncertainty.
        share_observed: The share of each arm's revenue over the window that has come in.
        revenue: The revenue per customer up to each day, `[arms, window]`.
        revenue_sd: Its posterior sd.
    """

    arms: Arms[Array]
    share_observed: Array
    revenue: Array
    revenue_sd: Array


def delay_posterior(daily: Arms, window: int, *, alpha_price: ArrayLike = ASSUMED_SHAPE) -> Delay:
    """Forecast each arm's revenue over a window from the timing of its sales so far, without sampling.

    Args:
        daily: Each field is `[arms, days]`, by day since assignment: the customers who have lived
            through that day, and the buyers and revenue of that day. A customer buys at most once.
            Days without customers may pad the end.
        window: The days that count. It is static under `jit`.
        alpha_price: The prices' shape, as in the `Prior`.

    Returns:
        A `Delay`, which is NaN for invalid data.

    >>> buyers = jnp.array([[30, 26, 23, 21, 18, 16, 14], [85, 61, 44, 31, 22, 16, 12]])
    >>> delay = delay_posterior(Arms(jnp.full((2, 7), 10_000), buyers, 50 * buyers), window=30)
    >>> [round(share, 1) for share in delay.share_observed.tolist()]
    [0.4, 0.7]
    """
    dtype = float_type(daily)
    daily = Arms(*(jnp.asarray(field, dtype) for field in daily))
    shape = daily.customers.shape
    if len(shape) != 2 or 0 in shape:
        raise InputError(
            f"customers has shape {shape}, but must be [arms, days]. For many campaigns use jax.vmap."
        )
    if not hasattr(window, "__index__") or isinstance(window, Array) or not 0 < window <= MOST_DAYS:
        raise InputError(
            f"window is {shown(window)}, but must be a static int from 1 to {MOST_DAYS:,}."
        )
    price_shape = jnp.asarray(alpha_price, dtype)
    check_shape("buyers", daily.buyers, shape)
    check_shape("revenue", daily.revenue, shape)
    check_shape("alpha_price", price_shape, (), shape[:1])
    padding = (0, 0), (0, max(window - shape[1], 0))
    return _guarded_delay(Arms(*(jnp.pad(x[:, :window], padding) for x in daily)), price_shape)


@entry
def _guarded_delay(daily: Arms, alpha_price: Array) -> Delay:
    return guarded(_with_trust, daily, alpha_price)


# The algebra is shared with NumPy, so it keeps NumPy's rules whatever the user's settings.
@jax.default_matmul_precision("highest")
@jax.numpy_dtype_promotion("standard")
@jax.numpy_rank_promotion("allow")
def _with_trust(daily: Arms, alpha_price: Array) -> tuple[Delay, Array]:
    sizes, is_reached = daily.customers[:, 0], reached_days(daily.customers)
    buyers, revenue = daily.buyers.sum(axis=1), daily.revenue.sum(axis=1)
    sells, spread = revenue > 0, 1 / alpha_price
    price = jnp.where(sells, revenue, 1) / jnp.where(sells, buyers, 1)
    means = daily.revenue / jnp.where(daily.customers > 0, daily.customers, 1)
    days = Days(daily.customers, means, (price * (1 + spread))[:, None], -1.0)
    mean, variance = forecast_path(days, is_reached, price[:, None])
    whole = mean[:, -1]
    share = share_so_far(days, sizes, whole)
    plain = Arms(sizes * jnp.where(sells, 1, share), buyers, revenue)
    found = Delay(
        effective_arms(plain, spread, whole, variance[:, -1]), share, mean, root(variance)
    )

    is_valid = jnp.all(is_possible(daily)) & jnp.all(jnp.diff(daily.customers) <= 0)
    is_valid &= jnp.all((sizes > 0) & (buyers <= sizes)) & jnp.all(alpha_price > 0)
    return jax.tree.map(lambda field: jnp.where(is_valid, field, jnp.nan), found), is_valid
