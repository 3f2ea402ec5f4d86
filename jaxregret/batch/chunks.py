"""How many campaigns go into one compiled call."""

import math
from typing import NamedTuple

from jax.sharding import Mesh

from jaxregret.batch.programs import Effort
from jaxregret.decision.resolutions import Work

# On a CPU a block stays in a core's cache. For two plain arms it is no power of two, whose rows
# would compete for the same cache lines. A call runs enough blocks to outweigh Python's part.
_BLOCK_POINTS, _CALL_POINTS = 10_560, 16 * 10_560
# What `sensitivity` keeps for each point, with room to spare; a test holds it against XLA's count.
BYTES_A_POINT = 600
# One chunk runs while the inputs and results of others wait, beside whatever else the user has there.
_MEMORY_SHARE = 1 / 8
_UNKNOWN_MEMORY = 8 * 2**30
_LARGEST_BLOCK = 2**18  # Larger ones would fill no card better, and leave no transfer to overlap.


class Chunk(NamedTuple):
    """One device's share of a call: `steps` blocks in turn, each of `block` campaigns at once."""

    block: int
    steps: int = 1
    effort: Effort = "some"


def is_cpu(mesh: Mesh) -> bool:
    """Whether the mesh's devices are CPUs."""
    return bool(mesh.devices[0].platform == "cpu")


def _memory(mesh: Mesh) -> int:
    """The least that any of the devices may use."""
    if mesh.is_multi_process:
        return _UNKNOWN_MEMORY  # Every host must choose the same chunk.
    found = (device.memory_stats() or {} for device in mesh.devices)
    return min(stats.get("bytes_limit", _UNKNOWN_MEMORY) for stats in found)


def chunk_for(
    work: Work, count: int, mesh: Mesh, size: int | None = None, *, may_grow: bool = True
) -> Chunk:
    """The chunk that suits the devices, or has about `size` campaigns on all of them together."""
    # Counts are rounded up to a power of four, so that few of them compile anew.
    enough = 4 ** math.ceil(math.log2(math.ceil(count / mesh.size)) / 2)
    if is_cpu(mesh):
        block = max(1, _BLOCK_POINTS // work.points)
        chunk = Chunk(block, max(1, _CALL_POINTS // (block * work.points * work.turns)))
    else:
        fitting = _MEMORY_SHARE * _memory(mesh) / (BYTES_A_POINT * work.points * work.turns)
        chunk = Chunk(max(1, min(int(fitting), _LARGEST_BLOCK, enough)))
    if size is None:
        return chunk
    share = min(math.ceil(size / mesh.size), enough if may_grow else chunk.block * chunk.steps)
    steps = math.ceil(share / chunk.block) if is_cpu(mesh) else 1
    return Chunk(share // steps, steps)
