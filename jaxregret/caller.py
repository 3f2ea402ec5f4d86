"""Who is asking: a Python program, or the command line, which puts its own `Caller` in place.

Code below the command line speaks to the user only through this, so it names no flag and never prints.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import TypeVar

from jaxregret.stack import with_room

Result = TypeVar("Result")
Advance = Callable[[float], object]


class Placeholder(str):
    """A word that stands for a value in an example, and so has no quotes."""

    __repr__ = str.__str__


class Caller:
    """A Python program. It finds the notes in its result, and keeps no programs on disk."""

    cache_folder: Path | None = None
    batch_command = "jr.analyze_batch"
    may_report = True  # Only a report shows the prices, and counting them slows a large table.
    will_explain = False  # The sentences say what some notes would.

    def option(self, name: str, value: object = None) -> str:
        """An option as this caller writes it, alone or with a value."""
        return f"{name}={'' if value is None else repr(value)}"

    def tell(self, notes: Iterable[str]) -> None:
        """Hear what was assumed, as soon as it is known."""

    def progress(self, doing: str, total: float | None) -> AbstractContextManager[Advance]:
        """Follow a long step, which calls the function with each amount that it has done."""
        return nullcontext(lambda done: None)

    def printing(self) -> AbstractContextManager[None]:
        """Make way for whole lines on standard output."""
        return nullcontext()

    def temporary(self, path: Path) -> AbstractContextManager[None]:
        """Know of a file or folder that must not outlive the block, even if the process is ended."""
        return nullcontext()


_current = ContextVar("caller", default=Caller())  # noqa: B039  It has no state.
caller = _current.get


def option(name: str, value: object = None) -> str:
    """An option inside a message: `max_steps=` in Python, and `--max-steps` on the command line."""
    return caller().option(name, value)


@contextmanager
def meanwhile(job: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Do `job` for the same caller on another core during the block, such as compiling what follows."""
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(copy_context().run, with_room, job)
        yield done
        done.result()


@contextmanager
def called_by(someone: Caller) -> Iterator[None]:
    """Let `someone` be the caller within the block."""
    token = _current.set(someone)
    try:
        yield
    finally:
        _current.reset(token)
