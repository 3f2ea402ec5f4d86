"""What all charts share: their look, and their way into a file or a page."""

import io
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jaxregret.caller import caller

# A notebook hands its backend on to its subprocesses, where Matplotlib may refuse to import for want
# of it. No chart here needs one, so it is set only afterwards, and only if it can be.
_backend = None if "matplotlib" in sys.modules else os.environ.pop("MPLBACKEND", None)
try:
    import matplotlib as mpl
    from matplotlib import font_manager, style
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text
finally:
    if _backend is not None:
        os.environ["MPLBACKEND"] = _backend
if _backend:
    with suppress(ValueError):
        mpl.rcParams["backend"] = _backend

# Okabe and Ito's colours, which stay apart under the common colour blindnesses.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
GREY = "#555555"
_BOXES = "Some letters show as boxes, as the font of a PNG lacks them. An SVG shows them all."

_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs stays text.
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-12, 15),  # No exponents.
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 11,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxregret",
}

Drawing = Callable[[Axes], None]


def line_style(index: int) -> dict[str, Any]:
    """A colour and a dash pattern, so that lines differ in print too."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": DASHES[index % len(DASHES)],
        "linewidth": 2,
    }


def short(text: str, most: int = 32) -> str:
    """A user's name as a label. The space keeps a leading underscore from hiding a legend entry."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    return " " * text.startswith("_") + (
        printable if len(text) <= most else f"{printable[: most - 3]}..."
    )


def legend(axes: Axes, columns: int = 2) -> None:
    """A legend above the plot, where it hides no line."""
    axes.figure.legend(loc="outside upper center", ncols=columns)


def plain_log_ticks(axis: Any) -> None:
    """Label a logarithmic axis with plain numbers."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(mpl.ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:g}" if high < 3 * low else "")


def _lacks_letters(figure: Figure) -> bool:
    """Whether a text in it has a letter that the font has not."""
    figure.draw_without_rendering()  # Ticks get their labels only then.
    known = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    letters = {letter for text in figure.findobj(Text) for letter in text.get_text()}
    return any(ord(letter) not in known for letter in letters if not letter.isspace())


def render(drawing: Drawing, form: str, height: float = 4.4, width: float = 6.4) -> bytes:
    """A chart as the bytes of an SVG or PNG file. The user's own Matplotlib settings play no part."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # An SVG viewer brings its own fonts.
        figure = Figure(figsize=(width, height), layout="constrained")
        drawing(figure.subplots())
        if form == "png" and _lacks_letters(figure):
            figure.supxlabel(_BOXES, fontsize=8, color=GREY)
            caller().tell([_BOXES])
        buffer = io.BytesIO()
        unsigned = dict.fromkeys(("Date", "Creator", "Format", "Type")) if form == "svg" else None
        figure.savefig(buffer, format=form, dpi=150, metadata=unsigned)
    return buffer.getvalue()
