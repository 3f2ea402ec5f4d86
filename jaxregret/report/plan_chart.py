"""Success against cost, for the plans that are best for their cost."""

from collections.abc import Mapping
from typing import Any

from jaxregret.report.drawing import GREY, Axes, Drawing, legend, line_style, short

_MOST_NAMED = 8  # With more segments the lines are drawn without a legend.


def frontier_chart(plans: Mapping[str, Any], threshold: float | None) -> Drawing:
    """A staircase for each segment, with its chosen plan ringed."""
    key = "utility" if threshold is None else "success"

    def draw(axes: Axes) -> None:
        for at, (state, plan) in enumerate(plans.items()):
            style: dict[str, Any] = line_style(at) | (
                {} if len(plans) <= _MOST_NAMED else {"linewidth": 0.6}
            )
            points = [(point["cost"], point[key]) for point in plan["frontier"]]
            axes.step(
                *zip(*points, strict=True), where="post", marker=".", label=short(state), **style
            )
            if plan["actions"] is not None:
                ring = {"markersize": 11, "fillstyle": "none", "color": style["color"]}
                axes.plot(plan["cost"], plan[key], "o", **ring)
        if threshold is not None:
            axes.axhline(threshold, color=GREY, linewidth=1, label="threshold")
        axes.set_xlabel("cost (money per customer); a ring marks the chosen plan")
        axes.set_ylabel(
            "utility less cost (per customer)" if threshold is None else "success (share converted)"
        )
        if len(plans) <= _MOST_NAMED:
            legend(axes, columns=3)

    return draw
