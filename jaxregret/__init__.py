"""The Bayesian regret of marketing actions, in JAX.

The public names stand in `__init__.pyi`. They load on first use, so that the command can refuse bad
input before JAX is imported. `lazy_loader` does the same, but the core must run on a GPU host that
has only JAX, NumPy and Optax.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    alias.name: str(line.module)
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module("jaxregret.exporting")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


# A program that only loads an exported function asks for no name.
if "jax" in sys.modules:
    import_module("jaxregret.exporting")
