"""Chunks and programs for an accelerator, as far as a CPU can show them."""

from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import jaxregret as jr
from jaxregret.batch import devices
from jaxregret.batch.campaigns import as_campaigns, take
from jaxregret.batch.chunks import BYTES_A_POINT, Chunk, chunk_for
from jaxregret.batch.devices import campaign_mesh
from jaxregret.decision import arithmetic
from jaxregret.decision.resolutions import Work, method_at, work_at
from jaxregret.decision.sensitivity import differentiate
from jaxregret.decision.verdict import conclude
from tests.decision.plain import COST, PRIOR, THREE

GIGABYTE = 2**30


def cards(*memories):
    each = [
        SimpleNamespace(platform="gpu", memory_stats=lambda memory=memory: {"bytes_limit": memory})
        for memory in memories
    ]
    return SimpleNamespace(devices=each, is_multi_process=False, size=len(each))


def campaigns(count, **options):
    return as_campaigns(
        jr.Arms(*(np.tile(x, (count, 1)) for x in THREE)), PRIOR, COST, 1, **options
    )


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(arithmetic, "targets_cpu", lambda: False)


def solve(resolution, campaign):
    """`decide_campaign` without its `jit`, whose cache must not keep an accelerator's trace."""
    return conclude(campaign, method_at(resolution), None)


def test_a_chunk_follows_the_smallest_cards_memory_and_the_job():
    work = work_at("fast", campaigns(1, lift=jr.Lift(0, 0.1)))
    small, large = (chunk_for(work, 10**7, cards(80 * GIGABYTE, gb * GIGABYTE)) for gb in (8, 80))
    assert small.block > 500
    assert large.block == pytest.approx(10 * small.block, abs=10)
    assert chunk_for(work, 100, cards(80 * GIGABYTE)) == Chunk(256)


@pytest.mark.parametrize("size", [7, 1000, 300_000])
def test_chunk_size_sets_the_chunk_but_only_limits_that_of_a_later_rung(size):
    for mesh in (campaign_mesh(None, is_small=True), cards(GIGABYTE)):
        block, steps, _ = chunk_for(Work(1000, 1), 10**7, mesh, size)
        assert 0.9 * size <= block * steps <= size
        block, steps, _ = chunk_for(Work(1000, 1), 10**7, mesh, size, may_grow=False)
        assert block * steps <= min(size, 250)


def test_the_memory_that_a_chunk_is_allowed_is_enough(x64, accelerator):
    some = campaigns(64)
    program = (
        jax.jit(jax.vmap(partial(differentiate, partial(solve, "fast")))).lower(some).compile()
    )
    points, turns = work_at("fast", some)
    assert 0 < program.memory_analysis().temp_size_in_bytes < 64 * points * turns * BYTES_A_POINT


def steps_of(jaxpr):
    """How many turns of its loops a program takes, one after another."""
    total = 0
    for equation in jaxpr.eqns:
        inner = sum(map(steps_of, jaxprs_in_params(equation.params)))
        turns = equation.params["length"] if equation.primitive.name == "scan" else 0
        total += turns / equation.params["unroll"] + turns * inner if turns else inner
    return total


@pytest.mark.parametrize("resolution", ["fast", "standard"])
def test_a_lift_takes_few_steps_in_turn_on_an_accelerator(accelerator, resolution):
    one = take(campaigns(1, lift=jr.Lift(0, 0.1)), 0)
    assert 10 <= steps_of(jax.make_jaxpr(partial(solve, resolution))(one).jaxpr) < 40


def test_a_small_job_and_a_callers_own_choice_get_the_cpu_unless_a_mesh_is_given(monkeypatch):
    cpu, given = jax.local_devices(backend="cpu"), SimpleNamespace(devices=np.array(["given"]))
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: cpu if backend else ["card"])
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(devices, "Mesh", lambda chosen, *_, **__: list(chosen))
    assert campaign_mesh(None) == ["card"]
    assert campaign_mesh(None, is_small=True) == cpu
    assert campaign_mesh(given, is_small=True) == ["given"]
    with jax.default_device("cpu"):
        assert campaign_mesh(None) == cpu


def test_chunks_that_are_staged_as_for_a_card_come_back_in_order(monkeypatch):
    monkeypatch.setattr(devices, "is_cpu", lambda mesh: False)
    values = np.arange(2002.0).reshape(-1, 2)
    found = devices.map_campaigns(
        lambda row, factor: factor * row, 3, values, Chunk(16), campaign_mesh(None)
    )
    np.testing.assert_array_equal(found, 3 * values)


def test_all_threads_share_the_program_of_a_caller_who_has_set_a_default_device():
    traces = []
    with jax.default_device("cpu"):
        devices.map_campaigns(
            lambda row, _: traces.append(row) or row, 0, np.ones(64), Chunk(1), campaign_mesh(None)
        )
    assert len(traces) == 1
