"""The roles in an export's one or two tables, and the options that cannot go with them."""

from collections.abc import Sequence
from dataclasses import replace

from jaxregret.caller import option
from jaxregret.errors import InputError, quoted
from jaxregret.files.exports import vocabulary as words
from jaxregret.files.exports.layout import Layout
from jaxregret.files.exports.roles import Roles
from jaxregret.files.tables.table import Table, undecided
from jaxregret.model.names import plain


def _stray(roles: Roles, keywords: Sequence[str], why: str) -> None:
    if found := [key for key in keywords if getattr(roles.layout, key)]:
        roles.questions.append(f"{', '.join(map(option, found))} cannot go with {why}.")


def _candidates(roles: Roles) -> dict[str, bool]:
    """The names that a table's id could have, and whether each holds addresses."""
    given = roles.layout.id
    columns = roles.possible_ids() if given is None else roles.table.matching([given])
    columns += roles.called(words.BILLING_EMAIL) if given is None else []
    return {roles.table.names[at]: roles.is_email(at) for at in columns}


def _doubt_bare_id(people: Roles, sales: Roles, name: str) -> None:
    """Ask where another column of the orders holds the customers' ids too."""
    known = {cell for at in people.table.matching([name]) for cell in people.filled(at)}
    rivals = [
        sales.table.names[at]
        for at in sales.others
        if sales.is_key(at)
        and sales.holds(at, known.__contains__)
        and not sales.is_called(at, *words.REVENUE)
    ]
    if any(plain(rival) != "id" for rival in rivals):
        sales.questions.append(f"{undecided('id', rivals)} These are the orders' columns.")


def _share_an_id(people: Roles, sales: Roles) -> None:
    """Name the columns by which the tables are joined. A bare "id" among orders is likely their own."""
    ours, theirs = _candidates(people), _candidates(sales)
    pairs = [(a, b) for b in theirs for a in ours if ours[a] == theirs[b]]
    if pairs:
        best = min(
            pairs, key=lambda pair: (plain(pair[1]) == "id", plain(pair[0]) != plain(pair[1]))
        )
        if plain(best[1]) == "id" and sales.layout.id is None:
            _doubt_bare_id(people, sales, best[0])
        for roles, name in zip((people, sales), best, strict=True):
            roles.layout = replace(roles.layout, id=name)
        spare = [(a, b) for a, b in pairs if a != best[0] and b != best[1] and plain(b) != "id"]
        for roles, name in zip((people, sales), spare[0] if spare else (), strict=False):
            roles.spare_id = roles.table.matching([name])[0]


def _with_orders(table: Table, orders: Table, layout: Layout) -> tuple[Roles, Roles]:
    people = Roles(table, replace(layout, revenue=None, converted=None, order_id=None))
    sales = Roles(orders, replace(layout, count="", by=(), strata=""))
    people.find_arms()
    # The id that was named need only be in one table.
    if layout.id and table.matching([layout.id]):
        is_own = plain(layout.id) == "id" or not orders.matching([layout.id])
        sales.layout = replace(sales.layout, id=None if is_own else layout.id)
    elif layout.id and orders.matching([layout.id]):
        people.layout = replace(people.layout, id=None)
    people.find_count()
    if people.count is not None:
        sales.find_arms()
        sales.find_id()
        sales.find_tests()
        _stray(people, ["by", "strata"], f"{option('orders')} beside totals")
    else:
        _share_an_id(people, sales)
        for roles in (people, sales):
            roles.find_id()
            if roles.id is None and not roles.questions:
                roles.questions.append(
                    f"{option('orders')} are joined by id, and {quoted(roles.table.name)} has none. "
                    f"{undecided('id', roles.table.names)}"
                )
        _stray(
            people, ["customers"], f"{option('orders')}, as the first table gives the arms' sizes"
        )
    sales.find_sales()
    if sales.revenue is not None and sales.currency is None and people.count is None:
        people.find_currency(sales.table.names[sales.revenue])
    return people, sales


def _place_filters(people: Roles, sales: Roles, layout: Layout) -> None:
    for choice in layout.where:
        owners = [at for at in dict.fromkeys([people, sales]) if at.table.matching([choice.column])]
        if people.count is not None and owners == [people] != [sales]:
            people.questions.append(
                f"{option('where')} would leave out customers and keep their orders, as only the "
                f"totals have a {quoted(choice.column)}. Add it to the orders."
            )
        for roles in owners or [people]:
            if (column := roles.given(choice.column)) is not None:
                roles.where.append((column, choice))


def assign(table: Table, orders: Table | None, layout: Layout) -> tuple[Roles, Roles]:
    """The roles in the table of customers and in that of sales, which may be the same one."""
    if layout.revenue is not None and layout.converted is not None:
        raise InputError(f"Give {option('revenue')} or {option('converted')}, not both.")
    if orders is not None:
        people, sales = _with_orders(table, orders, layout)
    else:
        people = sales = Roles(table, layout)
        people.find_arms()
        people.find_count()
        if people.count is None:
            people.find_id()
        people.find_sales()
        _stray(people, ["orders_sheet"], f"one table. It needs {option('orders')}")
    people.find_tests()
    people.find_periods()
    if sales.count is None:
        _stray(
            sales,
            ["buyers", "squares"],
            f"rows that are not totals. {option('count')} makes them so",
        )
    else:
        _stray(sales, ["id", "order_id", "cap"], "rows of totals")
        if layout.cost_column:
            sales.questions.append(
                f"{option('cost_column')} needs rows of customers or orders, as totals do not show how "
                f"costs vary. Give each arm's mean with {option('cost')} or {option('order_cost')}."
            )
    for keyword in ("covariate", "features"):
        if (people.count is not None or layout.customers) and any(getattr(layout, keyword)):
            people.questions.append(f"{option(keyword)} needs a row for every customer.")
    if layout.customers:
        _stray(
            people,
            ["by", "strata"],
            f"{option('customers')}, as that needs a row for every customer",
        )
    _place_filters(people, sales, layout)
    return people, sales
