"""A GPU rounds a float32 matrix product to ten bits, unless the program asks for more."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import jaxregret as jr

KEY = jax.random.key(0)
ROWS = np.arange(12, dtype=np.float32).reshape(6, 2) ** 1.5


def campaign(x):
    return jr.Arms(900 * x, 30 * x, 2000 * x), jr.Prior(x, 40 * x, 2 * x, 80 * x, 3 * x), x / 9


def lift(x):
    return jr.Lift(x[0] / 20, x[0] / 10, x[0] / 10)


def fit(x):
    return jr.fit_cost(ROWS * x, ROWS[:, 0] ** x[0], weights=x[0] + ROWS[:, 1], coefficient_sd=x[1])


def uncertain(x):
    return jr.decide(*campaign(x)[:2], jr.Cost(x / 9, x / 20))


def density(x):
    return jr.posterior(*campaign(x)[:2], lift=lift(x)).log_density(x / 30, 70 * x)


FUNCTIONS = {
    "decide, uncertain cost": uncertain,
    "decide, lift": lambda x: jr.decide(*campaign(x), lift=lift(x)),
    "decide, fast": lambda x: jr.decide(*campaign(x), lift=jr.Lift(*x), resolution="fast"),
    "decide_mc": lambda x: jr.decide_mc(KEY, *campaign(x), 8),
    "decide_mc, lift": lambda x: jr.decide_mc(KEY, *campaign(x), 8, lift=lift(x)),
    "gain_interval, fast": lambda x: jr.gain_interval(*campaign(x), resolution="fast"),
    "value_of_test": lambda x: jr.value_of_test(*campaign(x), 100 * x),
    "log_density": density,
    "sample": lambda x: jr.sample(KEY, jr.posterior(*campaign(x)[:2], lift=lift(x)), 8),
    "regret": lambda x: jr.regret(ROWS * x),
    "evaluate_plan": lambda x: jr.evaluate_plan(
        jr.PlanModel([0, 0], [0, 0], [0, 1], x / 2, x, x[:1]), [0]
    ),
    "predict_cost": lambda x: jr.predict_cost(fit(x), ROWS * x),
    "sample_cost": lambda x: jr.sample_cost(KEY, fit(x), ROWS * x, 8),
}


def rounded_products(jaxpr):
    """Where this program and those within it have a product that may be rounded."""
    for equation in jaxpr.eqns:
        is_product = equation.primitive.name in ("dot_general", "conv_general_dilated")
        if is_product and equation.params["precision"] != (jax.lax.Precision.HIGHEST,) * 2:
            yield str(equation)
        for inner in jaxprs_in_params(equation.params):
            yield from rounded_products(inner)


def with_gradient(function):
    def total(x):
        leaves = jax.tree.leaves(function(x))
        return sum(leaf.sum() for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating))

    return jax.make_jaxpr(jax.value_and_grad(total))(np.ones(2, np.float32)).jaxpr


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_product_asks_for_full_precision_in_gradients_too(name):
    assert list(rounded_products(with_gradient(FUNCTIONS[name]))) == []


def test_a_plain_product_is_found_within_other_programs():
    assert len(list(rounded_products(with_gradient(jax.jit(lambda x: ROWS @ x))))) == 2
