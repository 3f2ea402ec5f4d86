from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr
from jaxregret.decision import decide
from tests.reference import cases
from tests.reference.cases import HILLSTROM, ORDINARY, PROB_SEND, REGRET

decide_each = jax.jit(jax.vmap(jr.decide))


def errors(decision):
    return np.abs(np.asarray(decision.regret, float) - REGRET).max(axis=1)


def test_reference_cases_in_float64(x64):
    decision = jax.device_get(decide_each(*cases.two_arms()))
    relative = errors(decision) / REGRET.sum(axis=1)
    missed = np.abs(decision.prob_best[:, 1] - PROB_SEND)
    assert (decision.status == 0).all()
    assert relative[ORDINARY].max() < 1e-9
    assert relative.max() < 1e-6
    assert missed[ORDINARY].max() < 1e-7
    assert missed.max() < 1e-4
    assert (errors(decision) <= decision.error).all()
    assert (decision.regret >= 0).all()


def test_reference_cases_in_float32():
    decision = jax.device_get(decide_each(*cases.two_arms()))
    assert {leaf.dtype.name for leaf in decision} == {"float32", "int32"}
    assert (decision.status == 0).all()
    assert (errors(decision) / REGRET.sum(axis=1))[ORDINARY].max() < 2e-4
    assert (errors(decision) <= decision.error).all()
    assert np.abs(decision.prob_best[:, 1] - PROB_SEND).max() < 1e-3


def test_the_fast_method_is_right_or_says_that_it_is_not(x64):
    decision = jax.device_get(jax.vmap(partial(jr.decide, resolution="fast"))(*cases.two_arms()))
    fine = decision.status == 0
    assert fine[ORDINARY].all()
    assert set(decision.status[~fine].tolist()) == {jr.Status.IMPRECISE}
    assert (errors(decision) <= decision.error)[fine].all()
    assert (errors(decision) / REGRET.sum(axis=1))[fine].max() < 1e-7
    assert np.abs(decision.prob_best[:, 1] - PROB_SEND)[fine].max() < 1e-6


@pytest.mark.parametrize("case", cases.MANY_ARMS, ids=lambda case: case["name"])
def test_many_arms(x64, case):
    decision = jax.device_get(jr.decide(*cases.many_arms(case)))
    assert decision.status == 0
    assert decision.best == np.argmin(case["regret"])
    assert np.abs(decision.regret - np.array(case["regret"])).max() <= decision.error
    assert decision.error < 1e-6 * sum(case["regret"])
    assert_allclose(decision.prob_best, case["prob_best"], atol=1e-6)
    assert_allclose(decision.expected_profit, case["expected_profit"], rtol=1e-12)


def test_error_and_status_hold_on_random_hard_cases(x64):
    batch = cases.random_cases(len(REGRET), seed=1, hard=True)
    decision = decide_each(*batch)
    assert (decision.status == 0).mean() > 0.9
    for at in range(0, len(REGRET), 3):
        regret, prob_best = cases.solve(*cases.one(batch, at))
        assert np.abs(decision.regret[at] - regret).max() <= decision.error[at]
        if decision.status[at] == 0:
            assert_allclose(decision.regret[at], regret, atol=1e-4 * regret.sum())
            assert_allclose(decision.prob_best[at], prob_best, atol=1e-3)


@pytest.mark.parametrize(
    ("field", "value", "status"),
    [
        ("buyers", 1e6, jr.Status.INVALID_DATA),
        ("buyers", 0, jr.Status.INVALID_DATA),
        ("revenue", -1, jr.Status.INVALID_DATA),
        ("customers", np.nan, jr.Status.INVALID_DATA),
        ("alpha", 0, jr.Status.INVALID_PRIOR),
        ("beta_price", np.inf, jr.Status.INVALID_PRIOR),
        ("cost", np.nan, jr.Status.INVALID_COST),
        ("alpha_price", 1e-3, jr.Status.INFINITE_MEAN),
    ],
)
def test_a_bad_campaign_gets_a_status_and_harms_no_other(x64, field, value, status):
    batch = cases.two_arms()
    (batch.arms._asdict() | batch.prior._asdict() | {"cost": batch.cost})[field][0] = value
    decision = decide_each(*batch)
    assert (decision.status[0], decision.best[0]) == (status, -1)
    assert all(np.isnan(figure[0]).all() for figure in decision[1:5])
    assert (errors(decision) <= decision.error)[1:].all()


