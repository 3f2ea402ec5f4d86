from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr
from tests.reference import cases
from tests.reference.cases import HILLSTROM

WITH_GRADIENT = [case for case in cases.TWO_ARMS if "gradient" in case]
EXPECTED = np.array([list(case["gradient"].values()) for case in WITH_GRADIENT])
ORDINARY = np.array([case["regime"] == "ordinary" for case in WITH_GRADIENT])
sensitivity_of_each = jax.jit(jax.vmap(jr.sensitivity))


def of_send(found):
    return np.column_stack([found.cost[:, 1, 1], *(slopes[:, 1] for slopes in found.prior[:4])])


def test_gradients_match_the_reference(x64):
    found = sensitivity_of_each(*cases.two_arms(WITH_GRADIENT))
    assert found.prior.rate_shape is None
    assert_allclose(of_send(found)[ORDINARY], EXPECTED[ORDINARY], rtol=1e-5)
    assert_allclose(of_send(found), EXPECTED, rtol=1e-3)


def test_the_fast_methods_gradients_match_the_reference(x64):
    batch = cases.two_arms(WITH_GRADIENT)
    found = jax.vmap(partial(jr.sensitivity, resolution="fast"))(*batch)
    assert_allclose(of_send(found)[ORDINARY], EXPECTED[ORDINARY], rtol=1e-5)
    assert_allclose(
        found.margin,
        sensitivity_of_each(*batch).margin * np.where(found.decision.status, np.nan, 1)[:, None],
        rtol=1e-5,
    )


def test_ties_zero_costs_and_bad_campaigns(x64):
    names = ["identical_arms_00", "zero_cost_00", "alpha_0.01_02"]
    chosen = [case for name in names for case in cases.TWO_ARMS if case["name"] == name] * 4
    batch = cases.two_arms(chosen)
    batch.prior.beta[-1] = -1
    found = sensitivity_of_each(*batch)
    chance = np.array([case["prob_send_better"] for case in chosen[:3]])
    assert_allclose(found.cost[:3, :, 1], np.c_[-chance, 1 - chance], atol=1e-5)
    assert_allclose(found.cost[:3, :, 0], np.c_[chance, chance - 1], atol=1e-5)
    assert np.isnan(of_send(found)[-1]).all()
    assert np.isfinite(of_send(found)[:-1]).all()

    arms, prior, cost = cases.one(batch, 0)
    low, high = (
        cases.solve(arms, prior._replace(alpha=prior.alpha + step), cost)[0]
        for step in (-1e-3, 1e-3)
    )
    assert_allclose(found.prior.alpha[0], (high - low) / 2e-3, rtol=1e-5)


@pytest.mark.parametrize("resolution", ["standard", "fast"])
def test_every_mode_of_differentiation_in_cost_priors_and_data(x64, resolution):
    def inputs(x):
        arms = HILLSTROM.arms._replace(buyers=HILLSTROM.arms.buyers + x[2] * np.array([0, 20]))
        return (
            arms,
            HILLSTROM.prior._replace(alpha_price=1.2 + x[1]),
            HILLSTROM.cost + x[0] * np.array([0, 0.2]),
        )

    def regret(x):
        return jr.decide(*inputs(x), resolution=resolution).regret[1]

    def reference(x):
        return cases.solve(*inputs(x))[0][1]

    zero, steps = np.zeros(3), 1e-3 * np.eye(3)
    slopes = [(reference(step) - reference(-step)) / 2e-3 for step in steps]
    assert_allclose(jax.jit(jax.jacfwd(regret))(zero), slopes, rtol=1e-5)
    hessian = jax.jit(jax.hessian(regret))(zero)
    assert_allclose(hessian, hessian.T, rtol=1e-4)
    for step in (steps[0], steps.sum(axis=0)):
        assert step @ hessian @ step == pytest.approx(
            reference(step) - 2 * reference(zero) + reference(-step), rel=1e-3
        )


def test_plain_grad_is_nan_for_a_bad_campaign():
    def regret(cost):
        return jr.decide(HILLSTROM.arms, jr.Prior(-1, 1, 2, 1), cost, resolution="fast").regret[1]

    assert np.isnan(jax.grad(regret)(HILLSTROM.cost)).all()
