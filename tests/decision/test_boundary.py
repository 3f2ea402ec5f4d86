"""The core inside users' programs: masks, float32, meshes and `jax.export`."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr
from tests.conftest import ROOT
from tests.reference import cases
from tests.reference.cases import HILLSTROM


@pytest.mark.parametrize(
    "decide",
    [
        partial(jr.decide, resolution="fast"),
        partial(jr.decide_mc, jax.random.key(0), num_samples=4000),
    ],
    ids=["exact", "simulated"],
)
def test_a_masked_campaign_leaves_the_gradient_right_and_an_unmasked_one_spoils_it(decide):
    # Hillstrom's, then one with a NaN, one with too many buyers, and one too small for "fast".
    arms = jr.Arms(*(np.tile(field, (4, 1)).astype(float) for field in HILLSTROM.arms))
    arms.buyers[1:, 0] = np.nan, 1e9, 2

    @jax.jit
    @jax.grad
    def slopes(shared, counted):
        prior, cost = HILLSTROM.prior._replace(alpha=shared[0]), shared[1] * jnp.arange(2)
        found = jax.vmap(lambda arms: decide(arms, prior, cost))(arms)
        return jnp.where(counted, found.regret[:, 1], 0).sum()

    shared, rows = jnp.array([1.0, 0.3]), np.eye(4, dtype=bool)
    low, high = (
        cases.solve(HILLSTROM.arms, HILLSTROM.prior._replace(alpha=alpha), [0, 0.3])
        for alpha in (0.99, 1.01)
    )
    expected = [(high[0][1] - low[0][1]) / 0.02, (high[1][0] + low[1][0]) / 2]
    exact = decide.func is jr.decide
    assert_allclose(slopes(shared, rows[0]), expected, rtol=1e-3 if exact else 0.2)
    for bad in rows[1 : 4 if exact else 3]:
        assert np.isnan(slopes(shared, rows[0] | bad)).all()


def test_a_shared_priors_derivative_survives_float32_at_five_million_customers():
    rng = np.random.default_rng(0)
    customers = np.full((12, 2), 5e6)
    buyers = rng.binomial(5_000_000, 0.02, customers.shape).astype(float)
    revenue = rng.gamma(2 * buyers, 40).round()
    cost = np.outer(np.diff(revenue)[:, 0] / 5e6 + rng.normal(0, 0.008, 12), [0, 1]).astype(
        np.float32
    )
    arms, prior = jr.Arms(customers, buyers, revenue), jr.Prior(1.0, 50.0, 2.0, 80.0)
    found = jax.vmap(jr.sensitivity, (0, None, 0))(arms, prior, cost)
    assert (found.prior.alpha.dtype, found.decision.status.any()) == (np.float32, False)
    found = jax.device_get(found)
    for at in range(0, 12, 2):
        own = jr.Arms(*(field[at] for field in arms))
        low, high = (
            cases.solve(own, prior._replace(alpha=alpha), cost[at])[0] for alpha in (0.5, 1.5)
        )
        assert_allclose(found.prior.alpha[at], high - low, rtol=0.05)


def test_under_a_lift_float32_derivatives_are_right_or_nan():
    rng = np.random.default_rng(0)
    customers = np.repeat([[2e4], [5e6], [5e8]], 4, axis=0) * np.ones(2)
    buyers = rng.binomial(customers.astype(int), 0.02)
    revenue = rng.gamma(2 * buyers, 40).astype(np.float32).astype(float)
    gap = rng.normal(0, 1.6 * np.sqrt(3 / buyers[:, 0]))
    cost = np.outer(np.diff(revenue / customers)[:, 0] + gap, [0, 1]).astype(np.float32)
    arms, prior = jr.Arms(customers, buyers, revenue), jr.Prior(1.0, 50.0, 2.0, 80.0)

    def regrets(alpha, cost, sd):
        def one(arms, alpha, cost):
            return jr.decide(arms, prior._replace(alpha=alpha), cost, lift=jr.Lift(0.0, sd))

        return jax.vmap(one)(arms, alpha, cost).regret[:, 1]

    def by_differences(sd):
        with jax.enable_x64(True):
            low, high = (regrets(np.full(12, at), cost.astype(float), sd) for at in (0.99, 1.01))
            return np.asarray(high - low).reshape(3, 4) / 0.02

    slopes = jax.jit(jax.grad(lambda *given: regrets(*given).sum(), (0, 1)))
    expected = {sd: by_differences(sd) for sd in (0.1, 1.0)}
    # By the lift's sd and the size: the share of the largest derivative that may be missed.
    for sd, tolerances in {0.1: (0.001, 0.003, 0.1), 1.0: (0.001, 0.02, None)}.items():
        of_alpha, of_cost = jax.device_get(slopes(np.ones(12), cost, sd))
        assert np.isfinite(of_cost).all()
        for found, true, share in zip(
            of_alpha.reshape(3, 4), expected[sd], tolerances, strict=True
        ):
            if share is None:
                assert np.isnan(found).all()
            else:
                assert_allclose(found, true, rtol=0, atol=share * abs(true).max())


def test_a_sure_winners_derivative_is_no_noise():
    arms = jr.Arms([5e6, 5e6], [1e5, 1.1e5], [8e6, 8.9e6])
    found = jr.sensitivity(arms, jr.Prior(1.0, 50.0, 2.0, 80.0), [0, 0.01], resolution="fast")
    assert (found.decision.status, found.prior.alpha[1]) == (0, 0)
    assert_allclose(found.cost[0], [1, -1], atol=1e-5)


ON_A_MESH = """
import jax, jax.numpy as jnp, numpy as np, jaxregret as jr
from jax.sharding import NamedSharding, PartitionSpec
from tests.reference.cases import HILLSTROM

