"""The posterior, and a user's inputs as one `Campaign` of JAX arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxregret.decision.boundary import entry, guarded
from jaxregret.decision.density import log_density
from jaxregret.decision.exceptions import loosened
from jaxregret.decision.lift import campaign_kernel, log_kernel
from jaxregret.decision.resolutions import method_at
from jaxregret.decision.validity import is_believable
from jaxregret.decision.verdict import Beliefs, beliefs_of
from jaxregret.errors import InputError, quoted
from jaxregret.model.arrays import AnyArray, ArrayLike
from jaxregret.model.conjugate import by_arm, from_the_start, mean_revenue, update
from jaxregret.model.records import Arms, Campaign, Cost, Lift, Prior


class Posterior(NamedTuple):
    """Beliefs after the test. It serves as the `Prior` of a later test.

    The first five fields are each arm's own updated priors, `[arms]`. `lift` couples them, here and
    wherever this is passed on. It is a belief from before any data, so `prior` keeps the others.
    """

    alpha: Array
    beta: Array
    alpha_price: Array
    beta_price: Array
    rate_shape: Array
    prior: Prior | None = None
    lift: Lift | None = None

    @property
    def own(self) -> Prior:
        """The first five fields."""
        return Prior(*self[:5])

    @property
    def mean_revenue(self) -> Array:
        """Expected revenue per customer: infinite (under a lift, NaN) where `rate_shape <= 1`."""
        if self.lift is None:
            return jnp.where(self.rate_shape <= 1, jnp.inf, mean_revenue(self.own))
        if self.alpha.ndim > 1:
            return jax.vmap(lambda one: one.mean_revenue)(self)
        return jnp.where(jnp.all(self.rate_shape > 1), _coupled(campaign_of(self)).mean, jnp.nan)

    def log_density(self, conversion_rate: ArrayLike, mean_price: ArrayLike) -> Array:
        """The joint log density of all arms' parameters, each given as `[..., arms]`."""
        rate, price = (jnp.asarray(x, self.alpha.dtype) for x in (conversion_rate, mean_price))
        if self.lift is None:
            return log_density(self.own, rate, price)
        campaign = campaign_of(self)
        return _coupled_density(campaign, _coupled(campaign), rate, price)


@entry
def _coupled_density(campaign: Campaign, beliefs: Beliefs, rate: Array, price: Array) -> Array:
    rate, price = jnp.broadcast_arrays(rate, price)
    own, revenue = log_density(update(campaign.arms, campaign.prior), rate, price), rate * price
    held = log_kernel(campaign_kernel(campaign), jnp.log(jnp.where(revenue > 0, revenue, 1)))
    usual = own + held - beliefs.usual.log_mass
    if beliefs.chance is None:
        return usual
    loose = update(campaign.arms, loosened(by_arm(campaign.arms, campaign.prior)))
    exceptional = log_density(loose, rate, price)
    return jnp.logaddexp(jnp.log1p(-beliefs.chance) + usual, jnp.log(beliefs.chance) + exceptional)


@entry
def _coupled(campaign: Campaign) -> Beliefs:
    return beliefs_of(campaign, method_at("fine").couple)


def campaign_of(posterior: Posterior, lift: Lift | None = None) -> Campaign:
    """A campaign without costs that ends in these beliefs."""
    nothing = jnp.zeros_like(posterior.alpha)
    return as_campaign(Arms(nothing, nothing, nothing), posterior, nothing, 1, lift)


def resumed(
    posterior: Posterior, lift: Lift | None, convert: Callable[[Prior, Lift | None], Campaign]
) -> Campaign:
    """The campaign that goes on from a posterior. Under a lift prior it holds all data so far."""
    lift = posterior.lift if lift is None else lift
    campaign = convert(posterior.own, lift)
    if lift is None:
        return campaign
    if posterior.prior is None:
        raise InputError(
            "A lift is a belief from before any data, but this Posterior does not know its prior. "
            "Make it with posterior(arms, prior), or add up the tests' Arms and pass the first Prior."
        )
    return from_the_start(campaign, convert(posterior.prior, lift).prior)


def check_shape(name: str, field: AnyArray | None, *allowed: tuple[int, ...]) -> None:
    """Refuse a field that is given, and has none of these shapes."""
    if field is not None and field.shape not in allowed:
        wanted = " or ".join(map(str, dict.fromkeys(allowed)))
        raise InputError(f"{name} has shape {field.shape}, but must have shape {wanted}.")


