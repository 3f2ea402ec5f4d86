"""`jaxregret priors`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.sections import Command
from jaxregret.cli.terminal import Terminal

_EPILOG = """\b
Example:
  jaxregret priors history.csv > priors.json
  jaxregret input.json --priors priors.json
"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("history", type=options.PATH)
@options.table_options
@click.pass_obj
def command(terminal: Terminal, /, history: Path, **given: Any) -> Any:
    """Learn priors from past campaigns, and print them as JSON for --priors.

    HISTORY is a batch file. Its costs and priors are not used, and may be left out. The fit learns
    how campaigns differ from one another, and the usual size and spread of the lift within one.
    """
    from jaxregret.api.priors import learn_priors

    terminal.start(accelerate=True)
    return learn_priors(history, **given).to_dict()
