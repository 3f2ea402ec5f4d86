import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxregret as jr
from benchmarks.campaigns import Kind, inputs, simulate
from jaxregret.analysis.methods import EXACT
from jaxregret.batch import ladder
from jaxregret.batch.campaigns import as_campaigns
from tests.conftest import ROOT
from tests.reference import cases, extended
from tests.reference.cases import ORDINARY, PROB_SEND, REGRET


def test_reference_cases_in_float64_whatever_the_callers_setting():
    decision = jr.decide_batch(*cases.two_arms().spelled_out())
    assert not jax.config.jax_enable_x64
    assert all(isinstance(leaf, np.ndarray) for leaf in decision)
    assert (decision.status == 0).all()
    miss = np.abs(decision.regret - REGRET).max(axis=1)
    assert (miss <= decision.error).all()
    assert (decision.error <= np.where(ORDINARY, 1e-7, 1e-6) * REGRET.sum(axis=1)).all()
    assert (np.abs(decision.prob_best[:, 1] - PROB_SEND) < np.where(ORDINARY, 1e-6, 1e-4)).all()


def test_random_hard_cases_climb_until_they_are_right():
    batch = cases.random_cases(600, seed=2, hard=True)
    decision = jr.decide_batch(*batch.spelled_out())
    assert (decision.status == 0).all()
    loosest = np.argsort(decision.error / decision.regret.sum(axis=1))[-6:]
    sharpest = np.argsort(batch.prior.alpha_price / batch.arms.customers.min(axis=1))[-6:]
    for at in (*loosest, *sharpest):
        regret, prob_best = cases.solve(*cases.one(batch, at))
        assert (
            np.abs(decision.regret[at] - regret).max() <= decision.error[at] <= 1e-6 * regret.sum()
        )
        assert_allclose(decision.prob_best[at], prob_best, atol=1e-3)


@pytest.fixture
def calls(monkeypatch):
    """The name, the rung and the number of campaigns of each function that the ladder runs."""
    seen, real = [], ladder.map_campaigns

    def record(function, rung, part, *rest):
        seen.append((function.__name__, rung, len(part.cost)))
        return real(function, rung, part, *rest)

    monkeypatch.setattr(ladder, "map_campaigns", record)
    return seen


def test_slopes_skip_the_rungs_that_their_decisions_found_too_coarse(calls):
    few, many = jr.Arms([90, 90], [6, 7], [480, 560]), jr.Arms([900, 900], [60, 70], [4800, 5600])
    prior = jr.Prior(0.1, 1, 1, 80, 1.1)
    campaigns = as_campaigns(jr.Arms(*np.stack([many, few, many], axis=1)), prior, [0, 0.1], 1)
    found = EXACT.sensitivity_of_decided(campaigns)
    assert calls == [
        ("decide_campaign", "medium", 3),
        ("decide_campaign", "fine", 1),
        ("campaign_sensitivity", "medium", 2),
        ("campaign_sensitivity", "fine", 1),
    ]
    for at, arms in enumerate([many, few]):
        given = arms._asdict() | {"prior": prior._asdict(), "cost": [0, 0.1], "margin": 1}
        assert_allclose(found.cost[at], np.eye(2) - extended.solve(given).prob_best, atol=1e-6)


def test_ordinary_campaigns_stay_on_the_first_rung_across_chunks(calls):
    batch = cases.random_cases(10_000, seed=3, hard=False)
    decision = jr.decide_batch(*batch.spelled_out())
    assert calls[0][1:] == ("fast", 10_000)
    assert sum(count for *_, count in calls[1:]) < 100
    for at in (0, 4223, 4224, 9999):
        assert_allclose(
            decision.regret[at], cases.solve(*cases.one(batch, at))[0], atol=decision.error[at]
        )
    chunked = jr.decide_batch(*batch, chunk_size=777)
    assert (np.abs(chunked.regret - decision.regret).max(axis=1) <= decision.error).all()


def test_priors_by_campaign_or_by_arm_and_empty_batches():
    arms, prior, cost = cases.two_arms(cases.TWO_ARMS[:4])
    by_arm = jr.Prior(*(np.c_[field, field] for field in prior[:4]))
    assert_allclose(jr.decide_batch(arms, prior, cost).regret, REGRET[:4], rtol=1e-8)
    assert_allclose(jr.decide_batch(arms, by_arm, cost).regret, REGRET[:4], rtol=1e-8)
    empty = jr.Arms(*np.zeros((3, 0, 2)))
    assert jr.decide_batch(empty, jr.Prior(1, 1, 2, 1), [0, 0]).regret.shape == (0, 2)
    with pytest.raises(ValueError, match=r"alpha has shape \(3,\)"):
        jr.decide_batch(arms, prior._replace(alpha=[1, 1, 1]), cost)


