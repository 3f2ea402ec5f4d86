"""`jaxregret schema`."""

from typing import Any

import click

from jaxregret.api.schema import input_schema
from jaxregret.cli.terminal import Terminal


@click.command()
@click.pass_obj
def command(terminal: Terminal) -> Any:
    """Print the JSON Schema of an input file."""
    terminal.start(accelerate=False)
    return input_schema()
