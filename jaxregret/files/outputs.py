"""Where results go. A file appears whole or not at all, and a pipe or a device is written to."""

import io
import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import combinations
from pathlib import Path
from typing import BinaryIO

from jaxregret.caller import caller
from jaxregret.errors import InputError

STDOUT = Path("-")
# /dev/stdout may lead to a regular file, but what is already in that file must stay.
_DESCRIPTORS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def is_stream(path: Path) -> bool:
    """Whether this is standard output, a pipe or a device, none of which may be replaced."""
    if path == STDOUT or not path.exists():
        return path == STDOUT
    return not path.is_dir() and (not path.is_file() or path.absolute().parent in _DESCRIPTORS)


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path} was not written: {error.strerror or error}.") from None


def _check(target: Path, sources: list[os.stat_result]) -> None:
    if target == STDOUT:
        if not hasattr(sys.stdout, "buffer"):
            raise InputError("Standard output is closed, or takes only text.")
        return
    with suppress(FileNotFoundError):
        found = target.stat()
        if target.is_dir():
            raise InputError(f"{target} is a folder, but must be a file.")
        if stat.S_ISREG(found.st_mode) and any(os.path.samestat(found, s) for s in sources):
            raise InputError(f"{target} is an input. Write the result to another file.")
        # The mode counts for root too, who could write anyway.
        if not (found.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise InputError(f"{target} is read-only. Write the result to another file.")
    if not is_stream(target):
        trial = _draft_of(target.resolve())
        trial.touch(exist_ok=False)
        trial.unlink()


def check_outputs(sources: Iterable[Path | None], *targets: Path | None) -> None:
    """Refuse, before the work starts, a place that cannot or must not be written."""
    read = []
    for source in filter(None, sources):
        with suppress(OSError, ValueError):
            read.append(os.fstat(0) if str(source) == "-" else source.stat())
    for target in filter(None, targets):
        with _naming(target):
            _check(target, read)
    for one, other in combinations(filter(None, targets), 2):
        if one.resolve() == other.resolve() and not one.is_char_device():
            where = "standard output" if one == STDOUT else one
            raise InputError(f"Two results would go to {where}. Give each a place of its own.")


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """A file is written beside `path`, and moved into its place only once all is on the disk."""
    with _naming(path):
        if path == STDOUT and isinstance(sys.stdout.buffer, io.RawIOBase):
            # Under `python -u` a write may stop partway, and say so only by its count.
            with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                yield stream
            return
        if path == STDOUT:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        if is_stream(path):
            with path.open("ab") as stream:
                yield stream
            return
        target = path.resolve()
        draft = _draft_of(target)
        try:
            with caller().temporary(draft), draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    """Write a page or a chart."""
    with open_output(path) as file, caller().printing():
        file.write(content)
