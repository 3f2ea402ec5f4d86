"""Traced programs kept on disk, for the command.

JAX's own cache saves the compilation, but finds it only after tracing and lowering again, which is
a quarter of a short run. An exported program skips both.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
from jax import export

from jaxregret.caller import caller
from jaxregret.model.records import Arms, Campaign, Decision, Lift, Prior, Sensitivity

_registered: set[type] = set()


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

    libraries = f"{jax.__version__} {version('optax')} {jax.default_backend()}"
    digest = hashlib.sha256(libraries.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()


def kept(function: Callable[[Any], Any], name: str) -> Callable[[Any], Any]:
    """`function`, which is traced once for each name and shape of argument, not once a process."""

    def call(argument: Any) -> Any:
        if (folder := caller().cache_folder) is None:
            return function(argument)
        register(Arms, Campaign, Decision, Lift, Prior, Sensitivity)
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), argument)
        path = folder / f"trace-{hashlib.sha256(_code() + f'{name} {shapes}'.encode()).hexdigest()}"
        stored = b""
        with suppress(OSError):
            stored = path.read_bytes()
        # A file starts with its content's digest, so a damaged one is simply made again.
        program = stored[32:]
        if hashlib.sha256(program).digest() != stored[:32]:
            program = bytes(export.export(jax.jit(function))(shapes).serialize())
            with suppress(OSError):
                draft = path.with_suffix(f".{os.getpid()}")
                draft.write_bytes(hashlib.sha256(program).digest() + program)
                draft.replace(path)
        return export.deserialize(bytearray(program)).call(argument)

    return call
