"""From rows to orders, to customers, and to their totals by arm, segment and stratum, inside DuckDB."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxregret.caller import caller
from jaxregret.files.exports.layout import Cap
from jaxregret.files.exports.rows import PRICE_STEP, STEPS_PER_LOG, Rows
from jaxregret.files.exports.sales import (
    COMPARED,
    NO_ID,
    OTHER_ARM,
    all_sales,
    amounts_of,
    is_kept,
    labels_of,
)
from jaxregret.files.exports.timeline import Timeline
from jaxregret.model.observed import Prices


class Group(NamedTuple):
    """The customers of one segment and stratum who were seen in one set of arms.

    Attributes:
        orders: Those of the buyers.
        idle: Those with no amount at all, who have `idle_rows`.
        negative: Those whose amounts add up to less than 0.
        unpaid: The revenue of sales that do not count, which `unpaid_buyers` had.
        removed: The revenue above the cap, which `capped` customers had.
        busiest: The id with the `most_rows`.
    """

    arms: int
    segment: int | None
    stratum: int | None
    rows: int
    customers: float
    buyers: float
    revenue: float
    squares: float | None
    orders: float
    idle: float
    idle_rows: float
    negative: int
    unpaid_buyers: int
    unpaid: float
    capped: int
    removed: float
    largest: float
    most_rows: int
    busiest: str | None

    @property
    def arm(self) -> int | None:
        """The one arm in which these customers count, if there is one."""
        own = self.arms & COMPARED
        return own.bit_length() - 1 if own.bit_count() == 1 and not self.arms & OTHER_ARM else None

    @property
    def is_mixed(self) -> bool:
        """Whether they were in an arm that is compared, and in another as well."""
        return self.arm is None and bool(self.arms & COMPARED)


_NOT_SUMMED = {key: key for key in ("arms", "segment", "stratum")} | {
    "largest": "max(largest)",
    "most_rows": "max(most_rows)",
    "busiest": "arg_max(busiest, most_rows)",
}


class Grouping:
    """The totals of one table, or of several that are joined by id."""

    def __init__(
        self, tables: Sequence[Rows], timeline: Timeline | None, cap: Cap | None, *, once: bool
    ) -> None:
        """With `once`, a customer's conversions count as one."""
        self._tables, self._once, self._table = tables, once, tables[0].table
        self._prices = f"{self._table.cells}_prices"
        self.cap: float | None = None
        rows = tables[0]
        if timeline is not None:
            self.groups = self._add_up(self._totals(timeline.customers(), cap))
            return
        if rows.roles.id is None and cap is None and not rows.has_lines:
            self.groups = self._add_up(_from_tally(rows))
            return
        customers = self._by_row("true") if rows.roles.id is None else self._by_id()
        self.groups = self._add_up(self._totals(customers, cap))
        if rows.roles.id_is_optional and any(group.arms & NO_ID for group in self.groups):
            named = f"FROM ({customers}) WHERE customer IS NOT NULL"
            customers = f"{named} UNION ALL BY NAME {self._by_row('customer IS NULL')}"
            self.groups = self._add_up(self._totals(customers, cap))

    def prices(self, arm: int) -> Prices:
        """What an arm's buyers paid."""
        found = self._table.database.execute(f"""
            SELECT sum(revenue) / sum(buyers), sum(buyers)::BIGINT FROM {self._prices}
            WHERE arms & {COMPARED | OTHER_ARM} = {1 << arm} GROUP BY price_step ORDER BY ALL""")
        return Prices(*found.fetchnumpy().values())

    def _by_row(self, condition: str) -> str:
        return f"""SELECT customer, arms, segment, stratum, 1 AS rows, paid AS amount, unpaid, orders,
            paid = 0 AND unpaid = 0 AS idle FROM ({all_sales(self._tables)}) WHERE {condition}"""

    def _by_id(self) -> str:
        first, last = self._tables[0], self._tables[-1]
        scale = "coalesce(max(scale), 1)" if first is not last and first.has("rate") else "1"
        return f"""
            SELECT customer, {labels_of(first)}, count(*) AS rows, {amounts_of(last, scale)}
            FROM ({all_sales(self._tables)}) GROUP BY customer {", test" * first.has("test")}"""

    def _level(self, customers: str, cap: Cap) -> float:
        if not cap.is_quantile:
            return cap.value
        found = self._table.query(
            f"SELECT amount FROM ({customers}) WHERE amount > 0 AND {is_kept('arms')}"
        )
        [(buyers,)] = found.execute("SELECT count(*) FROM result").fetchall()
        # Rounding up the number above it lets 99.9% act on a few hundred buyers too.
        above = min(math.ceil(round(buyers * (1 - cap.value), 6)), max(buyers - 1, 0))
        level = found.execute(f"FROM result ORDER BY amount DESC LIMIT 1 OFFSET {above}").fetchone()
        return level[0] if level else 0.0

    def _totals(self, customers: str, cap: Cap | None) -> str:
        amount = "amount"
        if self._once:
            customers = f"SELECT * REPLACE (least(amount, 1) AS amount) FROM ({customers})"
        if cap is not None:
            self.cap = self._level(customers, cap)
            amount = f"least(amount, {self.cap!r}::DOUBLE)"
        return f"""
            SELECT arms, segment, stratum, {PRICE_STEP if caller().may_report else "NULL"} AS price_step,
                sum(rows) AS rows, count(*) AS customers, count_if(amount > 0) AS buyers,
                sum(amount) AS revenue, sum(amount * amount) AS squares, count_if(idle) AS idle,
                sum(if(idle, rows, 0)) AS idle_rows, sum(if(amount > 0, orders::DOUBLE, 0)) AS orders,
                count_if(amount < 0) AS negative, count_if(unpaid > 0) AS unpaid_buyers,
                sum(unpaid) AS unpaid, count_if(above > 0) AS capped, sum(above) AS removed,
                max(amount) AS largest, max(rows) AS most_rows,
                arg_max(customer, rows)::VARCHAR AS busiest
            FROM (SELECT * REPLACE ({amount} AS amount), amount - {amount} AS above FROM ({customers}))
            GROUP BY ALL"""

    def _add_up(self, totals: str) -> list[Group]:
        figures = ", ".join(_NOT_SUMMED.get(name, f"sum({name})") for name in Group._fields)
        found = self._table.query(totals).execute(f"""
            CREATE OR REPLACE TEMP TABLE {self._prices} AS
                SELECT arms, price_step, revenue, buyers FROM result
                WHERE price_step IS NOT NULL AND buyers > 0;
            SELECT {figures} FROM result GROUP BY ALL ORDER BY ALL""")
        return [Group(*row) for row in found.fetchall()]


def _from_tally(rows: Rows) -> str:
    """Where each row stands alone, the tally already holds all that is needed."""
    idle = "rows - sales - refunds" if rows.roles.count is None else "customers - buyers"
    orders = "buyers" if rows.roles.order_count is None else "greatest(orders, buyers)"
    return f"""
        SELECT arms, segment, stratum, price_step + round({STEPS_PER_LOG} * ln(rate)) AS price_step,
            rows, customers, if(is_unpaid, 0, buyers) AS buyers, revenue * paid AS revenue,
            squares * paid * paid AS squares, if(is_unpaid, 0, {orders}) AS orders,
            {idle} AS idle, {idle} AS idle_rows, if(is_unpaid, 0, refunds) AS negative,
            if(is_unpaid, buyers, refunded_rows) AS unpaid_buyers,
            revenue * (rate - paid) + refunded * rate AS unpaid,
            0 AS capped, 0 AS removed, largest * paid AS largest, 1 AS most_rows, NULL::VARCHAR AS busiest
        FROM (SELECT *, if(is_unpaid, 0, rate) AS paid FROM ({rows.meant(rows.tally)}))"""
