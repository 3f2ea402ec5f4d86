"""`jaxregret plan`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from jaxregret.cli import options
from jaxregret.cli.plan_sources import LogOptions, Problem, from_log, from_model
from jaxregret.cli.runtime import chart_form, print_json, protect, start_jax
from jaxregret.errors import InputError
from jaxregret.files.inputs import AMOUNT, Rule
from jaxregret.files.json_text import read_all
from jaxregret.files.plan_model import SHARE, STEPS
from jaxregret.files.sources import is_json, open_stream
from jaxregret.files.writing import whole_file
from jaxregret.model.names import position
from jaxregret.planning.graph import ROUNDING

_CONFIDENCE = Rule("a number above 0, up to 0.999", 0, 0.999, exclusive=True)

_EPILOG = """\b
Examples:
  jaxregret plan model.json --frontier --plot frontier.svg
  jaxregret plan log.csv --goal buyer --cost mail=0.5 --cost call=4 --threshold 0.3
  jaxregret plan log.csv --customer-table customers.csv --cost 1 --threshold 0.5
"""


def _plans(
    problem: Problem, threshold: float | None, start: tuple[str, ...], **choices: Any
) -> dict[str, Any]:
    model = problem.model
    if names := start or problem.start:
        starts = np.array(
            list(dict.fromkeys(position(name, problem.states, "--start") for name in names))
        )
    else:
        starts = np.flatnonzero(
            model.value < (np.inf if threshold is None else threshold - ROUNDING)
        )

    start_jax(accelerate=True)
    from jaxregret.planning.planner import Job, make_plans
    from jaxregret.planning.search import SearchTooLargeError

    try:
        found = make_plans(
            Job(model, problem.actions, starts, threshold=threshold, draws=problem.draws, **choices)
        )
    except SearchTooLargeError as error:
        raise InputError(f"{error} Lower --max-steps, which is {choices['max_steps']}.") from None
    for state, plan in zip(starts, found, strict=True):
        if problem.rules is not None:
            plan["rule"] = problem.rules[state]
        if problem.sizes is not None:
            size, acts = int(problem.sizes[state]), plan["actions"] is not None
            plan["size"], plan["total_cost"] = size, size * plan["cost"] if acts else 0.0
            plan["expected_conversions"] = size * (
                plan["success"] if acts else float(model.value[state])
            )
    return {problem.states[state]: plan for state, plan in zip(starts, found, strict=True)}


@click.command(epilog=_EPILOG)
@click.argument("file", type=options.PATH)
@click.option("--threshold", type=options.Number(SHARE), help="The success that a plan must reach.")
@click.option(
    "--max-steps",
    type=options.Number(STEPS),
    metavar="N",
    help="The most actions in a plan.  [default: the model's, or 3]",
)
@click.option(
    "--cost",
    multiple=True,
    metavar="[ACTION=]COST",
    help="An action's cost, or that of every action.",
)
@click.option(
    "--start",
    multiple=True,
    metavar="STATE",
    help="Plan for this state.  [default: all below the threshold]",
)
@click.option(
    "--method",
    type=click.Choice(["exact", "mplan"]),
    default="exact",
    show_default=True,
    help="The provably cheapest plan, or the paper's best-first search.",
)
@click.option("--trace", is_flag=True, help="With --method mplan: show the queue at each step.")
@click.option("--frontier", is_flag=True, help="Add every plan that is the best for its cost.")
@options.plot_option
@click.option(
    "--confidence",
    type=options.Number(_CONFIDENCE),
    help="Log: the chance with which a plan must pass.",
)
@click.option("--paths", is_flag=True, help="Log: list the frequent strings with their support.")
@click.option(
    "--goal", multiple=True, metavar="STATE", help="Log: a state that counts as converted."
)
@click.option(
    "--customer-table",
    type=options.PATH,
    metavar="FILE",
    help="Log: attributes and outcomes, from which a tree makes the states.",
)
@click.option("--converted", metavar="COLUMN", help="That table's outcome.")
@click.option(
    "--max-segments",
    type=click.IntRange(2, 2000),
    metavar="N",
    help="The tree's most leaves.  [default: 16]",
)
@click.option(
    "--min-support",
    type=click.IntRange(1),
    metavar="N",
    help="Log: the steps that a state and action need.  [default: 5]",
)
@click.option(
    "--prune-edges", is_flag=True, help="Log: ask that support of each outcome, as the paper does."
)
@click.option("--id", metavar="COLUMN", help="Log: the customer.")
@click.option("--step", metavar="COLUMN", help="Log: the step's number or date.")
@click.option("--state", metavar="COLUMN", help="Log: the state before the action.")
@click.option("--action", metavar="COLUMN", help="Log: the action.")
@click.option("--next-state", metavar="COLUMN", help="Log: the state after it.")
@options.table_options
def command(
    file: Path,
    *,
    threshold: float | None,
    max_steps: float | None,
    cost: tuple[str, ...],
    start: tuple[str, ...],
    method: str,
    trace: bool,
    frontier: bool,
    plot: Path | None,
    confidence: float | None,
    **of_log: Any,
) -> None:
    """Find the cheapest fixed sequence of actions that converts each segment.

    FILE is a model in JSON, or a log with the columns customer, step, state, action and next_state.
    A log whose actions were not randomised shows association only, not what an action causes.
    """
    if trace and method != "mplan":
        raise InputError("--trace shows the queue of --method mplan.")
    if confidence is not None and method == "mplan":
        raise InputError("--confidence needs the exact search, not --method mplan.")
    form = chart_form(plot) if plot else ""
    protect([file, of_log["customer_table"]], plot)
    costs = {
        name: options.number(text, AMOUNT, "--cost")
        for name, text in options.assignments(cost, "--cost", bare=True).items()
    }

    with open_stream(file) as stream:
        data = read_all(stream) if is_json(file, stream) else None
    output: dict[str, Any] = {}
    if data is None:
        problem, paths = from_log(
            file, LogOptions(**of_log), costs, int(max_steps or 3), planning=threshold is not None
        )
        output = {} if paths is None else {"paths": paths}
    elif given := [name for name, value in (of_log | {"confidence": confidence}).items() if value]:
        raise InputError(f"--{given[0].replace('_', '-')} goes with a log, but this is a model.")
    else:
        problem = from_model(data, costs)

    if problem is not None:
        if problem.is_utility and (threshold is not None or method == "mplan"):
            raise InputError("A model with utility takes no --threshold and no --method mplan.")
        threshold = problem.threshold if threshold is None else threshold
        if threshold is None and not problem.is_utility:
            raise InputError("threshold is missing. Put it in the model, or pass --threshold.")
        steps = int(max_steps or problem.max_steps or 3)
        plans = _plans(
            problem,
            threshold,
            start,
            max_steps=steps,
            confidence=confidence,
            use_mplan=method == "mplan",
            trace=trace,
            frontier=frontier or bool(plot),
        )
        if plot:
            from jaxregret.report.plan_chart import frontier_chart

            with whole_file(plot) as chart:
                chart.write(frontier_chart(plans, threshold, form))
        hidden = () if frontier else ("frontier",)
        output = {
            "plans": {
                state: {key: x for key, x in plan.items() if key not in hidden}
                for state, plan in plans.items()
            }
        } | output
    print_json(output)
