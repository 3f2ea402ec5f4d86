"""Choosing the command, and turning its result or its failure into output and an exit code."""

import gc
import json
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import click

from jaxregret.api.devices import why_jax_cannot_start
from jaxregret.caller import called_by
from jaxregret.cli.terminal import Terminal
from jaxregret.errors import InputError, nearest
from jaxregret.stack import with_room

COMMANDS = ("target", "report", "batch", "sweep", "size", "priors", "plan", "cost", "schema")
UNANSWERED, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 1, 2, 130, 141

_EXTRA = "chardet duckdb jinja2 markupsafe matplotlib pyarrow python_calamine sklearn".split()
_ONE_LINE = 160  # Characters of JSON.
_TICK = 0.2  # Seconds.


def _show(result: Any, terminal: Terminal) -> int:
    """Print what a command returned: text, a JSON value, or rows that it has already written."""
    if isinstance(result, tuple):
        return max(_show(part, terminal) for part in result)
    if hasattr(result, "unanswered"):
        if count := result.unanswered:
            rows = "row has" if count == 1 else "rows have"
            terminal.tell([f"{count:,} {rows} no answer. The status column says why."])
        return UNANSWERED if count else 0
    if isinstance(result, dict):
        text = json.dumps(result, allow_nan=False)
        result = text if len(text) <= _ONE_LINE else json.dumps(result, indent=2)
    if result is not None:
        terminal.print(result)
    return 0


def main(arguments: Sequence[str], terminal: Terminal | None = None) -> int:
    """Run one command line, and return its exit code. Without a command's name, it decides."""
    terminal = terminal or Terminal()
    named = bool(arguments) and arguments[0] in COMMANDS
    name = arguments[0] if named else "decide"
    command: click.Command = import_module(f"jaxregret.cli.{name}").command
    title, rest = f"jaxregret {name}" if named else "jaxregret", list(arguments[named:])
    try:
        with (
            called_by(terminal),
            command.make_context(
                title, rest, help_option_names=["-h", "--help"], obj=terminal
            ) as context,
        ):
            return _show(command.invoke(context), terminal)
    except click.exceptions.Exit as early:
        return early.exit_code
    except click.ClickException as error:
        error.show()
        if not named and arguments and (hint := nearest(arguments[0], COMMANDS)):
            terminal.tell([hint.strip()])
        return BAD_INPUT
    except BrokenPipeError:
        return CLOSED_PIPE
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    except (AssertionError, RuntimeError):
        if not (message := why_jax_cannot_start()):
            raise
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA:
            raise
        message = (
            f'This needs {error.name}, which comes with the extra "all". '
            'In a checkout: pip install ".[all]"'
        )
    terminal.tell(f"error: {line}" for line in message.splitlines())
    return BAD_INPUT


def run() -> NoReturn:
    """The process's entry point.

    Compiling and compiled code cannot be interrupted, so the command runs in a thread of its own.
    This one shows its progress, and is always free to end the process.
    """
    for name in {"SIGTERM", "SIGHUP"} & vars(signal).keys():
        if signal.getsignal(number := getattr(signal, name)) == signal.SIG_DFL:  # Not under nohup.
            signal.signal(number, signal.default_int_handler)
    if sys.stdout is not None:
        # With a buffer, even under `python -u`. Without one, a full disk would cut the text unnoticed.
        encoding, errors = sys.stdout.encoding, "backslashreplace"
        sys.stdout = open(1, "w", encoding=encoding, errors=errors, closefd=False)  # noqa: SIM115
    # Imports and traces make half a million objects that never die, and looking through them takes a
    # fifth of a short run. So does taking them apart at exit, when every file is already closed.
    gc.set_threshold(1_000_000)
    terminal, codes = Terminal(), []
    job = threading.Thread(
        target=with_room, args=[lambda: codes.append(main(sys.argv[1:], terminal))]
    )
    try:
        job.start()
        while job.is_alive():
            terminal.tick()
            job.join(_TICK)
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):
                stream.flush()
    except KeyboardInterrupt:
        codes.insert(0, INTERRUPTED)
    finally:
        try:
            terminal.close()
        finally:
            os._exit(codes[0] if codes else 1)  # Without a code, the thread printed its traceback.
