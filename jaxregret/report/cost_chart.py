"""Expected cost against one feature."""

from collections.abc import Sequence
from typing import Any

from jaxregret.report.drawing import COLOURS, GREY, Axes, Drawing, legend, short

_MOST_POINTS = 1500


def cost_chart(
    name: str,
    levels: Sequence[str] | None,
    x: Any,
    expected: Any,
    single: Any,
    held_out: tuple[Any, Any],
    level: float,
) -> Drawing:
    """`expected` and `single` are forecasts at `x`: of the expected cost, and of one customer's."""

    def draw(axes: Axes) -> None:
        bands = (
            (single, 0.15, f"one customer, {level:.0%}"),
            (expected, 0.4, f"expected cost, {level:.0%}"),
        )
        for band, alpha, label in bands:
            look: dict[str, Any] = {"color": COLOURS[0], "alpha": alpha, "label": label}
            if levels is None:
                axes.fill_between(x, band.lower, band.upper, linewidth=0, **look)
            else:
                axes.bar(x, band.upper - band.lower, bottom=band.lower, **look)
        marks = "-" if levels is None else "o"
        axes.plot(x, expected.mean, marks, color=COLOURS[0], linewidth=2, label="expected cost")
        if len(held_out[0]):
            points = (values[:_MOST_POINTS] for values in held_out)
            axes.plot(*points, ".", color=GREY, alpha=0.5, markersize=4, label="held-out customers")
        if levels is not None:
            axes.set_xticks(x, [short(text) for text in levels], rotation=45 * (len(levels) > 5))
        axes.set(
            xlabel=f"{short(name)} (line and bands: other features at their medians)",
            ylabel="cost (money per customer)",
        )
        legend(axes)

    return draw