@pytest.mark.parametrize("count", [2, 3])
def test_a_prior_by_arm_is_never_taken_for_one_by_campaign(count):
    arms = jr.Arms(*(np.tile(field, (count, 1)) for field in cases.HILLSTROM.arms))
    week = jr.Arms([9000, 9000], [90, 10], [9000, 1000])
    with jax.enable_x64(True):
        known = jr.posterior(week, cases.HILLSTROM.prior)
    pooled = jr.Arms(*np.add(cases.HILLSTROM.arms, week))
    expected = [cases.solve(pooled, cases.HILLSTROM.prior, [0, 0.3])[0]] * count
    by_arm = jr.Prior(*map(np.asarray, known.own))
    for prior in (known, jr.Prior(*(field[None, :] for field in by_arm))):
        assert_allclose(jr.decide_batch(arms, prior, [0, 0.3]).regret, expected, rtol=1e-7)
    if count == 2:
        with pytest.raises(jr.InputError, match=r"alpha\[None, :\] .* alpha\[:, None\]"):
            jr.decide_batch(arms, by_arm, [0, 0.3])
    else:
        assert_allclose(jr.decide_batch(arms, by_arm, [0, 0.3]).regret, expected, rtol=1e-7)


SHARDED = """
import jax, numpy as np, jaxregret as jr
from jaxregret.batch.devices import campaign_mesh
from tests.reference import cases
assert campaign_mesh(None).size == 3
with jax.set_mesh(jax.make_mesh((3,), ("explicit",))):
    decision = jr.decide_batch(*cases.two_arms(cases.TWO_ARMS[:30]), chunk_size=14)
assert (np.abs(decision.regret - cases.REGRET[:30]).max(axis=1) <= decision.error).all()
"""


def test_several_devices():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SHARDED], cwd=ROOT, env=environment, check=True)


# The example as it is, but with Gloo's listener held to loopback, which no public option does.
ON_LOOPBACK = """
import functools, runpy, sys
from jax._src.lib import xla_client
xla = xla_client._xla
xla.make_gloo_tcp_collectives = functools.partial(xla.make_gloo_tcp_collectives, hostname="127.0.0.1")
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_a_sweep_across_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
    command = [sys.executable, "-c", ON_LOOPBACK, "examples/two_hosts.py", address, "2"]
    hosts = [
        subprocess.Popen(
            [*command, str(rank)],
            cwd=ROOT,
            env=environment | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        outputs = [host.communicate(timeout=120)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    for output in outputs:
        assert "2 devices: at cost 0.3 the regret of sending is 0.0125975" in output


KEPT = """
import pathlib, sys, jax.numpy as jnp
from jaxregret.batch.programs import compiled
from jaxregret.caller import caller
caller().cache_folder = pathlib.Path(sys.argv[1])
assert compiled(jnp.sqrt, "root", "least")(9.0) == 3
assert "scipy.linalg" not in sys.modules
assert compiled(jnp.linalg.cholesky, "factor", "least")(jnp.array([[9.0]])) == 3
"""


def test_a_kept_program_loads_lapack_only_if_it_calls_it(tmp_path):
    pytest.importorskip("flatbuffers")
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    for _ in range(2):
        subprocess.run(
            [sys.executable, "-c", KEPT, tmp_path], cwd=ROOT, env=environment, check=True
        )


def test_float32s_error_covers_the_rounding_in_the_chance_of_an_exception():
    """The data is far from a narrow lift, so those odds are a small difference of large terms."""
    revenue = [35721.57, 39489.62] + np.linspace(0, 30, 16)[:, None]
    arms = jr.Arms(*np.broadcast_arrays([175842, 267457], [396, 513], revenue))
    prior, lift = jr.Prior(1.333, 642.08, 1.185, 925.11, 14.707), jr.Lift(0.04, 0.0383, 0.1)
    single, double = (
        jr.decide_batch(arms, prior, [0, 0], lift=lift, dtype=dtype) for dtype in ("f4", "f8")
    )
    assert (np.abs(single.regret - double.regret).max(axis=1) <= single.error).all()
    assert (single.error < 1e-3 * double.regret.sum(axis=1)).all()


def test_the_slopes_of_few_arms_under_a_lift_are_the_independent_solvers():
    arms, prior, cost = cases.HILLSTROM.spelled_out()
    lift = jr.Lift(0.1, 0.2, 0.1)
    found = jr.sensitivity_batch(jr.Arms(*np.array(arms)[:, None]), prior, cost, lift=lift)

    def regrets(step):
        """Along one direction in the cost, a prior and the lift."""
        moved = {
            "cost": cost + np.array([0, 0.02]) * step,
            "prior": prior._replace(alpha=1 + step)._asdict(),
            "lift": lift._replace(sd=0.2 + step / 10)._asdict(),
        }
        return extended.solve(arms._asdict() | moved | {"margin": 1}).regret

    slopes = 0.02 * found.cost[0, :, 1] + found.prior.alpha[0].sum(axis=1) + found.lift.sd[0] / 10
    assert_allclose(slopes, (regrets(1e-3) - regrets(-1e-3)) / 2e-3, rtol=1e-5)


def test_the_benchmarks_campaigns_go_into_decide_batch():
    campaigns = simulate(Kind(uncertain=True), 3)
    np.testing.assert_equal(as_campaigns(**inputs(campaigns), margin=1), campaigns)
