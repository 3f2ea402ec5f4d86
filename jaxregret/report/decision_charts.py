"""The charts of one decision."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxregret.model.records import Numbers
from jaxregret.report.drawing import COLOURS, GREY, legend, line_style, short

_TORNADO_STEP = 0.1


def gain_distribution(
    axes: Axes, gains: Numbers, densities: Numbers, intervals: Numbers, names: Sequence[str]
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


def prices(axes: Axes, observed: Numbers, shape: float, mean: float) -> None:
    """The share of buyers who paid at least each price: as observed, if known, and as modelled."""
    # The Gamma law's survival function, by summing its density over the log of the price.
    width = 1 / math.sqrt(shape)
    z = np.linspace(-6 * width - 12 / shape, math.log1p(6 * width + 14 / shape), 2000)
    mass = np.exp(shape * (z - np.expm1(z)))
    share = np.cumsum(mass[::-1])[::-1] / mass.sum()
    least = 1e-3 if observed is None or not len(observed) else 0.5 / len(observed)
    shown = share >= least
    axes.plot(
        np.r_[0, mean * np.exp(z[shown])],
        100 * np.r_[1, share[shown]],
        label="modelled",
        **line_style(1),
    )
    if observed is not None and len(observed):
        ranks = np.unique(np.geomspace(1, len(observed), 300).round().astype(int))
        axes.plot(
            np.sort(observed)[-ranks],
            100 * ranks / len(observed),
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
