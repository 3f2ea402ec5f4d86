"""`python -m jaxregret`."""

from jaxregret.cli.main import run

run()
