"""`jaxregret size`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.sections import Command, section
from jaxregret.cli.terminal import Terminal
from jaxregret.errors import InputError

_USUAL_FILE = Path("input.json")
_EPILOG = """\b
Examples:
  jaxregret size input.json --audience 1000000
  jaxregret size --audience 100000 --priors priors.json --cost 0.1 --margin 0.4
  jaxregret size --audience 100000 --mean 0.68 --prior-sd 0.03 --sd 0.466476
"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("file", type=options.PATH, required=False)
@section(
    "The audience",
    options.numeric(
        "--audience",
        "N",
        "The customers still to be treated, any further test included.",
        required=True,
    ),
)
@section(
    "A first test, without FILE or priors",
    click.option(
        "--mean",
        type=options.numbers,
        metavar="M[,M]",
        help="Before any test: the prior mean of the response.",
    ),
    click.option(
        "--prior-sd",
        type=options.numbers,
        metavar="S[,S]",
        help="Before any test: the prior sd of that mean.",
    ),
    click.option(
        "--sd",
        type=options.numbers,
        metavar="D[,D]",
        help="Before any test: the sd of one customer's response.",
    ),
)
@options.campaign_options
@click.pass_obj
def command(terminal: Terminal, /, file: Path | None, audience: Any, **given: Any) -> Any:
    """Is more testing worth it, and how much?

    With FILE (by default input.json, if there is one), find the further test that earns the most
    over the audience, counting what the test itself forgoes.

    Without one, size a first test: from --priors, --cost and --margin, or from --mean, --prior-sd
    and --sd by Feit and Berman's Test & Roll. Each of those three takes one value, or control,test.
    """
    from jaxregret.api.deciding import analyze
    from jaxregret.api.options import check_audience, refuse_without
    from jaxregret.api.sizing import size_first_test

    check_audience(audience)
    terminal.start(accelerate=False)
    normal = {key: given.pop(key) for key in ("mean", "prior_sd", "sd")}
    is_test_and_roll = any(normal.values())
    if is_test_and_roll and file is not None:
        raise InputError("--mean, --prior-sd and --sd size a first test, and take no FILE.")
    may_be_first = file is None and given["priors"] is not None
    if not is_test_and_roll and (not may_be_first or _USUAL_FILE.exists()):
        if may_be_first:
            terminal.tell(["This goes on from input.json. Size a first test in another folder."])
        return analyze(file or _USUAL_FILE, **given).size(audience).to_dict()
    money = {key: given.pop(key) for key in ("priors", "cost", "margin", "order_cost", "price")}
    refuse_without("a FILE, not with a first test", **given)
    return size_first_test(audience, **normal, **money).to_dict()
