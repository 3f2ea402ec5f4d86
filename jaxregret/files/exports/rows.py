"""One table's rows in SQL, and their tally: one pass that adds them up by every label that matters.

The rules ask the tally what the table holds, and then say here what each label means.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxregret.caller import caller, option
from jaxregret.errors import InputError, quoted
from jaxregret.files.exports.cuts import Groups, cut
from jaxregret.files.exports.roles import Roles
from jaxregret.files.tables import dates, features, ids, numbers
from jaxregret.files.tables.labels import lookup
from jaxregret.model.names import ANSWERS, MISSING, folded
from jaxregret.model.rules import DAY

# Prices are counted in steps of half a percent, in the same pass as the totals.
STEPS_PER_LOG = 200
PRICE_STEP = f"CASE WHEN amount > 0 THEN round({STEPS_PER_LOG} * ln(amount)) END"
OTHER_VALUE = "\x01"  # Stands for every value that a filter does not name.

_AT_FIRST = {
    "arms": "0::BIGINT",
    "rate": "1",
    **dict.fromkeys(["segment", "stratum", "test"], "NULL::BIGINT"),
    **dict.fromkeys(["is_unpaid", "is_undone", "takes_back"], "false"),
}
_OF_CUSTOMERS = """count(*) AS customers, count_if(amount > 0) AS buyers,
    sum(amount * amount) AS squares"""
_OF_TOTALS = """sum(size) AS customers, coalesce(sum(sold), 0) AS buyers,
    sum(square) AS squares,
    count_if(sold > 0) AS selling, sum(amount * amount / nullif(sold, 0)) AS squared_means"""


class Sums(NamedTuple):
    """Some rows added up. `sales` and `refunds` count the rows with an amount above and below 0."""

    rows: int
    customers: float
    buyers: float
    sales: int
    refunds: int
    revenue: float

    @property
    def idle(self) -> int:
        """The rows with no amount."""
        return self.rows - self.sales - self.refunds


_NOTHING = Sums(0, 0, 0, 0, 0, 0)


class Carried(NamedTuple):
    """SQL for a column's numbers, and the aggregates that join an order's lines and a customer's rows.

    Without `over_rows` it stays with the orders. If it `is_money`, it is in its row's currency.
    If it `needs_payment`, an unpaid order has none.
    """

    sql: str
    over_lines: str = "min"
    over_rows: str | None = "min"
    is_money: bool = False
    needs_payment: bool = False

    def counted(self, key: str) -> str:
        """SQL for what counts of it, in a row that has its meanings."""
        value = f"{key} * rate" if self.is_money else key
        return f"if(is_unpaid OR takes_back, 0, {value})" if self.needs_payment else value


class Rows:
    """A table whose columns have their roles. `keys` names the labels by which it is tallied.

    Attributes:
        meanings: SQL on the keys for a row's `arms` as bits, its `segment`, `stratum` and `test`,
            and the `rate` of its currency. A sale that `is_unpaid` does not count. If it `is_undone`,
            neither do its order's repeats. A row that `takes_back` is a refund with a plus sign.
        times: SQL for a row's `assigned_at` and `ordered_at`, as `dates.moments_of` gives it.
        carried: The covariates, features and cost columns, by their keys.
        groups: The columns that are cut for segments.
        repeats: Where orders have several lines, the columns in which a repeated one is equal.
        guests: SQL for a row's customer, where some are found by another id.
    """

    def __init__(self, roles: Roles) -> None:
        self.roles, self.table = roles, roles.table
        self.tally, self.lines = f"{self.table.cells}_tally", f"{self.table.cells}_lines"
        self.meanings = dict(_AT_FIRST)
        self.times = dict.fromkeys(["assigned_at", "ordered_at"], "NULL::DOUBLE")
        self.carried: dict[str, Carried] = {}
        self.groups: dict[int, Groups] = {}
        self.has_lines, self.repeats = False, ""
        self.guests: str | None = None
        # Looking for empty rows reads every column, so it waits for a sign of them.
        self._filled = self.table.has_content if roles.arm is None else "true"
        figures = (
            roles.revenue,
            roles.times,
            roles.refunds,
            roles.count,
            roles.buyers,
            roles.squares,
        )
        self.figures = [at for at in figures if at is not None]
        self._add_up(numbers.SAMPLE_ROWS)
        if roles.arm is not None and self.total(self.table.blank(roles.arm)).rows:
            self._filled = self.table.has_content
            self._add_up(numbers.SAMPLE_ROWS)
        if not self.is_readable:  # The first rows may not have shown the number format.
            self._add_up(None)

    @property
    def is_readable(self) -> bool:
        """Whether every row is whole, and every figure a number."""
        figures = "revenue + customers + buyers + coalesce(squares, 0)"
        return not self.total(f"faults > 0 OR NOT isfinite({figures})").rows

    @property
    def has_refund_rows(self) -> bool:
        """Whether any row takes money back."""
        return bool(self.total("true").refunds) or self.has("takes_back")

    @property
    def has_unpaid(self) -> bool:
        """Whether some sales do not count, wholly or in part."""
        return self.has("is_unpaid") or self.roles.refunds is not None

    @property
    def kept(self) -> str:
        """SQL for whether a row passes the user's filters."""
        passes = [
            f"{'NOT ' * choice.is_negated}coalesce(w{at} <> '{OTHER_VALUE}', "
            f"{'' in _candidates(choice.values)})"
            for at, (_, choice) in enumerate(self.roles.where)
        ]
        return f"({' AND '.join(passes)})" if passes else "true"

    @property
    def decimal(self) -> str:
        """The decimal mark for a column that does not show its own."""
        return self.number_format.decimal or "."

    def flags(self, column: int) -> str:
        """SQL for a column of yes and no, or of counts."""
        table = self.table
        if table.types[column] == "BOOLEAN":
            return f"c{column}::DOUBLE"
        answer = lookup(table, f"lower({table.trimmed(column)})", ANSWERS, "DOUBLE")
        return f"""CASE WHEN {table.text(column)} = '0' THEN 0 WHEN NOT {table.missing(column)}
            THEN coalesce({answer}, {_whole(f"TRY_CAST(c{column} AS DOUBLE)")}, 'NaN') END"""

    def figure(self, column: int) -> str:
        """SQL for a column's numbers. A missing revenue is 0, and what is unreadable is NaN."""
        roles, table = self.roles, self.table
        is_flag = column == roles.converted or (column == roles.buyers and roles.buyers_is_flag)
        is_flag |= column == roles.times and roles.says_converted(column)
        if is_flag:
            return self.flags(column)
        if column in (roles.revenue, roles.refunds):
            has_signs = len(self.number_format.currencies) > 1
            return self.number_format.sql(table, column, any_currency=has_signs, missing="0")
        number = self.number_format.sql(table, column)
        if column == roles.squares and roles.revenue is not None:
            return f"coalesce({number}, if({self.figure(roles.revenue)} = 0, 0, 'NaN'::DOUBLE))"
        if column == roles.count:
            return f"coalesce({_whole(number)}, 'NaN')"
        return _whole(number) if column == roles.buyers else number

    @property
    def lacks_a_total(self) -> str:
        """SQL for whether a row of totals has buyers and no cell for their revenue, or the reverse."""
        buyers, revenue = self.roles.buyers, self.roles.revenue
        if buyers is None or revenue is None:
            return "false"
        return f"""({self.table.missing(revenue)} AND {self.figure(buyers)} > 0
            OR {self.table.missing(buyers)} AND {self.figure(revenue)} > 0)"""

    def source(self, *, ids_as_text: bool = False, more: str = "") -> str:
        """SQL for the rows: their keys, times, `amount`, `refund`, `customer`, `order_id` and `more`."""
        roles, table = self.roles, self.table
        refund = "0::DOUBLE" if roles.refunds is None else f"abs({self.figure(roles.refunds)})"
        customer = "NULL" if roles.id is None else ids.key(table, roles.id, as_text=ids_as_text)
        customer = self.guests or customer
        order = "NULL" if roles.order_id is None else ids.key(table, roles.order_id, as_text=True)
        if roles.order_id_is_time and roles.id is not None:
            order = f"({order}) || ' by ' || ({customer})"
        named = self.keys | self.times | {key: own.sql for key, own in self.carried.items()}
        keys = "".join(f"{sql} AS {key}, " for key, sql in named.items())
        return f"""SELECT {keys} fault, {self._amount(refund)} AS amount, {refund} AS refund,
            {customer} AS customer, nullif({order}, '0') AS order_id, {self._orders} AS orders {more}
            FROM {table.cells} WHERE {self._filled}"""

    def meant(self, source: str) -> str:
        """SQL for the rows of a source that pass the filters, with what their keys mean."""
        meanings = ", ".join(f"{sql} AS {name}" for name, sql in self.meanings.items())
        return f"SELECT *, {meanings} FROM {source} WHERE {self.kept}"

    def means(self, key: str, values: Mapping[str, object], kind: str) -> str:
        """SQL for the value that each of a key's labels stands for."""
        return lookup(self.table, key, values, kind)

    def has(self, meaning: str) -> bool:
        """Whether a rule has given this meaning."""
        return self.meanings[meaning] != _AT_FIRST[meaning]

    def add_meaning(self, name: str, condition: str) -> None:
        """Let a meaning hold for these rows too."""
        self.meanings[name] = f"({self.meanings[name]} OR {condition})"

    def by(self, *keys: str, where: str | None = None) -> dict[tuple[str, ...], Sums]:
        """The sums of the rows that pass the filters, or `where`, for each combination of labels."""
        labels = "".join(f"coalesce(({key})::VARCHAR, ''), " for key in keys)
        found = self._ask(f"""
            SELECT {labels} sum(rows), sum(customers), sum(buyers), sum(sales), sum(refunds),
                sum(revenue * {self.meanings["rate"]})
            FROM {self.tally} WHERE {where or self.kept} GROUP BY ALL ORDER BY ALL""")
        return {row[: len(keys)]: Sums(*(x or 0 for x in row[len(keys) :])) for row in found}

    def values(self, key: str) -> dict[str, Sums]:
        """`by` for one key."""
        return {label: sums for (label,), sums in self.by(key).items()}

    def total(self, where: str) -> Sums:
        """`by` for no key."""
        return self.by(where=where)[()]

    def of_arms(self, count: int) -> list[Sums]:
        """The sums of each of the first arms, among the rows that pass the filters."""
        found = self.values(self.meanings["arms"])
        return [found.get(str(1 << at), _NOTHING) for at in range(count)]

    def distinct(self, key: str) -> int:
        """How many labels a key has."""
        query = f"SELECT count(DISTINCT {key}) FROM {self.tally} WHERE {self.kept}"
        return int(self._ask(query)[0][0])

    def _ask(self, query: str) -> list[Any]:
        """Query the tally. Many rules ask the same, and each query takes milliseconds to plan."""
        if query not in self._answers:
            self._answers[query] = self.table.database.execute(query).fetchall()
        return self._answers[query]

    @property
    def _orders(self) -> str:
        """SQL for how many orders a row's amount stands for."""
        if (at := self.roles.order_count) is None:
            return "1::TINYINT"
        return f"greatest(TRY_CAST({self.table.text(at)} AS DOUBLE), 1)"

    @property
    def _sold(self) -> str:
        """SQL for the buyers in a row of totals."""
        roles = self.roles
        factors = [roles.buyers, roles.count] if roles.buyers_is_flag else [roles.buyers]
        return " * ".join(
            "NULL::DOUBLE" if at is None else f"({self.figure(at)})" for at in factors
        )

    def _amount(self, refund: str) -> str:
        """SQL for what a row brought in, after its refund."""
        roles = self.roles
        if roles.revenue is None:
            if roles.buyers is not None:
                return f"coalesce({self._sold}, 0)"
            flags = roles.converted
            return (
                f"{roles.lists_conversions:d}::DOUBLE"
                if flags is None
                else f"coalesce({self.figure(flags)}, 0)"
            )
        amount = self.figure(roles.revenue)
        if roles.buyers is not None:
            amount = f"if({self.lacks_a_total}, 'NaN'::DOUBLE, {amount})"
        if roles.times is not None:
            # An amount without its quantity cannot be read.
            amount = f"if({amount} = 0, 0, {amount} * coalesce({self.figure(roles.times)}, 'NaN'))"
        return amount if roles.refunds is None else f"round({amount} - {refund}, 9)"

    def _add_up(self, surveyed: int | None) -> None:
        roles, table = self.roles, self.table
        self.number_format = numbers.survey(table, self.figures, surveyed)
        if self.number_format.decimal is None and roles.count is not None:
            # A number of customers is whole, so its mark sets off thousands.
            marks = {cell[-4:-3] for cell in roles.filled(roles.count) if not cell.endswith("000")}
            decimal = "." if "," in marks else "," if "." in marks else None
            self.number_format = self.number_format._replace(decimal=decimal)
        self.keys, more, sums = self._keys(), "", _OF_CUSTOMERS
        if roles.count is not None:
            columns = {"size": roles.count, "square": roles.squares}
            for name, at in columns.items():
                more += f", {'NULL::DOUBLE' if at is None else self.figure(at)} AS {name}"
            more, sums = f"{more}, {self._sold} AS sold", _OF_TOTALS
        has_order = "false" if roles.order_id is None else "order_id IS NOT NULL"
        step = PRICE_STEP if caller().may_report and roles.id is None else "NULL::DOUBLE"
        refunded = "0::DOUBLE AS refunded, 0 AS refunded_rows"
        if roles.refunds is not None:
            refunded = "sum(refund) AS refunded, count_if(refund > 0) AS refunded_rows"
        keys = "".join(f"{key}, " for key in self.keys)
        if roles.order_count is not None:
            sums += ", sum(if(amount > 0, orders, 0)) AS orders"
        tally = f"""
            SELECT {keys} {has_order} AS has_order, {step} AS price_step, count(fault) AS faults,
                count(*) AS rows, count_if(amount > 0) AS sales, count_if(amount < 0) AS refunds,
                sum(amount) AS revenue, max(amount) AS largest, {refunded}, {sums}
            FROM ({self.source(more=more)}) GROUP BY ALL"""
        table.store(self.tally, tally)
        self._answers: dict[str, list[Any]] = {}

    def _keys(self) -> dict[str, str]:
        roles, table = self.roles, self.table
        labels = [
            roles.arm,
            *(at for at in roles.by if at not in roles.cuts),
            *roles.tests,
            *roles.statuses,
        ]
        keys = {f"c{at}": f"c{at}" for at in labels if at is not None}
        keys |= {f"p{at}": self._period(at) for at in roles.periods}
        if roles.units is not None:
            keys["returns_units"] = numbers.is_negative(table, roles.units)
        signs = len(self.number_format.currencies) + bool(roles.layout.exchange)
        if roles.currency is not None:
            keys["currency"] = f"c{roles.currency}"
        elif roles.revenue is not None and signs > 1 and not table.numeric[roles.revenue]:
            keys["currency"] = self.number_format.currency(table, roles.revenue)
        for at, (column, choice) in enumerate(roles.where):
            named = table.variable(f"where_{at}", _candidates(choice.values), "VARCHAR[]")
            cell = f"lower({table.trimmed(column)})"
            keys[f"w{at}"] = f"""CASE WHEN list_contains({named}, {cell}) THEN {cell}
                WHEN NOT {table.is_missing(cell)} THEN '{OTHER_VALUE}' END"""
        self.groups = {at: self._cut(at, groups, keys) for at, groups in roles.cuts.items()}
        return keys | {f"g{at}": own.sql for at, own in self.groups.items()}

    def _cut(self, column: int, groups: int, keys: Mapping[str, str]) -> Groups:
        """The groups of a column, among the customers who pass the filters."""
        table, at = self.table, self.roles.id
        if (feature := self.roles.as_figures(column)) is None:
            raise InputError(
                f"{quoted(table.names[column])} holds labels, so it cannot be cut into {groups} groups. "
                f"Pass {option('by', table.names[column])}."
            )
        value = features.finite(features.values_of(table, column, feature, self.decimal))
        filters = "".join(f", {sql} AS {key}" for key, sql in keys.items() if key.startswith("w"))
        customer = "NULL" if at is None else ids.key(table, at)
        rows = f"(SELECT {value} AS x, {customer} AS id {filters} FROM {table.cells}) WHERE {self.kept}"
        customers = f"""SELECT x FROM {rows} AND id IS NULL
            UNION ALL SELECT min(x) FROM {rows} AND id IS NOT NULL GROUP BY id"""
        return cut(table, feature, value, customers, groups)

    def _period(self, column: int) -> str:
        """SQL for a cell, or for its day where it is a moment."""
        cells, kind = self.roles.filled(column), self.table.types[column]
        if kind.startswith("TIMESTAMP"):
            return f"DATE '1970-01-01' + (floor(epoch(c{column}) / {DAY}))::INTEGER"
        if cells and all(cell.isdigit() and len(cell) in (10, 13, 16) for cell in cells):
            return f"TRY_CAST(c{column} AS BIGINT) // {DAY * 10 ** (len(cells[0]) - 10)}"
        if kind != "VARCHAR" or not any(":" in cell for cell in cells):
            return f"c{column}"
        day = f"regexp_replace(c{column}, '{dates.CLOCK}', '')"
        is_iso = all(cell[4:5] == cell[7:8] == "-" for cell in cells)
        return f"c{column}[:10]" if is_iso else day


def _whole(number: str) -> str:
    return f"if({number} <> floor(abs({number})), 'NaN'::DOUBLE, {number})"


def _candidates(values: tuple[str, ...]) -> list[str]:
    """Every way in which a cell in lower case could spell one of these values, or of their parts."""
    texts = {part.strip().lower() for value in values for part in (value, *value.split(","))}
    wholes = {text for text in map(folded, texts) if text.lstrip("-").isdigit()}
    texts |= {whole + ending for whole in wholes for ending in ("", ".0", ".00")}
    return sorted(texts | MISSING if "" in texts else texts)
