"""Choosing the command, and turning its failures into messages and exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from jaxregret.errors import InputError, nearest

COMMANDS = ("batch", "sweep", "size", "priors", "report", "plan", "cost", "schema")
BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141

_EXTRA = {
    "chardet",
    "duckdb",
    "jinja2",
    "markupsafe",
    "matplotlib",
    "pyarrow",
    "python_calamine",
    "sklearn",
}


def main(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code. Without a command's name, it decides."""
    named = bool(arguments) and arguments[0] in COMMANDS
    name = arguments[0] if named else "decide"
    command: click.Command = import_module(f"jaxregret.cli.{name}").command
    try:
        title = f"jaxregret {name}" if named else "jaxregret"
        with command.make_context(
            title, list(arguments[named:]), help_option_names=["-h", "--help"]
        ) as context:
            code = command.invoke(context) or 0
        sys.stdout.flush()
    except click.exceptions.Exit as early:
        return early.exit_code
    except click.ClickException as error:
        error.show()
        if not named and arguments and (hint := nearest(arguments[0], COMMANDS)):
            click.echo(hint.strip(), err=True)
        return BAD_INPUT
    except BrokenPipeError:
        return CLOSED_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA:
            raise
        return _refuse(
            f'This needs {error.name}, which comes with the extra "all". '
            'In a checkout: pip install ".[all]"'
        )
    return int(code)


def _refuse(message: str) -> int:
    for line in message.splitlines():
        click.echo(f"error: {line}", err=True)
    return BAD_INPUT


def run() -> NoReturn:
    """The process's entry point."""
    for name in {"SIGTERM", "SIGHUP"} & vars(signal).keys():
        signal.signal(
            getattr(signal, name), signal.default_int_handler
        )  # So that drafts are removed.
    # Imports make a million objects that never die, and looking through them takes a fifth of a
    # short run. So does taking them apart at exit, when every file is already closed.
    gc.set_threshold(200_000)
    code = main(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
