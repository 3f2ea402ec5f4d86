"""`jaxregret cost`."""

from pathlib import Path

import click
import numpy as np

from jaxregret.cli import cost_steps, options
from jaxregret.cli.runtime import chart_form, print_json, protect, say, start_jax
from jaxregret.errors import InputError
from jaxregret.files.inputs import AMOUNT, POSITIVE, Rule
from jaxregret.files.writing import table_writer, whole_file
from jaxregret.model.names import position

_LEVEL = Rule("a number from 0.5 to 0.999", 0.5, 0.999)
_HOLDOUT = Rule("a number from 0 to 0.9", 0, 0.9)
_EPILOG = """\b
Examples:
  jaxregret cost history.csv --target cost --plot clicks.svg --feature clicks
  jaxregret cost history.csv --predict new.csv -o forecast.csv --budget 5000
  jaxregret cost events.csv --rate clicks=0.10:0.02 --rate tickets=5
"""


@click.command(epilog=_EPILOG)
@click.argument("history_file", metavar="HISTORY", type=options.PATH)
@click.option("--target", metavar="COLUMN", help="The cost of each row.")
@click.option(
    "--rate",
    multiple=True,
    metavar="COLUMN=RATE[:SD]",
    help="Without a cost column: the cost of one unit of a feature.",
)
@click.option(
    "--features",
    metavar="A,B,C",
    help="The columns to forecast from.  [default: all others but ids]",
)
@click.option(
    "--model",
    "kind",
    type=click.Choice(["auto", "linear"]),
    default="auto",
    show_default=True,
    help="Choose the form by cross-validation, or fit a straight line.",
)
@click.option(
    "--coefficient-sd",
    type=options.Number(POSITIVE),
    help="The prior sd of a standardised coefficient.  [default: 2.5 times the cost's sd]",
)
@click.option(
    "--level",
    type=options.Number(_LEVEL),
    default=0.94,
    show_default=True,
    help="The probability in each interval.",
)
@click.option(
    "--holdout",
    type=options.Number(_HOLDOUT),
    default=0.2,
    show_default=True,
    help="The share of rows that tests the forecasts.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    help="The seed that draws those rows.",
)
@click.option(
    "--predict", type=options.PATH, metavar="FILE", help="New rows, whose budget is printed."
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="OUT",
    help="Write each new row's forecast to a .csv, .parquet or .jsonl file.",
)
@click.option(
    "--budget",
    type=options.Number(AMOUNT),
    metavar="X",
    help="The chance of exceeding X, and how many customers it pays for.",
)
@click.option(
    "--baseline",
    metavar="FILE|none",
    help="Customers who got no campaign. With it, unit_cost is printed.",
)
@options.plot_option
@click.option("--feature", metavar="COLUMN", help="The feature that --plot moves.")
@options.table_options
def command(
    history_file: Path,
    *,
    target: str | None,
    rate: tuple[str, ...],
    features: str | None,
    kind: str,
    coefficient_sd: float | None,
    level: float,
    holdout: float,
    seed: int,
    predict: Path | None,
    output: Path | None,
    budget: float | None,
    baseline: str | None,
    plot: Path | None,
    feature: str | None,
    decimal: str | None,
    sheet: str | None,
) -> None:
    """Forecast what engaging a customer will cost, by exact Bayesian regression.

    HISTORY is a table with a row a customer. Text columns are categories.
    """
    from jaxregret.files.cost_table import read_history
    from jaxregret.files.tables.table import open_table

    if target and rate:
        raise InputError("--rate builds a cost where there is none, so it cannot go with --target.")
    if predict is None and (output or baseline or budget is not None):
        raise InputError("-o, --budget and --baseline go with --predict.")
    if (plot is None) != (feature is None):
        raise InputError("--plot and --feature go together.")
    form = chart_form(plot) if plot else ""
    control_file = Path(baseline) if baseline not in (None, "none") else None
    protect([history_file, predict, control_file], output, plot)
    rates = {
        name: options.uncertain(text, "--rate")
        for name, text in options.assignments(rate, "--rate").items()
    }
    notes: list[str] = []
    with open_table(history_file, sheet) as table:
        names = None if features is None else [name.strip() for name in features.split(",")]
        history = read_history(
            table,
            target,
            names,
            {name: given.mean for name, given in rates.items()},
            decimal,
            notes,
        )
    say(notes)
    moved = (
        position(feature, [column.name for column in history.features], "--feature")
        if feature
        else 0
    )
    new, kept = (
        cost_steps.new_rows(predict, history, decimal, keep=output is not None)
        if predict
        else (None, None)
    )
    control = cost_steps.new_rows(control_file, history, decimal)[0] if control_file else None

    start_jax(accelerate=False)
    import jax

    from jaxregret.cost import summaries

    with jax.enable_x64(True), table_writer(output) as write:
        known = {history.rated[name]: given for name, given in rates.items()}
        model, held_out, result = cost_steps.fit(
            history,
            known,
            holdout,
            seed,
            level,
            auto=kind == "auto" and not rates,
            coefficient_sd=coefficient_sd,
        )
        if new is not None:
            total = model.total(new.columns, np.flatnonzero(~new.missing))
            result["budget"] = summaries.budget(model, total, level, budget)
            result["mean_cost"] = summaries.average_cost(model, total)
            if baseline is not None:
                base = (
                    None
                    if control is None
                    else model.total(control.columns, np.flatnonzero(~control.missing))
                )
                result["unit_cost"] = summaries.average_cost(model, total, base)
            if kept is not None:
                cost_steps.write_forecasts(write, model, new, kept, level)
        if plot is not None:
            with whole_file(plot) as chart:
                chart.write(cost_steps.chart(model, history, moved, held_out, level, form))
    print_json(result)
