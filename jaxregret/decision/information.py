"""The value of a further test, for users' programs."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.drift import comparable_sizes
from jaxregret.decision.posterior import Posterior, as_campaign, check_shape
from jaxregret.decision.preposterior import COUNTS, future_means, net_value, value_of_sample
from jaxregret.decision.stand_in import for_further_tests
from jaxregret.decision.validity import validity
from jaxregret.errors import InputError
from jaxregret.model.arrays import ArrayLike
from jaxregret.model.conjugate import mean_revenue, update
from jaxregret.model.offers import expected_profit
from jaxregret.model.records import Arms, Campaign, Cost, Prior, Status

_LEAST_SIZE = 0.01  # At exactly 0, the slope could not see what a first customer might do.


def _future_means_between(belief: Prior, customers: Array) -> tuple[Array, Array]:
    """`future_means` at any size, as a mixture of the two whole sizes around it.

    A small test's derivative is then the worth of its next customer. For a large test that would
    be lost in rounding, so there the derivative goes through the size itself.
    """
    whole, part = lax.stop_gradient(jnp.divmod(jnp.maximum(customers, _LEAST_SIZE), 1))
    change = customers - lax.stop_gradient(customers)
    is_small, larger = whole < COUNTS - 1, jnp.arange(2, dtype=whole.dtype)
    sizes = whole + larger + jnp.where(is_small, 0, change)
    shares = 1 - larger + (2 * larger - 1) * (part + jnp.where(is_small, change, 0))
    means, chances = jax.vmap(future_means, (None, 0))(belief, sizes)
    return means.ravel(), (shares[:, None] * chances).ravel()


def value_of_test(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike | Cost,
    more_customers: ArrayLike,
    *,
    audience: float | Array | None = None,
    margin: ArrayLike = 1.0,
    order_cost: ArrayLike | None = None,
) -> Array:
    """What deciding after a further test is expected to earn over deciding now.

    This is the expected value of sample information, for independent arms. Levels drift, so a test
    teaches only through arms that run side by side. It teaches nothing about an uncertain cost.

    Args:
        more_customers: The further test's size in each arm, `[arms]`. Between whole sizes the
            value is interpolated.
        audience: The customers still to be treated, the test's included.

    Returns:
        The value per customer who is decided on, which is at most the least regret. With
        `audience`, the total over those left after the test, less what the test itself forgoes.
        It is differentiable in every input, and NaN for bad ones.

    >>> arms = Arms([21306, 21387], [122, 189], [13908.33, 23038.11])
    >>> round(float(value_of_test(arms, Prior(1, 100, 1.2, 115), [0, 0.3], [20000, 20000])), 4)
    0.0038
    """
    campaign = as_campaign(arms, prior, cost, margin, order_cost=order_cost)
    if campaign.lift is not None:
        raise InputError("value_of_test takes no lift, and this Posterior has one. Pass its `own`.")
    sizes = jnp.asarray(more_customers, campaign.cost.dtype)
    check_shape("more_customers", sizes, campaign.cost.shape)
    total = None if audience is None else jnp.asarray(audience, sizes.dtype)
    return _guarded_value(campaign, sizes, total)


@entry
def _guarded_value(campaign: Campaign, sizes: Array, audience: Array | None) -> Array:
    def with_trust(campaign: Campaign, sizes: Array, audience: Array | None) -> tuple[Array, Array]:
        profit, post = expected_profit(campaign), update(campaign.arms, campaign.prior)
        valid = (validity(campaign) == Status.OK.value) & jnp.all(sizes >= 0)
        if campaign.has_offers:
            campaign = for_further_tests(campaign, mean_revenue(post), profit)
        comparable = comparable_sizes(campaign, profit, sizes)
        value = value_of_sample(campaign, comparable, _future_means_between)
        # Thinned counts cannot follow a belief with a spike at each end, which only no data leaves.
        valid &= jnp.all((jnp.maximum(post.alpha, post.beta) >= 1) | (comparable < COUNTS - 1))
        if audience is not None:
            value = net_value(value, profit, sizes, audience)
            valid &= jnp.sum(sizes) <= audience
        return jnp.where(valid, value, jnp.nan), valid & jnp.isfinite(value)

    return guarded(with_trust, campaign, sizes, audience)
