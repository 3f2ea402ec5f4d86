"""Running a function of one campaign over many, in chunks of one shape, on every device."""

import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxregret.batch.campaigns import Tree, take
from jaxregret.batch.traces import kept
from jaxregret.decision.boundary import on_the_host
from jaxregret.errors import InputError

Result = TypeVar("Result")

_AXIS = "campaigns"
# XLA stops at 256-bit vectors unless told. Where AVX-512 exists, this saves a quarter of the time.
_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_backend_optimization_level": 3}
# Without LLVM's optimiser a program compiles in two thirds of the time, and runs half as fast.
_HASTY_OPTIONS = {"xla_backend_optimization_level": 0}
# An accelerator needs far more campaigns at once than a core's cache holds. Not yet tuned.
_ACCELERATOR_FACTOR = 16


class Chunk(NamedTuple):
    """One device's share of a call: `steps` blocks in turn, each of `block` campaigns at once.

    `hasty` is for jobs so small that only the time to compile counts.
    """

    block: int
    steps: int = 1
    hasty: bool = False

    def on(self, mesh: Mesh, limit: int | None) -> "Chunk":
        """This CPU chunk as it suits the mesh, with at most about `limit` campaigns in a call."""
        chunk = (
            self
            if _on_cpu(mesh) or self.hasty
            else Chunk(self.block * self.steps * _ACCELERATOR_FACTOR)
        )
        if limit is None or limit >= mesh.size * chunk.block * chunk.steps:
            return chunk
        if limit < 1:
            raise InputError(f"chunk_size is {limit}, but must be at least 1.")
        return Chunk(-(-limit // mesh.size))


def _on_cpu(mesh: Mesh) -> bool:
    return bool(mesh.devices[0].platform == "cpu")


def campaign_mesh(mesh: Mesh | None) -> Mesh:
    """The given mesh's devices, or else the local ones, along one axis."""
    devices = jax.local_devices() if mesh is None else mesh.devices.ravel()
    return Mesh(np.array(devices), (_AXIS,), axis_types=(AxisType.Auto,))


@cache
def _program(
    function: Callable[..., Any], setting: Hashable, chunk: Chunk, mesh: Mesh
) -> Callable[[Any], Any]:
    def mapped(campaigns: Any) -> Any:
        return lax.map(lambda one: function(one, setting), campaigns, batch_size=chunk.block)

    options = _HASTY_OPTIONS if chunk.hasty else _CPU_OPTIONS
    jit = partial(jax.jit, compiler_options=options if _on_cpu(mesh) else None)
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
) -> Result:
    """`function(campaign, setting)` for each campaign, in float64, with NumPy leaves."""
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
        with on_the_host():
            return take(jax.device_get(program(take(campaigns, index))), slice(count - start))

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
    if not _on_cpu(mesh):
        return 2  # One chunk is copied while the other runs.
    return max(2, 2 * (os.cpu_count() or 1) // mesh.size)  # Half of them wait on Python.
