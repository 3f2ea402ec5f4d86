"""How programs are compiled, and how the command keeps their traces on disk.

JAX's own cache saves the compilation, but finds it only after tracing and lowering again, which is
a quarter of a short run. An exported program skips both.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import jax
import jaxlib.version
from jax import export

from jaxregret.caller import caller
from jaxregret.decision.arithmetic import targets_cpu
from jaxregret.model.records import Decision, Lift, Prior, Sensitivity

Result = TypeVar("Result")

# How hard to optimise. "least" compiles two or three times as fast as "some", and runs at a third
# of its speed. XLA stops at 256-bit vectors unless told, and AVX-512 saves a quarter of the time.
Effort = Literal["least", "some", "most"]
# These only speed up long loops, or split long sums into two kernels. Short jobs run no slower without.
_NEEDLESS_PASSES = (
    "constant_folding,cpu-parallel-task-assigner,reshape-mover,simplify-while-loops,"
    "tree_reduction_rewriter,while-loop-constant-sinking,while-loop-invariant-code-motion"
)
_OPTIONS: dict[Effort, dict[str, Any]] = {
    "least": {"xla_backend_optimization_level": 0, "xla_disable_hlo_passes": _NEEDLESS_PASSES},
    "some": {"xla_backend_optimization_level": 1},
    "most": {"xla_backend_optimization_level": 3, "xla_cpu_prefer_vector_width": 512},
}
if jaxlib.version.__version_info__ < (0, 11):
    # The older emitters compile up to four times as fast, but JAX 0.12 has dropped them.
    _OLDER = {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}
    _OPTIONS["least"] |= _OLDER
    _OPTIONS["some"] |= _OLDER

_registered: set[type] = set()
# Python traces on one core. In turn, one program already compiles while the next is traced.
_tracing = threading.RLock()


def compiler_options(effort: Effort) -> dict[str, Any] | None:
    """XLA's options on the default device."""
    return _OPTIONS[effort] if targets_cpu() else None


def register(*records: type) -> None:
    """Let `jax.export` serialise these. Their names are in users' stored programs, so they stay."""
    for record in set(records) - _registered:
        name = f"jaxregret.{record.__name__}"
        export.register_namedtuple_serialization(record, serialized_name=name)
        _registered.add(record)


@cache
def _code() -> bytes:
    """A digest of all that a trace depends on, besides its arguments."""
    from importlib.metadata import version

    libraries = f"{jax.__version__} {version('optax')}"
    digest = hashlib.sha256(libraries.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()


def compiled(
    function: Callable[[Any], Result], name: str, effort: Effort
) -> Callable[[Any], Result]:
    """`jit` on the default device, with its trace `kept`."""
    return jax.jit(kept(function, name), compiler_options=compiler_options(effort))


def _loaded(program: bytes) -> export.Exported:
    """For any program that names the CPU, JAX imports SciPy's LAPACK: a tenth of a short run."""
    exported = export.deserialize(bytearray(program))
    if b"lapack" in program:
        return exported
    anywhere = (export.DisabledSafetyCheck.platform(),)  # The file's name holds the platform.
    return replace(exported, platforms=("any",), disabled_safety_checks=anywhere)


def _stored_trace(function: Callable[[Any], Any], name: str, shapes: Any, folder: Path) -> bytes:
    """The exported program from its file, which is written if need be."""
    platform = "cpu" if targets_cpu() else export.default_export_platform()
    key = hashlib.sha256(_code() + f"{platform} {name} {shapes}".encode())
    path = folder / f"trace-{key.hexdigest()}"
    with suppress(OSError):
        stored = path.read_bytes()
        # A file starts with its content's digest, so a damaged one is simply made again.
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    leaves, structure = jax.tree.flatten(shapes)
    flat = jax.jit(lambda *leaves: function(jax.tree.unflatten(structure, leaves)))
    program = bytes(export.export(flat, platforms=[platform])(*leaves).serialize())
    with suppress(OSError):
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(hashlib.sha256(program).digest() + program)
        draft.replace(path)
    return program


def kept(function: Callable[[Any], Any], name: str) -> Callable[[Any], Any]:
    """`function`, which is traced once for each name and shape of argument, not once a process."""

    def call(argument: Any) -> Any:
        if (folder := caller().cache_folder) is None:
            return function(argument)
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), argument)
        with _tracing:
            register(Decision, Lift, Prior, Sensitivity)
            program = _stored_trace(function, name, shapes, folder)
        return _loaded(program).call(*jax.tree.leaves(argument))

    return call