_, prior, cost = HILLSTROM
mesh, split, key = jax.make_mesh((2,), ("x",)), PartitionSpec("x"), jax.random.key(0)
arms = jr.Arms(*(np.tile(field, (4, 1)).astype(np.float32) for field in HILLSTROM.arms))
unsplit = jr.Arms(*(np.outer([1, 2, 3, 4], field).astype(np.float32) for field in HILLSTROM.arms))
arms, sized = jax.device_put((arms, unsplit), NamedSharding(mesh, split))
rows = jnp.arange(12.0).reshape(6, 2) ** 1.5
slow_to_compile = [
    lambda arms: jr.sensitivity(arms, prior, cost).cost,
    lambda arms: jr.decide(arms, prior, jr.Cost(cost, cost / 9), lift=jr.Lift(0.0, 0.2, 0.1)).regret,
    lambda arms: jr.sample(key, jr.posterior(arms, prior, lift=jr.Lift(0.0, 0.2, 0.1)), 3),
]
functions = [
    lambda arms: jr.decide_mc(key, arms, prior, cost, 100).regret,
    lambda arms: jr.gain_interval(arms, prior, cost, resolution="fast"),
    lambda arms: jr.value_of_test(arms, prior, cost, [10000, 10000]),
    lambda arms: jr.evaluate_plan(jr.PlanModel([0], [0], [1], [1.0], arms.buyers, [2.0]), [0]).value,
    lambda arms: jr.sample_cost(key, jr.fit_cost(rows, rows @ arms.buyers), rows, 3),
]
expected = [jax.jit(jax.vmap(function))(unsplit) for function in functions]
with jax.set_mesh(mesh):
    for function in slow_to_compile:
        jax.jit(jax.vmap(function)).lower(arms)
    for function, without_mesh in zip(functions, expected):
        found = jax.jit(jax.vmap(function))(sized)
        np.testing.assert_allclose(found, without_mesh, 1e-4, equal_nan=False)

    def regret(cost):
        found = jax.vmap(lambda arms: jr.decide(arms, prior, cost, resolution="fast"))(arms)
        return found.regret[:, 1].mean()

    value, slope = jax.jit(jax.value_and_grad(regret))(cost)
    np.testing.assert_allclose([value, *np.asarray(slope)], [0.0125975, -0.177745, 0.177745], 1e-3)

    @jax.jit
    @jax.shard_map(in_specs=split, out_specs=split)
    def draws(keys):
        return jr.sample(keys[0], jr.posterior(HILLSTROM.arms, prior), 2000).conversion_rate

    rates = np.asarray(draws(jax.device_put(jax.random.split(key), NamedSharding(mesh, split))))
    np.testing.assert_allclose(rates.mean(axis=0), [123 / 21407, 190 / 21488], 0.01)
jax.jit(jax.vmap(functions[0])).lower(arms)  # The arguments alone bring the mesh.
"""


# Runs its argument as conftest.py runs tests.
RUNNER = """
import gc, sys
from jaxregret.stack import with_room
gc.set_threshold(1_000_000)
with_room(lambda: exec(sys.argv[1], {}))
"""


def test_explicit_mesh_axes_and_shard_map():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    environment["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    subprocess.run([sys.executable, "-c", RUNNER, ON_A_MESH], cwd=ROOT, env=environment, check=True)


LOAD = """
import sys, jax, jaxregret as jr
program = jax.export.deserialize(bytearray(sys.stdin.buffer.read()))
arms = jr.Arms(*jax.numpy.array([[21306, 21387], [122, 189], [13908.33, 23038.11]]))
decision, draws = program.call(arms, jr.Prior(1.0, 100.0, 1.2, 115.0))
assert (type(decision), type(draws)) == (jr.Decision, jr.Draws)
print(decision.regret[1])
"""


def test_a_users_program_is_serialised_and_runs_in_another_process():
    pytest.importorskip("flatbuffers")

    def program(arms, prior):
        draws = jr.sample(jax.random.key(0), jr.posterior(arms, prior), 2)
        return jr.decide(arms, prior, [0, 0.3], resolution="fast"), draws

    arms = jr.Arms(*jnp.array(HILLSTROM.arms))
    stored = jax.export.export(jax.jit(program))(arms, HILLSTROM.prior).serialize()
    found = subprocess.check_output([sys.executable, "-c", LOAD], input=stored, cwd=ROOT)
    assert float(found) == pytest.approx(0.01259755, rel=1e-3)
