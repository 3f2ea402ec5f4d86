"""Each order's customer and place in time: before their assignment, in the test, or after its end."""

from collections.abc import Sequence
from datetime import date
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from jaxregret.files.exports.rows import Rows
from jaxregret.files.exports.sales import COMPARED, amounts_of, is_kept, labels_of, sales_in
from jaxregret.model.arrays import HostArray
from jaxregret.model.rules import DAY

WEEK = 7 * DAY
ZONES = 14 * 3600  # The most by which a clock differs from UTC.
DAY_0 = date(1970, 1, 1).toordinal()


class Place(IntEnum):
    """What the dates say of a row whose customer is in an arm. `UNASSIGNED` ones have no date."""

    IN_TIME = auto()
    UNDATED = auto()
    UNASSIGNED = auto()
    UNREADABLE = auto()
    HOURS_BEFORE = auto()
    WEEK_BEFORE = auto()
    LONG_BEFORE = auto()
    AFTER = auto()
    ENTERED_AFTER = auto()

    @property
    def is_outside(self) -> bool:
        """Whether such a row does not count."""
        return self >= Place.HOURS_BEFORE


EARLY = Place.HOURS_BEFORE, Place.WEEK_BEFORE, Place.LONG_BEFORE
COUNTED = Place.IN_TIME, Place.UNDATED, Place.UNASSIGNED


def date_of(day: int) -> date:
    """The date so many days after 1970 began."""
    return date.fromordinal(day + DAY_0)


def is_in(*places: Place) -> str:
    """SQL for whether a row is in one of these places."""
    return f"place IN ({', '.join(f'{place:d}' for place in places)})"


class Found(NamedTuple):
    """The orders in one place. Its `customers` are counted only where their own date puts them there."""

    orders: int = 0
    revenue: float = 0
    customers: int = 0


class Cohort(NamedTuple):
    """The customers of one segment and arm who were assigned on one `date`, in days since 1970.

    Attributes:
        start: The first midnight from which their days count.
        mean, variance: Those of the moment of their assignment, in seconds.
    """

    segment: int | None
    arms: int
    date: int
    start: int
    customers: int
    mean: float
    variance: float


