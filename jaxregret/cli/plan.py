"""`jaxregret plan`."""

from pathlib import Path
from typing import Any

import click

from jaxregret.cli import options
from jaxregret.cli.sections import Command, section
from jaxregret.cli.terminal import Terminal

_EPILOG = """\b
Examples:
  jaxregret plan model.json --frontier --plot frontier.svg
  jaxregret plan log.csv --goal buyer --cost mail=0.5 --cost call=4 --threshold 0.3
  jaxregret plan log.csv --customer-table customers.csv --cost 1 --threshold 0.5
"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("file", type=options.PATH)
@section(
    "What a plan must do",
    options.repeatable("--goal", "STATE", "Log: a state that counts as converted."),
    options.numeric("--threshold", "NUMBER", "The success that a plan must reach."),
    options.numeric("--confidence", "NUMBER", "Log: the chance with which a plan must pass."),
    options.assignments(
        "--cost",
        "[ACTION=]COST",
        options.number,
        bare=True,
        help="An action's cost, or that of every action.",
    ),
    options.numeric(
        "--max-steps", "N", "The most actions in a plan.  [default: the model's, or 3]"
    ),
    options.repeatable(
        "--start", "STATE", "Plan for this state.  [default: all below the threshold]"
    ),
)
@section(
    "Output",
    click.option("--frontier", is_flag=True, help="Add every plan that is the best for its cost."),
    options.plot_option,
    click.option(
        "--paths", is_flag=True, help="Log: list the frequent strings with their support."
    ),
)
@section(
    "A log's columns",
    click.option("--id", metavar="COLUMN", help="Log: the customer."),
    click.option("--step", metavar="COLUMN", help="Log: the step's number or date."),
    click.option("--state", metavar="COLUMN", help="Log: the state before the action."),
    click.option("--action", metavar="COLUMN", help="Log: the action."),
    click.option("--next-state", metavar="COLUMN", help="Log: the state after it."),
    click.option(
        "--count", metavar="COLUMN", help='Log: the steps that a row stands for; "" for one each.'
    ),
    click.option(
        "--last-action",
        type=click.Choice(["failed", "unknown"]),
        help="Log: what became of a last action that no row follows.  [default: as the log shows]",
    ),
)
@section(
    "States from customers' attributes",
    options.path(
        "--customer-table", "Log: attributes and outcomes, from which a tree makes the states."
    ),
    click.option("--converted", metavar="COLUMN", help="That table's outcome."),
    options.numeric("--max-segments", "N", "The tree's most leaves.  [default: 16]"),
)
@section(
    "Method",
    click.option(
        "--method",
        type=click.Choice(["exact", "mplan"]),
        default="exact",
        show_default=True,
        help="The provably cheapest plan, or the paper's best-first search on raw shares.",
    ),
    click.option("--trace", is_flag=True, help="With --method mplan: show the queue at each step."),
    options.numeric(
        "--min-support", "N", "Log: the steps that a state and action need.  [default: 5]"
    ),
    click.option(
        "--prune-edges",
        is_flag=True,
        help="Log: ask that support of each outcome, as the paper does.",
    ),
)
@options.table_options
@click.pass_obj
def command(terminal: Terminal, /, file: Path, **given: Any) -> Any:
    """Find the cheapest fixed sequence of actions that converts each segment.

    FILE is a model in JSON, or a log with the columns customer, step, state, action and next_state.
    A log whose actions were not randomised shows association only, not what an action causes.
    """
    from jaxregret.api.planning import plan

    terminal.start(accelerate=True, outputs=[given["plot"]])
    return plan(file, **given).to_dict()
