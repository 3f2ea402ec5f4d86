"""A campaign of three arms, and the model in plain NumPy draws."""

from functools import cache

import jax
import numpy as np
from numpy.testing import assert_allclose

import jaxregret as jr
from jaxregret.model.conjugate import update

KEY = jax.random.key(0)
THREE = jr.Arms(*np.array([[3000, 3000, 900], [30, 44, 9], [1500, 2300, 700.0]]))
PRIOR, COST = jr.Prior(4.0, 400.0, 2.0, 500.0, 21.0), np.array([0, 0.1, 0.05])


def draw(rng, arms, prior, count):
    """Rates and prices, `[count, arms]`. NumPy is several times faster down columns than along short rows."""
    post = update(arms, prior)
    rate = np.array([rng.beta(a, b, count) for a, b in zip(post.alpha, post.beta, strict=True)]).T
    gammas = np.array([rng.standard_gamma(shape, count) for shape in post.rate_shape]).T
    return rate, post.alpha_price * post.beta_price / gammas


@cache
def draws_of_three():
    """Three million draws of THREE under PRIOR, which several tests share."""
    draws = np.stack([field.T for field in draw(np.random.default_rng(0), THREE, PRIOR, 3_000_000)])
    draws.flags.writeable = False
    return draws.mT


def assert_matches_draws(decision, profit, weights):
    decision, top = jax.device_get(decision), profit.max(axis=1, keepdims=True)
    shares = weights / weights.sum()
    regret = shares @ (top - profit)
    assert decision.status == 0
    assert_allclose(decision.regret, regret, atol=0.004 * regret.sum())
    assert_allclose(decision.prob_best, shares @ (profit == top), atol=0.005)
