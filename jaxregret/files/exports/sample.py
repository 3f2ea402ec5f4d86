"""What kind of thing a column holds, as far as its name and the table's first rows show."""

import re
from collections.abc import Callable, Collection
from re import Pattern
from statistics import median

from jaxregret.files.exports import vocabulary as words
from jaxregret.files.tables import dates, ids
from jaxregret.files.tables.table import Table
from jaxregret.model.customers import Feature
from jaxregret.model.names import ANSWERS, folded, is_missing

_MOST_ROWS, _MOST_CELLS = 5000, 200_000
_FIGURE = re.compile(r"\W{0,2}\d[\d.,\s]*\W{0,2}")
_EXPONENT = re.compile(r"e[+-]?\d+$")


class Sample:
    """`cells` holds each column's first values, folded, and empty where they are missing."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._further_down: dict[int, list[str]] = {}
        texts = ", ".join(map(table.text, range(len(table.names))))
        limit = min(_MOST_ROWS, _MOST_CELLS // len(table.names))
        rows = table.query(f"SELECT {texts} FROM {table.cells} LIMIT {limit}").fetchall()
        tidy = {cell: "" if is_missing(cell) else folded(cell) for cell in set().union(*rows)}
        self.cells = [[tidy[row[at]] for row in rows] for at in range(len(table.names))]

    def is_called(self, column: int | None, *usual: Pattern[str]) -> bool:
        """Whether a column has one of these names."""
        return column is not None and any(
            words.fits(own, self.table.names[column]) for own in usual
        )

    def filled(self, column: int) -> list[str]:
        """A column's values."""
        return list(filter(None, self.cells[column]))

    def examples(self, column: int, count: int) -> list[str]:
        """Some different ones."""
        return list(dict.fromkeys(self.filled(column)))[:count]

    def rows(self, without: Collection[int | None] = ()) -> list[tuple[str, ...]]:
        """Each row's cells, but for those of some columns."""
        return list(
            zip(*(own for at, own in enumerate(self.cells) if at not in without), strict=True)
        )

    def holds(self, column: int, test: Callable[[str], object]) -> bool:
        """Whether there are values, and all pass the test."""
        values = set(self.filled(column))
        return bool(values) and all(map(test, values))

    def holds_dates(self, column: int) -> bool:
        """Whether the values are days or moments."""
        return self.holds(column, dates.ANY.fullmatch) and not ids.is_id(self.table.names[column])

    def may_hold_dates(self, column: int) -> bool:
        """Whether most values have the digits of a date, in whatever form."""
        cells = self._some_values(column)
        return 2 * sum(map(dates.may_be_one, cells)) > len(cells)

    def has_clock(self, column: int) -> bool:
        """Whether some of the dates have a time of day."""
        return any(map(dates.has_clock, self._some_values(column)))

    def has_zone(self, column: int) -> bool:
        """Whether some have an offset from UTC, or are Unix time."""
        return any(map(dates.ZONED.search, self._some_values(column)))

    def holds_figures(self, column: int) -> bool:
        """Whether the values are numbers, however written."""
        return self.holds(column, _FIGURE.fullmatch)

    def holds_mostly_figures(self, column: int) -> bool:
        """The same, but for some words such as "unknown"."""
        cells = [_EXPONENT.sub("", cell) for cell in self._some_values(column)]
        return 2 * sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) > len(cells)

    def as_figures(self, column: int) -> Feature | None:
        """The column as a feature, if it holds numbers or dates and not labels."""
        table = self.table
        if table.numeric[column] or table.types[column] == "INTERVAL":
            return Feature(table.names[column])
        if self.holds_dates(column):
            return Feature(table.names[column], is_date=True)
        return Feature(table.names[column]) if self.holds_mostly_figures(column) else None

    def holds_flags(self, column: int) -> bool:
        """Whether each value says yes or no."""
        return self.holds(column, ANSWERS.__contains__)

    def holds_amounts(self, column: int) -> bool:
        """Whether the values are figures, and more than flags."""
        return max(self._digits(column)) > 1 and not self.holds_dates(column)

    def usual_count(self, column: int) -> float:
        """The median of a column of whole numbers, and 0 for one of text."""
        return median(self._digits(column))

    def is_key(self, column: int) -> bool:
        """Whether many values differ, as ids do and flags or counts do not."""
        values = [cell for cell in self.filled(column) if cell != "0"]
        return 20 * len(set(values)) >= len(values) and set(values) != {"1"}

    def _some_values(self, column: int) -> list[str]:
        """From further down if the first rows have none, as in a table that is sorted by amount."""
        if found := self.filled(column):
            return found
        if column not in self._further_down:
            table = self.table
            later = f"FROM {table.cells} WHERE NOT {table.missing(column)} LIMIT {_MOST_ROWS}"
            rows = table.query(f"SELECT {table.text(column)} {later}").fetchall()
            self._further_down[column] = [folded(cell) for (cell,) in rows]
        return self._further_down[column]

    def _digits(self, column: int) -> list[int]:
        if not self.holds_figures(column):
            return [0]
        return [int(re.sub(r"\D", "", cell)[:18]) for cell in self.filled(column)]
