"""Adding up a customer table inside DuckDB, by segment and by the arms that a customer was seen in."""

from typing import Any, NamedTuple

from jaxregret.caller import caller
from jaxregret.files.tables.labels import Labels
from jaxregret.files.tables.numbers import NumberFormat
from jaxregret.files.tables.table import Table
from jaxregret.model.observed import Prices

_UNREADABLE = 2**62  # The bit of `arms` that a row sets if it cannot be read.
_NO_ID = ("", "NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None")
# Prices are counted in steps of half a percent, in the same pass as the totals.
_PRICE_STEP = "CASE WHEN amount > 0 THEN round(200 * ln(amount)) END"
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
        """One row an id."""
        source = f"SELECT *, {self.amount} AS amount, {self.customer} AS customer FROM {self.table.cells}"
        rows = self._coded(source, "isfinite(amount) AND customer IS NOT NULL")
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
        step = f"{_PRICE_STEP if caller().may_report else 'NULL'} AS price_step"
        if self.identity is None:
            # Grouping by the cells as they are leaves only a few labels to look up.
            labels = ", ".join(f"c{found.column}" for found in (self.arms, *self.segments))
            amounts = f"SELECT *, {self.amount} AS amount FROM {self.table.cells}"
            rows = f"SELECT *, amount = 0 AS idle FROM ({amounts})"
            spelled = f"SELECT {labels}, fault, {step}, {_TOTALS} FROM ({rows}) GROUP BY ALL"
            query = self._coded(spelled, "isfinite(revenue)")
        else:
            query = (
                f"SELECT arms, segment, {step}, {_TOTALS} FROM ({self._customers()}) GROUP BY ALL"
            )
        found = self.table.query(query).execute(f"""
            CREATE OR REPLACE TEMP TABLE {self.table.cells}_prices AS
            SELECT arms, sum(revenue) / sum(buyers) AS price, sum(buyers)::BIGINT AS buyers
            FROM result WHERE price_step IS NOT NULL GROUP BY arms, price_step;

            SELECT arms, segment, sum(customers), sum(buyers), sum(revenue), sum(squares),
                max(largest), sum(idle)
            FROM result GROUP BY ALL ORDER BY ALL""")
        groups = [Group(*row) for row in found.fetchall()]
        readable = [group for group in groups if group.arms < _UNREADABLE]
        return readable, len(readable) < len(groups)

    def prices(self, arm: int) -> Prices:
        """What an arm's buyers paid, once the table is added up."""
        found = self.table.database.execute(
            f"SELECT price, buyers FROM {self.table.cells}_prices WHERE arms = {1 << arm}"
        )
        return Prices(*found.fetchnumpy().values())
