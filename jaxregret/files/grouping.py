"""Adding up a customer table inside DuckDB, by segment and by the arms that a customer was seen in."""

from typing import Any, NamedTuple

from jaxregret.files.tables.labels import Labels
from jaxregret.files.tables.numbers import NumberFormat
from jaxregret.files.tables.table import Table

_UNREADABLE = 2**62  # The bit of `arms` that a row sets if it cannot be read.
_NO_ID = ("", "NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None")
_TOTALS = """count(*) AS customers, count_if(amount > 0) AS buyers, sum(amount) AS revenue,
    sum(amount * amount) AS squares, max(amount) AS largest, count_if(idle) AS idle"""


class Group(NamedTuple):
    """The customers of one segment who were seen in one set of arms, held as bits.

    `segment` is None for customers whose rows disagree on it. `idle` ones have no amount at all.
    """

    arms: int
    segment: Any
    customers: int
    buyers: int
    revenue: float
    squares: float
    largest: float
    idle: int


class Grouping(NamedTuple):
    """A table's columns, with what must be known of their cells before they can be added up."""

    table: Table
    arms: Labels
    segments: list[Labels]
    revenue: int
    number_format: NumberFormat
    identity: int | None

    @property
    def amount(self) -> str:
        """SQL for a row's amount."""
        return f"coalesce({self.number_format.sql(self.table, self.revenue)}, 0)"

    @property
    def customer(self) -> str:
        """SQL for a row's id. It is NULL for a placeholder, or an id that a spreadsheet has rounded."""
        if (at := self.identity) is None:
            return "0"
        if self.table.numeric[at]:
            return f"CASE WHEN isfinite(c{at}::DOUBLE) THEN c{at} END"
        text = f"trim({self.table.text(at)})"
        return f"CASE WHEN {text} NOT IN {_NO_ID} AND {text} NOT LIKE '_.%E+__' THEN {text} END"

    def _coded(self, source: str, sound: str) -> str:
        """The source's rows with their labels as `arms` and `segment`."""
        table = self.table
        codes = [
            f"coalesce({by.sql(table)}, CASE WHEN {table.blank(by.column)} THEN -1 END)"
            for by in self.segments
        ]
        segment = f"[{', '.join(codes)}]" if codes else "0"
        known = "list_count(segment) = len(segment)" if codes else "true"
        return f"""
            SELECT *, CASE WHEN arm IS NOT NULL AND fault IS NULL AND {known} AND {sound}
                THEN 1::BIGINT << arm ELSE {_UNREADABLE} END AS arms
            FROM (SELECT *, {self.arms.sql(table)} AS arm, {segment} AS segment FROM ({source}))"""

    def _customers(self) -> str:
        """One row a customer."""
        source = f"SELECT *, {self.amount} AS amount, {self.customer} AS customer FROM cells"
        rows = self._coded(source, "isfinite(amount) AND customer IS NOT NULL")
        if self.identity is None:
            return rows
        segment = (
            "CASE WHEN min(segment) = max(segment) THEN min(segment) END" if self.segments else "0"
        )
        # Sales and refunds that cancel can leave a rounding error, which is no purchase.
        net = "CASE WHEN abs(sum(amount)) > 1e-12 * max(abs(amount)) THEN sum(amount) ELSE 0 END"
        return f"""
            SELECT bit_or(arms) AS arms, {segment} AS segment, max(abs(amount)) = 0 AS idle, {net} AS amount
            FROM ({rows}) GROUP BY customer"""

    def add_up(self) -> tuple[list[Group], bool]:
        """The groups of readable customers, and whether there were others."""
        if self.identity is None:
            # Grouping by the cells as they are leaves only a few labels to look up.
            labels = ", ".join(f"c{found.column}" for found in (self.arms, *self.segments))
            rows = (
                f"SELECT *, amount = 0 AS idle FROM (SELECT *, {self.amount} AS amount FROM cells)"
            )
            spelled = self._coded(
                f"SELECT {labels}, fault, {_TOTALS} FROM ({rows}) GROUP BY ALL", "isfinite(revenue)"
            )
            sums = (
                "sum(customers), sum(buyers), sum(revenue), sum(squares), max(largest), sum(idle)"
            )
            query = f"SELECT arms, segment, {sums} FROM ({spelled})"
        else:
            query = f"SELECT arms, segment, {_TOTALS} FROM ({self._customers()})"
        groups = [
            Group(*row) for row in self.table.query(f"{query} GROUP BY ALL ORDER BY ALL").fetchall()
        ]
        readable = [group for group in groups if group.arms < _UNREADABLE]
        return readable, len(readable) < len(groups)

    def prices(self, most: int) -> list[Any]:
        """Each arm's buyers' amounts, or a sample of them where there are more than `most` in all."""
        found = self.table.query(f"""
            SELECT arms, amount FROM ({self._customers()}) WHERE amount > 0
            ORDER BY hash(amount, row_number() OVER ()) LIMIT {most}""").fetchnumpy()
        return [found["amount"][found["arms"] == 1 << arm] for arm in range(len(self.arms.names))]
