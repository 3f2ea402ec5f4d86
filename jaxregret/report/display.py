"""A result as a small table, in text for a terminal and in HTML for a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from jaxregret.errors import money, quoted

MOST_ROWS = 20


class Display(NamedTuple):
    """A sentence, the first rows, and what to know about them."""

    title: str
    rows: Sequence[Mapping[str, Any]]
    notes: Sequence[str]


def _cell(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{_cell(key)}: {_cell(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return "under 1e-6" if 0 < value < 1e-6 else money(value)
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else quoted(value)[1:-1]


def _grid(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [list(map(_cell, names)), *([_cell(row.get(name)) for name in names] for row in rows)]


def as_text(display: Display) -> str:
    """Aligned columns."""
    grid = _grid(display.rows)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in grid]
    return "\n".join(filter(None, [display.title, *lines, *display.notes]))


def as_html(display: Display) -> str:
    """A plain table, which takes the notebook's own style. The classes keep `$` from starting maths."""
    header, *body = _grid(display.rows)

    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    table = (
        f"<thead>{row('th', header)}</thead><tbody>{''.join(row('td', r) for r in body)}</tbody>"
    )
    notes = "".join(f"<p>{escape(note)}</p>" for note in display.notes)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(display.title)}</b></p>'
        f"<table>{table}</table>{notes}</div>"
    )
