"""`jaxregret size`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from jaxregret.analysis.allocation import plan_test_and_roll
from jaxregret.cli import options
from jaxregret.cli.loading import Loader
from jaxregret.cli.outcomes import decide_one, sizing_of
from jaxregret.cli.runtime import print_json, start_jax
from jaxregret.errors import InputError, quoted
from jaxregret.files.inputs import Rule
from jaxregret.model.records import Numbers
from jaxregret.report.outcome import by_action

_MEAN = Rule("a number from -1e30 to 1e30", -1e30, 1e30)
_SPREAD = Rule("a number from 1e-30 to 1e30", 1e-30, 1e30)

_EPILOG = """\b
Examples:
  jaxregret size input.json --audience 1000000
  jaxregret size --audience 100000 --mean 0.68 --prior-sd 0.03 --sd 0.466476
"""


def _by_arm(text: str | None, rule: Rule, option: str) -> Numbers:
    if text is None:
        raise InputError(f"Test & Roll needs --mean, --prior-sd and --sd, and {option} is missing.")
    if text.count(",") > 1:
        raise InputError(f"{option} is {quoted(text)}, but must be one value, or control,test.")
    return np.broadcast_to([options.number(part, rule, option) for part in text.split(",")], 2)


@click.command(epilog=_EPILOG)
@click.argument("file", type=options.PATH, required=False)
@click.option(
    "--audience",
    type=options.Number(options.PEOPLE),
    required=True,
    metavar="N",
    help="The customers still to be treated, any further test included.",
)
@click.option("--mean", metavar="M[,M]", help="Before any test: the prior mean of the response.")
@click.option("--prior-sd", metavar="S[,S]", help="Before any test: the prior sd of that mean.")
@click.option("--sd", metavar="D[,D]", help="Before any test: the sd of one customer's response.")
@options.campaign_options
def command(
    file: Path | None,
    audience: float,
    mean: str | None,
    prior_sd: str | None,
    sd: str | None,
    **loading: Any,
) -> None:
    """Is more testing worth it, and how much?

    With FILE (by default input.json), find the further test that earns the most over the audience,
    counting what the test itself forgoes. With --mean, --prior-sd and --sd instead, size a first
    test by Feit and Berman's Test & Roll. Each takes one value, or control,test.
    """
    if (mean, prior_sd, sd) != (None, None, None):
        if file is not None or any(loading.values()):
            raise InputError(
                "--mean, --prior-sd and --sd size a first test, and take no FILE and no option of "
                "one."
            )
        figures = (
            _by_arm(mean, _MEAN, "--mean"),
            _by_arm(prior_sd, _SPREAD, "--prior-sd"),
            _by_arm(sd, _SPREAD, "--sd"),
        )
        sizes, profit = plan_test_and_roll(audience, *figures)
        print_json({"test_size": list(sizes), "expected_profit": profit})
        return

    inputs = Loader(**loading).one(file or Path("input.json"))
    start_jax(accelerate=False)
    from jaxregret.analysis.methods import EXACT
    from jaxregret.batch.campaigns import take

    decision = take(decide_one(inputs, EXACT, None)[0], 0)
    sizing = sizing_of(take(inputs.campaigns, 0), decision, audience)
    print_json(
        {
            "verdict": "test_more" if sizing.more_customers.any() else "act",
            "best_action": inputs.actions[decision.best],
            "more_customers": by_action(inputs.actions, inputs.is_pair, sizing.more_customers),
            "value_of_test": sizing.value_of_test,
            "value_of_perfect_information": sizing.value_of_perfect_information,
            "error": sizing.error,
        }
    )
