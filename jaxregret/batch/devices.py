"""Running a function of one campaign over many, in chunks of one shape, on every device."""

import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from numpy.typing import DTypeLike

from jaxregret.batch.campaigns import Tree, take
from jaxregret.batch.chunks import Chunk, is_cpu
from jaxregret.batch.programs import compiler_options, kept
from jaxregret.decision.boundary import on_the_host

Result = TypeVar("Result")

_AXIS = "campaigns"


def campaign_mesh(mesh: Mesh | None) -> Mesh:
    """The given mesh's devices, or else the local ones, along one axis."""
    devices = jax.local_devices() if mesh is None else mesh.devices.ravel()
    return Mesh(np.array(devices), (_AXIS,), axis_types=(AxisType.Auto,))


@cache
def _program(
    function: Callable[..., Any], setting: Hashable, chunk: Chunk, mesh: Mesh
) -> Callable[[Any], Any]:
    def mapped(campaigns: Any) -> Any:
        return lax.map(
            lambda one: function(one, setting),
            campaigns,
            batch_size=chunk.block if chunk.block > 1 else None,
        )

    options = compiler_options(chunk.effort, mesh.devices[0].platform)
    jit = partial(jax.jit, compiler_options=options)
    split = PartitionSpec(_AXIS)
    sharding = NamedSharding(mesh, split)
    if mesh.size == 1:
        name = f"{function.__name__} {setting} {chunk}"
        return jit(kept(mapped, name), in_shardings=sharding)
    sharded = jax.shard_map(mapped, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    # Across hosts, every process gets every result, so that all take the same next step.
    result = NamedSharding(mesh, PartitionSpec()) if mesh.is_multi_process else sharding
    program = jit(sharded, out_shardings=result)

    def place(leaf: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__)

    return lambda campaigns: program(jax.tree.map(place, campaigns))


def map_campaigns(
    function: Callable[[Tree, Any], Result],
    setting: Hashable,
    campaigns: Tree,
    chunk: Chunk,
    mesh: Mesh,
    dtype: DTypeLike = np.float64,
) -> Result:
    """`function(campaign, setting)` for each campaign, with NumPy leaves."""
    count = len(jax.tree.leaves(campaigns)[0])
    program = _program(function, setting, chunk, mesh)
    rows = mesh.size * chunk.block * chunk.steps

    def run(start: int) -> Result:
        # The last chunk repeats its last campaign, so that one compiled shape serves all.
        whole = start + rows <= count
        index = (
            slice(start, start + rows)
            if whole
            else np.arange(start, start + rows).clip(max=count - 1)
        )
        part = take(campaigns, index)
        if dtype != np.float64:
            with np.errstate(over="ignore"):
                part = jax.tree.map(lambda leaf: leaf.astype(dtype), part)
        with on_the_host():
            return take(jax.device_get(program(part)), slice(count - start))

    first = run(0)
    result: Result = jax.tree.map(
        lambda leaf: np.empty((count, *leaf.shape[1:]), leaf.dtype), first
    )

    def store(start: int, part: Result) -> None:
        for whole, piece in zip(jax.tree.leaves(result), jax.tree.leaves(part), strict=True):
            whole[start : start + rows] = piece

    store(0, first)
    # XLA hardly spreads such short loops over cores, but whole chunks run side by side.
    pool = ThreadPoolExecutor(_workers(mesh))
    try:
        list(pool.map(lambda start: store(start, run(start)), range(rows, count, rows)))
    finally:
        pool.shutdown(cancel_futures=True)
    return result


def _workers(mesh: Mesh) -> int:
    if mesh.is_multi_process:
        return 1  # Hosts must meet in the same order.
    if not is_cpu(mesh):
        return 3  # While one chunk runs, the next is copied in and the last one out.
    return max(2, 2 * (os.cpu_count() or 1) // mesh.size)  # Half of them wait on Python.
