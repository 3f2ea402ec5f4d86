"""The marginal likelihood of a campaign's data, from which priors are learned."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from jaxregret.decision.arithmetic import stack
from jaxregret.decision.exceptions import log_loose_evidence, loosened
from jaxregret.decision.lift import kernel_of, log_kernel_mean, log_rise
from jaxregret.model.conjugate import by_arm, update
from jaxregret.model.records import Arms, Lift, Prior


def log_evidence(arms: Arms, prior: Prior, lift: Lift) -> Array:
    """The log probability of one campaign's buyers and revenues, up to a constant.

    Buyers are beta-binomial, and revenue given the buyers is a scaled beta-prime variable. The lift
    multiplies that by the kernel's mean under the posterior, over its mean under the prior. An
    exception has its own factor instead.
    """
    customers, buyers, revenue = arms
    prior = by_arm(arms, prior)
    priced = revenue > 0
    shape, paid = prior.alpha_price * jnp.maximum(buyers, 1), jnp.where(priced, revenue, 1)
    # Stacked, the four compile as one.
    bought, passed, seen, prices = log_rise(
        stack([prior.alpha, prior.beta, prior.alpha + prior.beta, prior.rate_shape]),
        stack([buyers, customers - buyers, customers, shape]),
    )
    paying = prices - gammaln(shape) - shape * jnp.log1p(prior.beta_price / paid)
    paying -= prior.rate_shape * jnp.log1p(paid / prior.beta_price)

    kernel = kernel_of(prior, lift)
    beliefs = jax.tree.map(lambda *fields: stack(fields), update(arms, prior), prior)
    after, before = jax.vmap(log_kernel_mean, (0, None))(beliefs, kernel)
    either = jnp.logaddexp(
        jnp.log1p(-lift.exceptions) + (after - before),
        jnp.log(lift.exceptions) + log_loose_evidence(arms, prior, loosened(prior)),
    )
    return jnp.sum(bought + passed - seen + jnp.where(priced, paying, 0)) + either
