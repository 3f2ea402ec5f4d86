"""The process around a command: JAX's start, stdout and stderr."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import click

from jaxregret.errors import InputError

Item = TypeVar("Item")


@cache
def start_jax(*, accelerate: bool) -> None:
    """Import JAX, with the command's options and its cache. What the user has set stays.

    A small job stays on the CPU, since a GPU takes longer to start than the job to run.
    """
    from platformdirs import user_cache_path

    options = {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    if not accelerate:
        options["JAX_PLATFORMS"] = "cpu"
    folder = user_cache_path("jaxregret")
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds code, so it is private.
        options["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    os.environ.update(options | dict(os.environ))

    from jaxregret.batch import traces

    traces.keep_in(folder)


def say(notes: Iterable[str]) -> None:
    """Tell the user something that is no part of the result."""
    for note in notes:
        click.echo(note, err=True)


def print_json(value: Any) -> None:
    """The result. A short one stays on one line."""
    text = json.dumps(value, allow_nan=False)
    click.echo(text if len(text) <= 160 else json.dumps(value, allow_nan=False, indent=2))


@contextmanager
def progress(total: int | None) -> Iterator[Callable[[int], Any]]:
    """A function to call with each number of rows done. A bar shows on a terminal, after a while."""
    if not sys.stderr.isatty():
        yield lambda rows: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=" rows", unit_scale=True, delay=1, leave=False) as bar:
        yield bar.update


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made while the one before is being used."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


def protect(sources: Iterable[Path | None], *targets: Path | None) -> None:
    """Refuse to write over a file that is being read."""
    existing = [path for path in sources if path is not None and path.exists()]
    for target in targets:
        if target is not None and target.exists() and any(map(target.samefile, existing)):
            raise InputError(f"{target} is an input. Write the result to another file.")


def chart_form(path: Path) -> str:
    """The image format that a chart's file name asks for."""
    form = path.suffix.lower().lstrip(".")
    if form not in ("svg", "png"):
        raise InputError(f"--plot is {path.name}, but must end in .svg or .png.")
    return form


def finish_rows(unanswered: int) -> int:
    """The exit code of a command that writes a table."""
    if unanswered:
        say(
            [
                f"{unanswered:,} row{' has' if unanswered == 1 else 's have'} no answer. The "
                "status column says why."
            ]
        )
    return int(unanswered > 0)
