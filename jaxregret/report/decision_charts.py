"""The charts of one decision."""

import math
from collections.abc import Sequence
from textwrap import fill

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.course import Course
from jaxregret.model.observed import Prices
from jaxregret.model.outcome import Outcome, Swing
from jaxregret.model.rules import SDS_OF_95
from jaxregret.model.settings import Axis
from jaxregret.report.drawing import COLOURS, GREY, Axes, Drawing, legend, line_style, short
from jaxregret.report.figures import Money
from jaxregret.report.sweep_charts import sweep_chart

_TORNADO_STEP = 0.1


def shown_names(outcome: Outcome) -> list[str]:
    """The actions as a reader would call them."""
    return ["don't send", "send"] if outcome.actions.is_pair else list(outcome.actions.names)


def drawings(
    outcome: Outcome,
    gains: tuple[HostArray, HostArray],
    by_cost: tuple[HostArray, HostArray],
    money: Money,
) -> dict[str, Drawing]:
    """A decision's charts. `gains` and `by_cost` are the curves' points and heights."""
    names, intervals = shown_names(outcome), outcome.details.gain_interval
    contender = "sending" if outcome.actions.is_pair else names[outcome.contender]
    course, unit = outcome.course, short(money.unit)
    return {
        "gain": lambda axes: gain_distribution(axes, *gains, intervals[1:], names[1:], unit),
        "cost": sweep_chart(
            [Axis(f"cost of {contender}", by_cost[0])],
            by_cost[1],
            names,
            is_mean=False,
            currency=unit,
        ),
        "tornado": lambda axes: tornado(axes, outcome.swings, unit),
        **({"revenue": lambda axes: revenue_by_day(axes, course, names)} if course else {}),
    }


def gain_distribution(
    axes: Axes,
    gains: HostArray,
    densities: HostArray,
    intervals: HostArray,
    names: Sequence[str],
    unit: str,
) -> None:
    """Each treatment's gain over the control, shaded over its 95% interval."""
    for at, (x, density, (low, high), name) in enumerate(
        zip(gains, densities, intervals, names, strict=True), 1
    ):
        style = line_style(at)
        axes.plot(x, density, label=short(name), **style)
        axes.fill_between(
            x, density, where=(x >= low) & (x <= high), color=style["color"], alpha=0.2, linewidth=0
        )
    axes.axvline(0, color=GREY, linewidth=1)
    axes.locator_params(axis="x", nbins=5)
    axes.set(
        xlabel=f"gain after cost ({unit} per customer)",
        ylabel="how likely",
        yticks=[],
        ylim=(0, None),
    )
    legend(axes)


def revenue_by_day(axes: Axes, course: Course, names: Sequence[str]) -> None:
    """Each arm's revenue per customer up to each day: observed, and then forecast, in its 95% band."""
    reached, days = course.seen.reached, np.arange(course.days_covered + 1)
    means, variances = (np.pad(part, ((0, 0), (1, 0)))[:, days] for part in course.path)
    for at, (mean, variance, name) in enumerate(zip(means, variances, names, strict=True)):
        style = line_style(at)
        axes.plot(days[: reached + 1], mean[: reached + 1], label=short(name), **style)
        axes.plot(days[reached:], mean[reached:], color=style["color"], linewidth=1)
        # A forecast's law is skewed, so the band is a log-normal's of the same mean and variance.
        spread = np.log1p(variance / np.where(mean > 0, mean, np.inf) ** 2)
        low, high = (
            mean * np.exp(z * np.sqrt(spread) - spread / 2) for z in (-SDS_OF_95, SDS_OF_95)
        )
        axes.fill_between(days, low, high, color=style["color"], alpha=0.15, linewidth=0)
    if course.is_forecast:
        axes.axvline(reached, color=GREY, linewidth=1)
        top = axes.get_xaxis_transform()
        axes.annotate("forecast", (reached, 1), (4, -12), top, "offset points", color=GREY)
    axes.locator_params(axis="x", integer=True)
    axes.set(
        xlabel="days from assignment",
        ylabel="revenue per customer so far",
        xlim=(0, days[-1]),
        ylim=(0, None),
    )
    legend(axes)


def tornado(axes: Axes, swings: Sequence[Swing], unit: str) -> None:
    """What a small change of each input does to a regret, the largest on top."""
    names, slopes, _ = zip(*sorted(swings, key=lambda swing: abs(swing.slope))[-8:], strict=True)
    change = _TORNADO_STEP * np.array(slopes)
    rows = np.arange(len(names))
    axes.barh(rows, change, color=COLOURS[1], label=f"input {_TORNADO_STEP:.0%} higher")
    axes.barh(
        rows,
        -change,
        color=COLOURS[0],
        label=f"input {_TORNADO_STEP:.0%} lower",
        hatch="//",
        edgecolor="white",
    )
    axes.set_yticks(rows, [fill(short(name, 48), 20) for name in names], fontsize=9)
    axes.axvline(0, color=GREY, linewidth=1)
    axes.locator_params(axis="x", nbins=3)
    axes.set_xlabel(f"change in regret\n({unit} per customer)")
    legend(axes)


def prices(axes: Axes, observed: Prices | None, shape: float, mean: float) -> None:
    """The share of buyers who paid at least each price: as observed, if known, and as modelled."""
    # The Gamma law's survival function, by summing its density over the log of the price.
    width = 1 / math.sqrt(shape)
    z = np.linspace(-6 * width - 12 / shape, math.log1p(6 * width + 14 / shape), 2000)
    mass = np.exp(shape * (z - np.expm1(z)))
    share = np.cumsum(mass[::-1])[::-1] / mass.sum()
    buyers = 0 if observed is None else observed.buyers.sum()
    least = 0.5 / buyers if buyers else 1e-3
    shown = share >= least
    axes.plot(
        np.r_[0, mean * np.exp(z[shown])],
        100 * np.r_[1, share[shown]],
        label="modelled",
        **line_style(1),
    )
    if observed is not None and buyers:
        ranks = np.unique(np.geomspace(1, buyers, 300).round().astype(int))
        dearest = np.argsort(-observed.amounts)
        axes.plot(
            observed.amounts[dearest[np.searchsorted(np.cumsum(observed.buyers[dearest]), ranks)]],
            100 * ranks / buyers,
            ".",
            color=COLOURS[0],
            label="observed",
        )
    axes.set(
        xlabel="price (money per buyer)",
        ylabel="buyers who paid at least this (%)",
        yscale="log",
        xlim=(0, None),
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    legend(axes)