class Timeline:
    """Two narrow tables in DuckDB: `entries` has a row a customer, and `placed` one an order.

    An order's `who` is its customer's `rowid`, and negative if it has none. Its `day` counts from
    their assignment, and its `date` from 1970. Orders from day `window` on do not count.
    """

    def __init__(self, tables: Sequence[Rows], as_of: date | None, *, has_clock: bool) -> None:
        """Orders without a clock may have come at their day's end."""
        people, self._sales, self._has_clock = tables[0], tables[-1], has_clock
        self.table, self.window = people.table, float("inf")
        self.entries, self.placed = f"{self.table.cells}_entries", f"{self.table.cells}_placed"
        end = "inf" if as_of is None else (as_of.toordinal() - DAY_0 + 1) * DAY
        self._end = f"'{end}'::DOUBLE"
        # Stated sizes are those at the end, so nobody is taken out of them.
        self._last_entry = "'inf'::DOUBLE" if people.roles.layout.customers else self._end
        self._is_too_new = f"coalesce(assigned_at >= {self._last_entry}, false)"
        self.is_member = f"{is_kept('arms')} AND NOT {self._is_too_new}"
        self._counts = "" if self._sales.roles.order_count is None else ", orders"
        self._has_two_tables = people is not self._sales

        first, last = (f"({sales_in(rows, tables)})" for rows in (people, self._sales))
        keys = ["customer", *["test"] * people.has("test")]
        may_lack_ids = people.roles.id is None or people.roles.id_is_optional
        if may_lack_ids:  # Such a row is a customer of its own.
            numbered = (
                f"SELECT *, if(customer IS NULL, row_number() OVER (), 0) AS own FROM {first}"
            )
            self.table.store(f"{self.table.cells}_own", numbered)
            first = last = f"{self.table.cells}_own"
            keys.append("own")
        has_scale = self._has_two_tables and people.has("rate")
        carried = "".join(
            f", {own.over_rows}({key}) AS {key}"
            for key, own in people.carried.items()
            if own.over_rows
        )
        self.table.store(
            self.entries,
            f"""SELECT {", ".join(keys)}, {labels_of(people, needs_id=not may_lack_ids)},
                count(*)::INTEGER AS rows, min(assigned_at) AS assigned_at,
                {"coalesce(max(scale), 1)" if has_scale else "1::TINYINT"} AS scale {carried}
            FROM {first} GROUP BY {", ".join(keys)}""",
        )
        self._place_sales(last, keys)
        if self._sales.has_refund_rows:
            self._place_refunds()

    def fetch(self, query: str) -> list[HostArray]:
        """A query's columns."""
        return list(self.table.database.sql(query).fetchnumpy().values())

    def start(self, moment: str) -> str:
        """SQL for when a customer's days begin, who was assigned at this moment."""
        return moment if self._has_clock else f"floor({moment} / {DAY}) * {DAY}"

    def _place_sales(self, sales: str, keys: Sequence[str]) -> None:
        same = " AND ".join(f"sales.{key} IS NOT DISTINCT FROM own.{key}" for key in keys)
        stray = f"-1 - (hash({', '.join(f'sales.{key}' for key in keys)}) >> 2)::BIGINT"
        unpaid = "unpaid * own_scale" if self._sales.has_unpaid else "0::TINYINT"
        moment = ", ordered_at" * self._sales.has_refund_rows  # Only refunds need the hour.
        own_costs = {key: own for key, own in self._sales.carried.items() if not own.over_rows}
        costs = "".join(
            f", {key} {'* coalesce(own.scale, 1)' * own.is_money} AS {key}"
            for key, own in own_costs.items()
        )
        has_cost = "".join(f" OR sales.{key} <> 0" for key in own_costs)
        self._sales.table.store(
            self.placed,
            f"""SELECT COLUMNS('^(who|cost_.*)$') {self._counts},
                paid * own_scale AS paid, {unpaid} AS unpaid,
                TRY_CAST(floor((ordered_at - {self.start("start")}) / {DAY}) AS INTEGER) AS day,
                TRY_CAST(floor(ordered_at / {DAY}) AS INTEGER) AS date,
                ({self._place()})::TINYINT AS place {moment}
            FROM (
                SELECT paid, unpaid, orders, ordered_at, coalesce(own.rowid, {stray}) AS who,
                    coalesce(own.assigned_at, sales.assigned_at) AS start, own.assigned_at AS entered,
                    coalesce(own.arms, 0) AS own_arms, coalesce(own.scale, 1) AS own_scale {costs}
                FROM {sales} AS sales LEFT JOIN {self.entries} AS own ON {same}
                WHERE {self._has_two_tables} OR paid <> 0 OR unpaid <> 0
                    OR ordered_at IS NOT NULL {has_cost}
            )""",
        )

    def _place(self) -> str:
        rest = 0 if self._has_clock else f"if(ordered_at % {DAY} = 0, {DAY - 0.001}::DOUBLE, 0)"
        lead = f"start - ordered_at - {rest}"
        return f"""CASE
            WHEN NOT {is_kept("own_arms")} THEN NULL
            WHEN isinf(start) THEN {Place.UNREADABLE:d}
            WHEN entered >= {self._last_entry} THEN {Place.ENTERED_AFTER:d}
            WHEN paid = 0 AND unpaid = 0 THEN NULL
            WHEN isinf(ordered_at) THEN {Place.UNREADABLE:d}
            WHEN ordered_at >= {self._end} THEN {Place.AFTER:d}
            WHEN {lead} > {ZONES + WEEK} THEN {Place.LONG_BEFORE:d}
            WHEN {lead} > {ZONES if self._has_clock else 0} THEN {Place.WEEK_BEFORE:d}
            WHEN {lead} > 0 THEN {Place.HOURS_BEFORE:d}
            WHEN ordered_at IS NULL THEN {Place.UNDATED:d}
            WHEN start IS NULL AND ordered_at + {rest} < (SELECT min(assigned_at) FROM {self.entries})
                THEN {Place.LONG_BEFORE:d}
            WHEN start IS NULL THEN {Place.UNASSIGNED:d}
            ELSE {Place.IN_TIME:d} END"""

    def _place_refunds(self) -> None:
        """A refund is an earlier order's if only that has its amount, or no sale in the test came first."""
        is_early, counts = is_in(*EARLY), is_in(*COUNTED)
        is_refund = f"paid < 0 AND {is_in(Place.IN_TIME)}"
        self.table.database.execute(f"""
            UPDATE {self.placed} AS sales SET place = {Place.LONG_BEFORE:d} FROM (
                SELECT who, list(paid) FILTER ({is_early}) AS earlier,
                    coalesce(list(paid) FILTER ({counts}), []) AS later,
                    min(coalesce(ordered_at, 0)) FILTER ({counts}) AS first_sale
                FROM {self.placed}
                WHERE paid > 0 AND who IN (SELECT who FROM {self.placed} WHERE {is_refund})
                GROUP BY ALL HAVING bool_or({is_early})
            ) AS own
            WHERE sales.who = own.who AND {is_refund} AND (coalesce(ordered_at < first_sale, true)
                OR list_contains(earlier, -paid) AND NOT list_contains(later, -paid))""")

    @cached_property
    def found(self) -> dict[Place, Found]:
        """What lies in each place."""
        rows = self.table.query(f"""
            SELECT place, count_if(paid > 0 OR unpaid > 0), sum(paid + unpaid)
            FROM {self.placed} WHERE place IS NOT NULL GROUP BY ALL""").fetchall()
        found = {Place(place): Found(*figures) for place, *figures in rows}
        tests = {
            Place.UNREADABLE: "isinf(assigned_at)",
            Place.ENTERED_AFTER: self._is_too_new,
            Place.UNASSIGNED: "assigned_at IS NULL",
        }
        [counts] = self.table.query(f"""
            SELECT {", ".join(f"count_if({test})" for test in tests.values())}
            FROM {self.entries} WHERE {is_kept("arms")}""").fetchall()
        for place, customers in zip(tests, counts, strict=True):
            if customers:
                found[place] = found.get(place, Found())._replace(customers=customers)
        return found

    @cached_property
    def cohorts(self) -> list[Cohort]:
        """Those who count, and have a date."""
        found = self.table.query(f"""
            SELECT segment, arms & {COMPARED}, floor(assigned_at / {DAY})::INTEGER,
                ceil({self.start("assigned_at")} / {DAY})::INTEGER,
                count(*), avg(assigned_at), var_pop(assigned_at)
            FROM {self.entries} WHERE {self.is_member} AND assigned_at IS NOT NULL
            GROUP BY ALL ORDER BY ALL""")
        return [Cohort(*row) for row in found.fetchall()]

    @cached_property
    def rows_by_date(self) -> dict[int, int]:
        """How many rows of orders each date has, whoever's they are."""
        query = f"SELECT date, count(*) FROM {self.placed} WHERE date IS NOT NULL GROUP BY ALL"
        return dict(self.table.query(f"{query} ORDER BY ALL").fetchall())

    @cached_property
    def orders_by_day(self) -> dict[int, Found]:
        """The test's orders on each day from assignment."""
        found = self.table.query(f"""
            SELECT day, count_if(paid > 0 OR unpaid > 0), sum(paid + unpaid)
            FROM {self.placed} WHERE {is_in(Place.IN_TIME)} GROUP BY ALL ORDER BY ALL""")
        return {day: Found(*figures) for day, *figures in found.fetchall()}

    @property
    def is_outside(self) -> str:
        """SQL for whether an order does not count."""
        is_late = f"{is_in(Place.IN_TIME)} AND day >= '{self.window}'::DOUBLE"
        return f"coalesce(place >= {Place.HOURS_BEFORE:d} OR {is_late}, false)"

    def customers(self) -> str:
        """SQL for a row a customer, as `Grouping` adds them up."""
        # A customer with an order outside the test is still no proof that non-buyers have rows.
        paying = f"""
            SELECT who, count(*) AS lines, bool_or(is_outside) AS has_outside, {amounts_of(self._sales)}
            FROM (
                SELECT who {self._counts}, {self.is_outside} AS is_outside,
                    if(is_outside, 0, paid) AS paid, if(is_outside, 0, unpaid) AS unpaid
                FROM {self.placed}
            ) GROUP BY who"""
        lines = "coalesce(lines, 0)" if self._has_two_tables else 0
        return f"""
            SELECT customer, coalesce(arms, 0) AS arms, segment, stratum,
                coalesce(rows, 0) + {lines} AS rows, coalesce(amount, 0) AS amount, orders,
                coalesce(unpaid, 0)::DOUBLE AS unpaid, coalesce(idle AND NOT has_outside, true) AS idle
            FROM {self.entries} AS own FULL JOIN ({paying}) ON own.rowid = who
            WHERE NOT coalesce({is_kept("arms")} AND {self._is_too_new}, false)"""
