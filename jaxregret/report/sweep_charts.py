"""Regret against one input, or a map of two."""

from collections.abc import Sequence

import numpy as np

from jaxregret.errors import money
from jaxregret.model.arrays import HostArray
from jaxregret.model.settings import Axis
from jaxregret.report.drawing import GREY, Axes, Drawing, legend, line_style, plain_log_ticks, short


def _label(axis: Axis, currency: str) -> str:
    is_cost = axis.name.startswith(("cost:", "cost of", "unit_cost"))
    return short(axis.name) + (f" ({currency} per customer)" if is_cost else "")


def sweep_chart(
    axes: Sequence[Axis],
    regret: HostArray,
    actions: Sequence[str],
    *,
    is_mean: bool,
    currency: str = "money",
) -> Drawing:
    """Curves over one axis, or a map of two."""
    unit = (
        "regret per customer,\nmean of campaigns"
        if is_mean
        else f"regret ({currency} per customer)"
    )
    axes = [axis._replace(name=_label(axis, currency)) for axis in axes]
    if len(axes) == 1:
        return lambda plot: regret_curves(plot, axes[0], regret, actions, unit)
    return lambda plot: regret_map(plot, axes[0], axes[1], regret, actions, unit)


def regret_curves(
    axes: Axes, axis: Axis, regret: HostArray, actions: Sequence[str], unit: str
) -> None:
    """Each action's regret, `[values, actions]`, with a mark wherever the decision turns."""
    order = np.argsort(axis.values)
    x, regret = axis.values[order], regret[order]
    for at, action in enumerate(actions):
        marker = "o" if len(x) < 8 else ""
        axes.plot(x, regret[:, at], label=short(action), marker=marker, **line_style(at))
    best = np.nan_to_num(regret, nan=np.inf).argmin(axis=1)
    known = np.isfinite(regret[:, 0])
    for at in np.flatnonzero((np.diff(best) != 0) & known[1:] & known[:-1]).tolist():
        before, after = regret[at : at + 2, best[at + 1]] - regret[at : at + 2, best[at]]
        turn = x[at] + (x[at + 1] - x[at]) * before / (before - after)
        axes.axvline(turn, color=GREY, linewidth=1)
        axes.annotate(
            f"turns at {money(turn)}",
            (turn, 1),
            xycoords=("data", "axes fraction"),
            xytext=(4, -2),
            textcoords="offset points",
            va="top",
            color=GREY,
        )
    axes.set(xlabel=axis.name, ylabel=unit, xscale="log" if axis.log else "linear", ylim=(0, None))
    if axis.log:
        plain_log_ticks(axes.xaxis)
    legend(axes)


def regret_map(
    axes: Axes, across: Axis, up: Axis, regret: HostArray, actions: Sequence[str], unit: str
) -> None:
    """The best action's regret, from `[across, up, actions]`, with the lines where the decision turns."""
    columns, rows = np.argsort(across.values), np.argsort(up.values)
    x, y, regret = across.values[columns], up.values[rows], regret[columns][:, rows].swapaxes(0, 1)
    least = regret.min(axis=2)
    shades = axes.contourf(x, y, least, levels=12, cmap="Blues", vmax=1.4 * np.nanmax(least))
    axes.figure.colorbar(shades, label=f"best action's {unit}")
    for at, action in enumerate(actions):
        lead = np.delete(regret, at, axis=2).min(axis=2) - regret[..., at]
        if not (lead > 0).any():
            continue
        if (lead < 0).any():
            axes.contour(x, y, lead, levels=[0], colors="black", linewidths=2)
        inside = np.argwhere(lead > 0)
        row, column = inside[np.linalg.norm(inside - inside.mean(axis=0), axis=1).argmin()]
        along = column / (len(x) - 1)
        side = "left" if along < 0.2 else "right" if along > 0.8 else "center"
        box = {"facecolor": "white", "edgecolor": GREY, "boxstyle": "round"}
        axes.text(x[column], y[row], short(action), ha=side, va="center", bbox=box)
    axes.set(xlabel=across.name, ylabel=up.name)
    for axis, scale, ticks in (
        (across, axes.set_xscale, axes.xaxis),
        (up, axes.set_yscale, axes.yaxis),
    ):
        if axis.log:
            scale("log")
            plain_log_ticks(ticks)
