"""`jaxregret schema`."""

import click

from jaxregret.cli.runtime import print_json
from jaxregret.files.schema import json_schema


@click.command()
def command() -> None:
    """Print the JSON Schema of an input file."""
    print_json(json_schema())
