"""Running a function of one campaign over many, in chunks of one shape, on every device."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from numpy.typing import DTypeLike

from jaxregret.batch.campaigns import Tree
from jaxregret.batch.chunks import Chunk, is_cpu
from jaxregret.batch.programs import compiler_options, kept
from jaxregret.decision.arithmetic import targets_cpu
from jaxregret.decision.boundary import on_the_host

Result = TypeVar("Result")
Program = Callable[[Any], Any]

_AXIS = "campaigns"
_WHOLE = PartitionSpec()
_MOST_COPIERS = 12  # For all but the dearest campaigns, the host's copies outlast a card's sums.
_launching = threading.Lock()


def campaign_mesh(mesh: Mesh | None, *, is_small: bool = False) -> Mesh:
    """The given mesh's devices, or else the local ones, along one axis.

    A small job gets the CPU, which would be done before an accelerator's program is compiled.
    """
    devices = jax.local_devices() if mesh is None else list(mesh.devices.flat)
    if mesh is None and (is_small or targets_cpu()):
        with suppress(RuntimeError):  # JAX_PLATFORMS may leave the CPU out.
            devices = jax.local_devices(backend="cpu")
    return Mesh(np.array(devices), (_AXIS,), axis_types=(AxisType.Auto,))


def default_device_for(mesh: Mesh) -> Any:
    """The default device under which programs are traced for this mesh, in whichever thread."""
    # Naming a device where the present one would do would only have everything traced anew.
    return jax.default_device.value if is_cpu(mesh) == targets_cpu() else mesh.local_devices[0]


@contextmanager
def on_device(device: Any) -> Iterator[None]:
    """`on_the_host`, with this default device."""
    with on_the_host(), jax.default_device(device):
        yield


@cache
def _program(function: Callable[..., Any], setting: Hashable, chunk: Chunk, mesh: Mesh) -> Program:
    def mapped(campaigns: Any) -> Any:
        return lax.map(
            lambda one: function(one, setting),
            campaigns,
            batch_size=chunk.block if chunk.block > 1 else None,
        )

    jit = partial(jax.jit, compiler_options=compiler_options(chunk.effort))
    split = PartitionSpec(_AXIS)
    sharding = NamedSharding(mesh, split)
    if mesh.size == 1:
        name = f"{function.__name__} {setting} {chunk}"
        program = jit(kept(mapped, name), in_shardings=sharding)
    else:
        sharded = jax.shard_map(mapped, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
        if mesh.is_multi_process:
            return _across_hosts(jit(sharded, out_shardings=NamedSharding(mesh, _WHOLE)), sharding)
        program = jit(sharded, in_shardings=sharding, out_shardings=sharding)
    return program if is_cpu(mesh) else _staged(program, sharding)


def _across_hosts(program: Program, sharding: NamedSharding) -> Program:
    """Every process has every campaign and gets every result, so that all take the same next step."""

    def place(leaf: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__)

    return lambda campaigns: program(jax.tree.map(place, campaigns))


def _staged(program: Program, sharding: NamedSharding) -> Program:
    """Threads copy side by side, but launch in turn, so that one chunk's scratch memory serves all."""
    pinned = sharding.with_memory_kind("pinned_host")  # A card writes to it several times as fast.

    def run(campaigns: Any) -> Any:
        placed = jax.block_until_ready(jax.device_put(campaigns, sharding))
        with _launching:
            found = program(placed)
        return jax.device_put(found, pinned)

    return run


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
    rows, device = mesh.size * chunk.block * chunk.steps, default_device_for(mesh)

    def launch(start: int) -> Result:
        part = jax.tree.map(lambda leaf: _padded(leaf[start : start + rows], rows), campaigns)
        if dtype != np.float64:
            with np.errstate(over="ignore"):
                part = jax.tree.map(lambda leaf: leaf.astype(dtype), part)
        with on_device(device):
            return _program(function, setting, chunk, mesh)(part)

    first = launch(0)  # It compiles the program for all, and gives the shapes before it has run.
    result: Result = jax.tree.map(
        lambda leaf: np.empty((count, *leaf.shape[1:]), leaf.dtype), first
    )

    def store(start: int) -> None:
        found = jax.device_get(launch(start) if start else first)
        for whole, part in zip(jax.tree.leaves(result), jax.tree.leaves(found), strict=True):
            whole[start : start + rows] = part[: count - start]

    if count <= rows:
        store(0)
        return result
    # XLA hardly spreads such short loops over cores, but whole chunks run side by side.
    pool = ThreadPoolExecutor(_workers(mesh))
    try:
        list(pool.map(store, range(0, count, rows)))
    finally:
        pool.shutdown(cancel_futures=True)
    return result


def _padded(leaf: np.ndarray, rows: int) -> np.ndarray:
    """The last chunk repeats its last campaign, so that one compiled shape serves all."""
    if len(leaf) == rows:
        return leaf
    return np.concatenate([leaf, np.broadcast_to(leaf[-1:], (rows - len(leaf), *leaf.shape[1:]))])


def _workers(mesh: Mesh) -> int:
    if mesh.is_multi_process:
        return 1  # Hosts must meet in the same order.
    cores = os.cpu_count() or 1
    if not is_cpu(mesh):
        return min(max(3, cores), _MOST_COPIERS)
    return max(2, 2 * cores // mesh.size)  # Half of them wait on Python.