def float_type(given: Any) -> Any:
    """The float type in which to work: the widest among the leaves, and at least float32."""
    floats = [
        leaf
        for leaf in jax.tree.leaves(given)
        if jnp.issubdtype(getattr(leaf, "dtype", int), jnp.floating)
    ]
    with jax.numpy_dtype_promotion("standard"):
        return jnp.promote_types(jnp.result_type(float, *floats), jnp.float32)


def as_campaign(
    arms: Arms,
    prior: Prior | Posterior,
    cost: ArrayLike,
    margin: ArrayLike,
    lift: Lift | None = None,
    active: ArrayLike | None = None,
    order_cost: ArrayLike | None = None,
) -> Campaign:
    """Check the shapes, and cast to float before any integer can overflow on its way into `jit`."""
    if isinstance(prior, Posterior):
        return resumed(
            prior,
            lift,
            lambda prior, lift: as_campaign(arms, prior, cost, margin, lift, active, order_cost),
        )
    cost, cost_sd = cost if isinstance(cost, Cost) else (cost, None)
    given = [arms, prior, cost, margin, cost_sd, lift, order_cost]
    dtype = float_type(given)

    def cast(field: Any) -> Any:
        for leaf in jax.tree.leaves(field):
            if isinstance(leaf, str):
                raise InputError(
                    f"The arms, prior, costs, margin and mask must be numbers, not {quoted(leaf)}."
                )
        return None if field is None else jnp.asarray(field, dtype)

    campaign = Campaign(Arms(*map(cast, arms)), Prior(*map(cast, prior)), *map(cast, given[2:5]))
    lift = None if lift is None else Lift(*map(cast, lift))
    shape = campaign.arms.customers.shape
    if len(shape) != 1 or shape == (0,):
        raise InputError(
            f"customers has shape {shape}, but must be [arms]. "
            "For many campaigns use jax.vmap or decide_batch."
        )
    for name, field in campaign.arms._asdict().items():
        check_shape(name, field, shape)
    for name, field in campaign.prior._asdict().items():
        check_shape(name, field, (), shape)
    check_shape("cost", campaign.cost, shape)
    check_shape("margin", campaign.margin, (), shape)
    check_shape("the cost's sd", campaign.cost_sd, shape)
    if lift is not None:
        check_shape("the lift's mean", lift.mean, (), shape)
        check_shape("the lift's sd", lift.sd, ())
        check_shape("the lift's exceptions", lift.exceptions, ())
        if lift.mean.ndim == 0:
            lift = lift._replace(mean=jnp.where(np.arange(*shape) > 0, lift.mean, 0))
    active, order_cost = cast(active), cast(order_cost)
    check_shape("active", active, shape)
    check_shape("order_cost", order_cost, shape)
    return campaign._replace(lift=lift, active=active, order_cost=order_cost)


def posterior(arms: Arms, prior: Prior | Posterior, *, lift: Lift | None = None) -> Posterior:
    """Update the prior by a test. Invalid data or priors give NaN.

    With `N` customers, `n` buyers and revenue `T`, the conversion rate becomes
    Beta(alpha + n, beta + N - n), and the prices' rate Gamma(rate_shape + n alpha_price,
    beta_price + T). A `lift` is kept with the result, for `sample` and for later tests.

    >>> post = posterior(Arms([100, 100], [4, 9], [200, 450]), Prior(1, 1, 2, 100))
    >>> post.alpha.tolist(), post.rate_shape.tolist()
    ([5.0, 10.0], [10.0, 20.0])
    """
    no_cost = [0] * len(jnp.atleast_1d(jnp.asarray(arms.buyers, float)))
    campaign = as_campaign(arms, prior, no_cost, 1, lift)
    first = prior.prior if isinstance(prior, Posterior) else by_arm(campaign.arms, campaign.prior)
    return Posterior(*_guarded_update(campaign), first, campaign.lift)


@entry
def _guarded_update(campaign: Campaign) -> Prior:
    def with_trust(campaign: Campaign) -> tuple[Prior, Array]:
        valid = is_believable(campaign)
        fields = jnp.broadcast_arrays(*update(campaign.arms, campaign.prior))
        return Prior(*(jnp.where(valid, field, jnp.nan) for field in fields)), valid

    return guarded(with_trust, campaign)