def test_huge_integer_counts_in_float32():
    arms = jr.Arms([3_000_000_000] * 2, [30_000_000, 30_010_000], [3_000_000_000, 3_001_000_000])
    prior, cost = jr.Prior(1, 1, 2, 100), [0, 0.0001]
    decision = jr.decide(arms, prior, cost)
    regret, _ = cases.solve(arms, prior, cost)
    assert (decision.status, decision.best) == (0, 1)
    assert_allclose(decision.regret, regret, atol=1e-3 * regret.sum())


def test_counts_beyond_float32_get_a_status():
    arms = jr.Arms([1e15, 1e15], [1e14, 1e14], [1e16, 1e16])
    assert jr.decide(arms, jr.Prior(1, 1, 2, 100), [0, 0]).status == jr.Status.IMPRECISE


def test_nested_vmap_over_campaigns_and_priors_traces_once(x64, monkeypatch):
    traces, conclude = [], decide.conclude
    monkeypatch.setattr(decide, "conclude", lambda *given: traces.append(None) or conclude(*given))

    def regrets(arms, alphas):
        def one(arms, alpha):
            # No other test has beta alone by arm, so this trace is new without clearing theirs.
            prior = HILLSTROM.prior._replace(alpha=alpha, beta=np.full(2, HILLSTROM.prior.beta))
            return jr.decide(arms, prior, HILLSTROM.cost, resolution="fast").regret

        return jax.vmap(jax.vmap(one, (None, 0)), (0, None))(arms, alphas)

    arms = jax.tree.map(lambda field: np.stack([field, 2 * field]), HILLSTROM.arms)
    regrets(arms, jnp.array([2.0, 3.0, 4.0]))
    found = regrets(arms, jnp.array([1.0, 3.0, 9.0]))
    assert (found.shape, len(traces)) == ((2, 3, 2), 1)
    assert_allclose(found[0, 0], [0.13528441, 0.01259755], atol=1e-8)


def functions():
    key = jax.random.key(0)
    return [
        jr.decide,
        partial(jr.decide, resolution="fast"),
        jr.sensitivity,
        partial(jr.gain_interval, resolution="fast"),
        partial(jr.value_of_test, more_customers=[100, 100]),
        partial(jr.decide_mc, key, num_samples=10),
        lambda arms, prior, _: jr.sample(key, jr.posterior(arms, prior), num_samples=10),
    ]


@pytest.mark.parametrize("at", range(7))
def test_float32_inputs_stay_float32_and_lower_for_cuda_without_callbacks(x64, at):
    inputs = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), tuple(HILLSTROM))
    with jax.numpy_rank_promotion("raise"):
        exported = jax.export.export(jax.jit(functions()[at]), platforms=["cuda"])(*inputs)
    assert {result.dtype.name for result in exported.out_avals} <= {"float32", "int32"}
    assert "custom_call @xla_ffi_python" not in exported.mlir_module()


@pytest.mark.parametrize(
    ("arms", "prior", "cost", "message"),
    [
        (jr.Arms([[9, 9]], [[1, 1]], [[1, 1]]), jr.Prior(1, 1, 2, 1), [0, 0], "vmap"),
        (jr.Arms([9, 9], [1, 1], [1, 1]), jr.Prior(1, 1, 2, 1), 0.1, "cost has shape"),
        (jr.Arms([9, 9], [1, 1], [1, 1]), jr.Prior([1, 1, 1], 1, 2, 1), [0, 0], "alpha has shape"),
        (jr.Arms([9], [1], [1]), jr.Prior(1, 1, 2, 1), [0], "two arms"),
    ],
)
def test_wrong_shapes_are_named(arms, prior, cost, message):
    with pytest.raises(ValueError, match=message):
        jr.decide(arms, prior, cost)
