"""Which column of a table plays which part, from the options, the header and the first rows."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from re import Pattern

from jaxregret.caller import option
from jaxregret.errors import InputError
from jaxregret.files.exports import vocabulary as words
from jaxregret.files.exports.cuts import column_and_groups
from jaxregret.files.exports.layout import Choice, Layout, apart
from jaxregret.files.exports.sample import Sample
from jaxregret.files.exports.vocabulary import fits
from jaxregret.files.tables.table import Table, same_column, undecided
from jaxregret.model.arm_labels import is_control
from jaxregret.model.names import ANSWERS, plain
from jaxregret.model.rules import CURRENCY

_MOST_PERIODS = 3  # Columns of a table of customers that are searched for a change of the split.
_MOST_BREAKDOWNS = 10  # The same for totals, whose rows are few.
_MOST_STATUSES = 20
_MANY = 10  # A row that counts this many contacts is seldom one customer's.
_SCALED = re.compile(r"(?P<name>.+)(?P<sign>[*/])\s*(?P<factor>(?=[0.]*[1-9])\d{0,9}\.?\d{1,9})\s*")
_NAMED = ("arm", "revenue", "converted", "id", "order_id", "count", "buyers", "squares")


class Roles(Sample):
    """The columns of one table, each an index or None. `questions` holds what could not be settled."""

    arm: int | None = None
    id: int | None = None
    spare_id: int | None = None  # Another id that the other table has too.
    count: int | None = None
    buyers: int | None = None
    squares: int | None = None
    revenue: int | None = None
    times: int | None = None  # What the revenue is multiplied by, such as a quantity.
    scale: float = 1  # Or a number, as for amounts in cents.
    refunds: int | None = None  # The amounts that are taken off it.
    units: int | None = None  # A quantity, whose sign may mark a return.
    converted: int | None = None
    order_id: int | None = None
    order_count: int | None = None  # The orders that a row's revenue adds up.
    currency: int | None = None
    strata: int | None = None
    buyers_is_flag = False  # Totals of those who bought, and in other rows of those who did not.
    lists_conversions = False  # A file of orders that has no amounts.
    id_is_optional = False  # A row without an id is then a customer of its own.
    order_id_is_time = False  # With the customer, it then names the order.

    def __init__(self, table: Table, layout: Layout) -> None:
        super().__init__(table)
        self.layout = layout
        self.questions: list[str] = []
        self.parts: dict[str, int] = {}
        self.by: list[int] = []
        self.cuts: dict[int, int] = {}  # The number of groups, for those of them that are cut.
        self.tests: list[int] = []
        self.periods: list[int] = []
        self.statuses: list[int] = []
        self.where: list[tuple[int, Choice]] = []
        self.unpaid: dict[int, Choice] = {}

    @property
    def others(self) -> list[int]:
        """The columns that have no part yet."""
        named = [getattr(self.layout, keyword) for keyword in _NAMED]
        # An event with a price may also say that a sale does not count, so it stays among them.
        named += self.layout.money_columns
        taken = {*self.parts.values(), *self.table.matching(filter(None, named))}
        if self.order_id_is_time:  # It still says when.
            taken.discard(self.order_id or 0)
        return [at for at in range(len(self.cells)) if at not in taken]

    def called(self, *usual: Pattern[str]) -> list[int]:
        """Those with one of these names, in the order of the patterns."""
        others = self.others
        return list(dict.fromkeys(at for own in usual for at in others if self.is_called(at, own)))

    def given(self, name: str) -> int | None:
        """The column that the user named."""
        try:
            return self.table.column(name)
        except InputError as error:
            self.questions += error.args
            return None

    def is_email(self, column: int) -> bool:
        """Whether a column holds addresses."""
        return "@" in "".join(self.cells[column])

    def says_converted(self, column: int) -> bool:
        """Whether a column beside the revenue says if each customer bought."""
        is_flag = self.is_called(column, words.CONVERTED[0]) and self.holds_flags(column)
        return is_flag and self.revenue is not None and self.count is None

    def marks_trials(self, column: int) -> bool:
        """Whether a column may mark orders that were only made to try the shop."""
        names = [words.TRIAL] + [words.MAYBE_TRIAL] * (self.arm is None)  # Else it may mean an arm.
        return self.is_called(column, *names) and self.holds_flags(column)

    def possible_ids(self) -> list[int]:
        """The columns that could name the customer, the likeliest first."""
        keys = filter(self.is_key, self.called(words.OTHER_ID, words.SOMEBODY))
        return [*self.called(words.ID), *keys, *filter(self.is_email, self.called(words.EMAIL))]

    def find_arms(self) -> None:
        """Find who is in which arm, and in which segment and period."""
        for name, groups in (column_and_groups(self.table, text) for text in self.layout.by):
            if (at := self.given(name)) is not None:
                self.by.append(at)
                self.cuts |= {at: groups} if groups else {}
        if len(set(self.by)) < len(self.by):
            raise InputError(f"{option('by')} names a column twice.")
        features = self.table.matching(apart(self.layout.features, self.table.names))
        candidates = [at for at in self.called(*words.ARM) if at not in (*self.by, *features)]
        with_control = [
            at
            for at in candidates
            if any(is_control(label, self.layout.control) for label in set(self.cells[at]))
        ]
        suited = with_control if len(with_control) == 1 else candidates
        self.arm = self._pick("arm", words.ARM, suited.__contains__, needed=True)
        if self.layout.strata:
            self.strata = self.given(self.layout.strata)

    def find_count(self) -> None:
        """Find each row's number of customers, where the rows are totals."""
        layout, names = self.layout, self.table.names
        has_id = any(plain(names[at]) != "id" for at in self.possible_ids())
        contacts, buyers = self.called(words.CONTACTS), self.called(*words.BUYERS)
        if layout.count is not None:
            self.count = self._pick("count", [])
        elif layout.id or layout.order_id or (has_id and layout.id is None):
            return
        elif any(map(self.holds_amounts, self.called(words.PEOPLE))):
            self.count = self._pick("count", [words.PEOPLE], self.holds_amounts)
        elif any(self._splits_totals(flag, at) for flag in buyers for at in contacts):
            self.count = self._pick("count", [words.CONTACTS], self.holds_amounts)
        elif layout.buyers or any(self.holds_amounts(at) and self.usual_count(at) for at in buyers):
            many = [at for at in contacts if self.usual_count(at) >= _MANY]
            self.count = self._pick(
                "count", [words.CONTACTS], many.__contains__, bool(layout.buyers)
            )

    def find_id(self) -> None:
        """Find the customer."""
        layout, usual, possible = self.layout, self.called(words.ID), self.possible_ids()
        if layout.id is None and len(usual) == 1:
            usual = [at for at in usual if not any(self._yields(at, to) for to in possible)]
            possible = usual or possible[1:]
        if layout.id is not None or usual:
            self.id = self._pick("id", [words.ID])
        elif possible:
            self.id = self.parts["id"] = possible[0]
            self.id_is_optional = layout.orders is None
        elif layout.order_id and any(fits(kind, layout.order_id) for kind in words.ANY_ID):
            self.layout = replace(layout, id=layout.order_id)
            self.id = self._pick("id", [])

    def find_sales(self) -> None:
        """Find what was bought, and what says whether it counts."""
        layout = self.layout
        if self.count is not None:
            self.layout = replace(layout, buyers=layout.buyers or layout.converted, converted=None)
            self.buyers = self._pick("buyers", words.BUYERS, needed=True)
            self.squares = self._pick("squares", [words.SQUARES])
            self.buyers_is_flag = self.buyers is not None and self._splits_totals(
                self.buyers, self.count
            )
        else:
            self.converted = self._pick("converted", [])
            self._find_order_id()
        if layout.converted is None:
            self._find_revenue()
        if self.revenue is not None:
            self.find_currency(self.table.names[self.revenue])
            self._find_order_count(self.revenue)
            self._find_units()
        self._find_statuses()

    def find_currency(self, revenue: str) -> None:
        """Find the currency of the amounts, unless their header names it."""
        if self.layout.exchange or not fits(words.IN_ONE_CURRENCY, revenue):
            codes = [
                at
                for at in self.others
                if self.holds(at, lambda cell: CURRENCY.fullmatch(cell.upper()))
            ]
            if found := self.called(words.CURRENCY) or codes:
                self.currency = self.parts["currency"] = found[0]

    def find_tests(self) -> None:
        """Find the columns that could tell several tests apart."""
        self.tests = self.called(words.TEST)

    def find_periods(self) -> None:
        """Find the columns that could tell the periods of a test apart, or its rows of totals."""
        if self.layout.strata is not None and self.count is None:
            self.periods = [] if self.strata is None else [self.strata]
            return
        costs = self.table.matching(self.layout.cost_column)
        others = [at for at in self.others if not (self.is_called(at, words.LATER) or at in costs)]
        found = [*self.called(words.ENTRY, words.MAYBE_ENTRY), *filter(self.holds_dates, others)]
        if self.count is not None:
            found += [at for at in self.others if not self.holds_figures(at)]
            found += [*self.table.matching(["id"]), *self.called(words.VIEW)]
        found = [at for at in dict.fromkeys(found) if at not in self.tests and at != self.strata]
        most = _MOST_PERIODS if self.count is None else _MOST_BREAKDOWNS
        self.periods = found[:most] if self.strata is None else [self.strata, *found[:most]]

    def _pick(
        self,
        keyword: str,
        usual: Sequence[Pattern[str]],
        suits: Callable[[int], object] = lambda column: True,
        needed: bool = False,
    ) -> int | None:
        """The column that the user named, or else the only suitable one with a usual name."""
        name, names = getattr(self.layout, keyword), self.table.names
        if name is not None:
            found = self.given(name) if name or needed else None
        else:
            suitable = (list(filter(suits, self.called(pattern))) for pattern in usual)
            columns = next(filter(None, suitable), [])
            filters = self.table.matching(choice.column for choice in self.layout.where)
            columns = [at for at in columns if at not in filters] or columns
            found = columns[0] if len(columns) == 1 else None
            if found is None and (columns or needed):
                self.questions.append(undecided(keyword, [names[at] for at in columns] or names))
        if found is not None:
            others = {at: part for part, at in self.parts.items()} | dict.fromkeys(self.by, "by")
            # With the customer as the order, an amount that stands on each of their rows counts once.
            if found in others and (others[found], keyword) != ("id", "order_id"):
                raise same_column(others[found], keyword)
            self.parts[keyword] = found
        return found

    def _yields(self, usual: int, other: int) -> bool:
        """Whether an id is only that of those who logged in, or of the row, and `other` the customer's."""
        own, others = self.filled(usual), self.filled(other)
        is_sparse = len(own) < len(others) == len(self.cells[other])
        is_rows = plain(self.table.names[usual]) == "id" and len(set(own)) == len(own)
        return is_sparse or (is_rows and len(set(others)) < 0.95 * len(others))

    def _splits_totals(self, flag: int, count: int) -> bool:
        """Whether rows differ only in a flag and their figures, as after `GROUP BY arm, converted`."""
        if not (self.holds_flags(flag) and self.holds_amounts(count)):
            return False
        sums = [
            at for at in range(len(self.cells)) if self.is_called(at, *words.REVENUE, words.SQUARES)
        ]
        answers = defaultdict(list)
        for labels, cell in zip(self.rows([flag, count, *sums]), self.cells[flag], strict=False):
            answers[labels].append(ANSWERS.get(cell, 0))
        bought = [sorted(own) == [0, 1] for own in answers.values() if any(own)]
        return 2 * sum(bought) > len(bought)

    def _find_revenue(self) -> None:
        if self.layout.revenue is not None or self.called(*words.REVENUE):
            self._find_factors()
            values = set() if self.revenue is None else set(self.filled(self.revenue))
            if values <= ANSWERS.keys() and values - {"0", "1"}:
                self.converted = self.parts["converted"] = self.parts.pop("revenue")
                self.revenue = None
            return
        if self.count is None:
            self.converted = self._pick("converted", words.CONVERTED, self._holds_answers)
        outcome, names = self.converted if self.count is None else self.buyers, self.table.names
        if outcome is None and self._is_orders and not any(map(self.holds_amounts, self.others)):
            self.lists_conversions = True
        elif outcome is None:
            self.questions.append(
                f"{undecided('revenue', names)} If there is only whether each customer converted, "
                f"name that with {option('converted')}."
            )
        elif amounts := [names[at] for at in self.others if self._follows(at, outcome)]:
            self.questions.append(
                f"{undecided('revenue', amounts)} To count conversions alone, pass "
                f"{option('converted', names[outcome])}."
            )

    def _find_factors(self) -> None:
        """Find the revenue, which may be a product of two columns, and be scaled by a number."""
        given = self.layout.revenue or ""
        if (scaled := _SCALED.fullmatch(given)) and given not in self.table.names:
            given, factor = scaled["name"].strip(), float(scaled["factor"])
            self.scale = factor if scaled["sign"] == "*" else 1 / factor
            self.layout = replace(self.layout, revenue=given)
        if "*" in given and given not in self.table.names:
            self.revenue, self.times = (self.given(name.strip()) for name in given.split("*", 1))
        else:
            self.revenue = self._pick("revenue", words.REVENUE, needed=True)
            if self.is_called(self.revenue, words.UNIT_PRICE):
                self.times = next(iter(self.called(words.QUANTITY)), None)
        factors = {"revenue": self.revenue, "times": self.times}
        self.parts |= {part: at for part, at in factors.items() if at is not None}

    @property
    def _is_orders(self) -> bool:
        return self.layout.orders is not None and self.id is not None

    def _find_order_id(self) -> None:
        self.order_id = self._pick("order_id", words.ORDER_ID, self.is_key)
        if self.order_id is None and self.layout.order_id is None:
            # Shopify calls an order's number its name.
            has_lines = any(name.lower().startswith("lineitem") for name in self.table.names)
            own = ["name"] * has_lines + ["id"] * self._is_orders
            if found := [at for at in self.table.matching(own) if at in self.others]:
                self.order_id = self.parts["order_id"] = found[0]
        if self.layout.order_id and (at := self.order_id) is not None:
            # An order's number may look like a time in seconds.
            is_number = self.is_called(at, *words.ORDER_ID)
            self.order_id_is_time = not is_number and self.holds_dates(at) and self.has_clock(at)

    def _find_units(self) -> None:
        """A whole order's total says nothing of the sign of one item."""
        orders = [] if self.order_id is None else self.filled(self.order_id)
        has_lines = len(set(orders)) < len(orders) and self.called(words.ITEM)
        is_of_order = self.is_called(self.revenue, words.WHOLE_ORDER) and has_lines
        if self.count is None and not is_of_order:
            own = [self.times] if self.is_called(self.times, words.QUANTITY) else []
            self.units = next(iter(own + self.called(words.QUANTITY)), None)

    def _find_order_count(self, revenue: int) -> None:
        """Find a number of orders that is 0 in just the rows without revenue, and so is the test's."""
        is_sale = [bool(re.search("[1-9]", cell)) for cell in self.cells[revenue]]
        for at in self.called(words.ORDER_COUNT) if self.order_id is None else ():
            counts = [int(cell) if cell.isdecimal() else 0 for cell in self.cells[at]]
            is_priced = at in self.table.matching(self.layout.cost_column)
            if (
                [count > 0 for count in counts] == is_sale
                and max(counts, default=0) > 1
                and not (is_priced or all(is_sale))
            ):
                self.order_count = self.parts["order_count"] = at
                return

    def _find_statuses(self) -> None:
        for choice in self.layout.unpaid:
            if (at := self.given(choice.column)) is not None and choice.values:
                self.unpaid[at] = choice
            elif at is not None and self.refunds is None and self.revenue not in (None, at):
                self.refunds = self.parts["refunds"] = at
            elif at is not None:
                self.questions.append(
                    f"{option('unpaid')} takes one column of refunds, beside that of the revenue."
                )
        named = self.called(words.STATUS, words.EVENT, words.REFUND, words.CANCELLATION)
        of_orders = [words.MAYBE_PAYMENT] * (self.arm is None)
        flags = filter(self.holds_flags, self.called(words.PAYMENT, *of_orders))
        shown = [at for at in self.others if self._says_unpaid(at) or self.marks_trials(at)]
        if self.layout.revenue is None:  # A named one may be another outcome, such as visits.
            shown += filter(self.says_converted, self.others)
        self.statuses = sorted({*self.unpaid, *named, *flags, *shown})

    def _holds_answers(self, column: int) -> bool:
        return all(cell in ANSWERS or cell.isdigit() for cell in self.filled(column))

    def _says_unpaid(self, column: int) -> bool:
        values = set(self.filled(column))

        def has(*kinds: Pattern[str]) -> bool:
            return any(fits(kind, value) for kind in kinds for value in values)

        if len(values) > _MOST_STATUSES:
            return False
        is_ledger = has(words.CREDIT, words.MAYBE_CREDIT) and has(words.PAID, words.INVOICE)
        # A ledger's credit notes may all come after its first rows.
        is_ledger |= self.holds(column, lambda cell: fits(words.INVOICE, cell))
        if is_ledger and not self.is_called(column, words.WAY_TO_PAY):
            return True
        return any(fits(words.UNPAID, own) and not fits(words.CREDIT, own) for own in values)

    def _follows(self, column: int, outcome: int) -> bool:
        """Whether a column could be the revenue: it has figures, and only where somebody bought."""
        pairs = zip(self.cells[column], self.cells[outcome], strict=True)
        bought = [ANSWERS.get(flag, flag) for cell, flag in pairs if re.search("[1-9]", cell)]
        is_place = self.is_called(column, words.ENTRY, words.MAYBE_ENTRY, words.ID)
        return self.holds_amounts(column) and not is_place and all(bought)
