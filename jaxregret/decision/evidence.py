"""The marginal likelihood of a campaign's data, from which priors are learned."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxregret.decision.arithmetic import stack, stack_records
from jaxregret.decision.exceptions import loosened
from jaxregret.decision.lift import kernel_of, log_kernel_mean, log_rise
from jaxregret.model.conjugate import by_arm, update
from jaxregret.model.records import Arms, Lift, Prior


def _log_own_evidence(arms: Arms, prior: Prior) -> Array:
    """That of independent arms: buyers are beta-binomial, and revenue is then a scaled beta-prime."""
    customers, buyers, revenue = arms
    priced = revenue > 0
    shape, paid = prior.alpha_price * jnp.maximum(buyers, 1), jnp.where(priced, revenue, 1)
    # Stacked, the four compile as one.
    bought, passed, seen, prices = log_rise(
        stack([prior.alpha, prior.beta, prior.alpha + prior.beta, prior.rate_shape]),
        stack([buyers, customers - buyers, customers, shape]),
    )
    paying = prices - shape * jnp.log1p(prior.beta_price / paid)
    paying -= prior.rate_shape * jnp.log1p(paid / prior.beta_price)
    return jnp.sum(bought + passed - seen + jnp.where(priced, paying, 0))


def log_evidence(arms: Arms, prior: Prior, lift: Lift, active: Array | None = None) -> Array:
    """The log probability of one campaign's buyers and revenues, up to a term in them and `alpha_price`.

    The lift multiplies that of independent arms by the kernel's mean under the posterior, over its
    mean under the prior. An exception has independent arms with looser priors.
    """
    prior = by_arm(arms, prior)
    own, loose = jax.vmap(_log_own_evidence, (None, 0))(arms, stack_records(prior, loosened(prior)))
    beliefs = stack_records(update(arms, prior), prior)
    after, before = jax.vmap(log_kernel_mean, (0, None))(beliefs, kernel_of(prior, lift, active))
    usual = jnp.log1p(-lift.exceptions) + own + (after - before)
    return jnp.logaddexp(usual, jnp.log(lift.exceptions) + loose)
