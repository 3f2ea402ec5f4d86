"""JAX's options for the command, and the folder in which it keeps compiled programs."""

import os
import re
import warnings
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

LARGEST_CACHE = 256 * 2**20  # Bytes: several hundred programs.
_CACHE_FAULT = "Error (reading|writing) persistent compilation cache entry for '(.*?)'"


def _trim(folder: Path) -> None:
    """Keep the most recently used files that fit."""
    files = [(entry.stat(), Path(entry)) for entry in os.scandir(folder) if entry.is_file()]
    size = 0
    for found, path in sorted(files, key=lambda file: -max(file[0].st_atime, file[0].st_mtime)):
        if size + found.st_size > LARGEST_CACHE:
            path.unlink()
        else:
            size += found.st_size


def _repair(folder: Path, show: Any, message: Warning | str, *where: Any) -> None:
    """JAX only warns of a damaged entry, and never replaces it. It names the program, not the file."""
    if not (fault := re.match(_CACHE_FAULT, str(message))):
        show(message, *where)
    elif fault[1] == "reading":
        with suppress(OSError):
            for entry in folder.iterdir():
                if entry.name.startswith(f"{fault[2]}-"):
                    entry.unlink()


def changed_at(folder: Path) -> int | None:
    """When a program was last added, if the folder can be read."""
    with suppress(OSError):
        return folder.stat().st_mtime_ns
    return None


@cache
def prepare_jax(*, accelerate: bool) -> Path:
    """Set JAX's options before it is imported, and give the cache's folder. What the user has set stays.

    A small job stays on the CPU, since a GPU takes longer to start than the job to run.
    """
    from platformdirs import user_cache_path

    options = {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",  # Only a profiler reads them.
    }
    if not accelerate:
        options["JAX_PLATFORMS"] = "cpu"
    folder = user_cache_path("jaxregret")
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds code, so it is private.
        options["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        _trim(folder)
    warnings.filterwarnings("always", _CACHE_FAULT)
    warnings.showwarning = partial(_repair, folder, warnings.showwarning)
    os.environ.update(options | dict(os.environ))
    return folder
