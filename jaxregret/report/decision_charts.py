"""The charts of one decision."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.observed import Prices
from jaxregret.model.outcome import Outcome
from jaxregret.model.settings import Axis
from jaxregret.report.drawing import COLOURS, GREY, Axes, Drawing, legend, line_style, short
from jaxregret.report.sweep_charts import sweep_chart

_TORNADO_STEP = 0.1


def shown_names(outcome: Outcome) -> list[str]:
    """The actions as a reader would call them."""
    return ["don't send", "send"] if outcome.actions.is_pair else list(outcome.actions.names)


def drawings(
    outcome: Outcome, gains: tuple[HostArray, HostArray], by_cost: tuple[HostArray, HostArray]
) -> dict[str, Drawing]:
    """The charts that every decision has. `gains` and `by_cost` are the curves' points and heights."""
    names, intervals = shown_names(outcome), outcome.details.gain_interval
    contender = "sending" if outcome.actions.is_pair else names[outcome.contender]
    return {
        "gain": lambda axes: gain_distribution(axes, *gains, intervals[1:], names[1:]),
        "cost": sweep_chart(
            [Axis(f"cost of {contender}", by_cost[0])], by_cost[1], names, is_mean=False
        ),
        "tornado": lambda axes: tornado(axes, outcome.swings),
    }


def gain_distribution(
    axes: Axes, gains: HostArray, densities: HostArray, intervals: HostArray, names: Sequence[str]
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
        xlabel="gain after cost (money per customer)",
        ylabel="density (per unit of money)",
        ylim=(0, None),
    )
    legend(axes)


def tornado(axes: Axes, swings: Mapping[str, float]) -> None:
    """What a small change of each input does to a regret, the largest on top."""
    names = sorted(swings, key=lambda name: abs(swings[name]))[-8:]
    change = _TORNADO_STEP * np.array([swings[name] for name in names])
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
    axes.set_yticks(rows, [short(name) for name in names])
    axes.axvline(0, color=GREY, linewidth=1)
    axes.locator_params(axis="x", nbins=3)
    axes.set_xlabel("change in regret\n(money per customer)")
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
    axes.yaxis.set_minor_formatter("")
    legend(axes)
