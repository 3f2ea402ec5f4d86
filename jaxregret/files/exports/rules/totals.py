"""Are the rows totals, and if so, does each customer count in just one?"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from jaxregret.caller import option
from jaxregret.errors import listed, quoted
from jaxregret.files.exports import vocabulary as words
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.rows import Sums
from jaxregret.files.exports.rules.periods import MOST_PERIODS, in_order
from jaxregret.model.arm_labels import MOST_BUYERS

# Totals that rise for this long, and by this factor, are running ones.
_FEWEST_DAYS, _GROWTH = 6, 3
_STEADY = 0.1  # Of the variance by chance.


def _by_period(export: Export, column: int) -> list[dict[str, Sums]]:
    """Each arm's sums by a column's labels."""
    rows = export.people
    cells: dict[str, dict[str, Sums]] = defaultdict(dict)
    if rows.roles.arm is not None and rows.distinct(f"p{column}") <= MOST_PERIODS:
        for (arm, period), sums in rows.by(f"c{rows.roles.arm}", f"p{column}").items():
            cells[arm][period] = sums
    return list(cells.values())


def not_totals_in_disguise(export: Export) -> Iterator[str]:
    """Rows that are taken for customers are not one for each arm and day."""
    rows = export.people
    if export.layout.count is not None or {"id", "count", "order_id"} & rows.roles.parts.keys():
        return
    for at in rows.roles.periods:
        arms = _by_period(export, at)
        sizes = {sums.rows for periods in arms for sums in periods.values()}
        is_grid = len(arms) > 1 and all(own.keys() == arms[0].keys() for own in arms)
        if is_grid and len(arms[0]) > 2 and len(sizes) == 1 and max(sizes) <= 5:
            yield (
                f"Every arm has the same few rows for each {quoted(rows.table.names[at])}, so they "
                f"may be totals. Name their columns with {option('count')} and {option('buyers')}, "
                f"or pass {option('count', '')} if each row is one customer."
            )
            return


def _is_sum_of_others(label: str, sums: Mapping[str, Sums]) -> bool:
    if label not in sums or len(sums) < 3:
        return False
    customers, revenue = (
        sum(getattr(own, key) for own in sums.values()) for key in ("customers", "revenue")
    )
    is_half = math.isclose(2 * sums[label].revenue, revenue, rel_tol=1e-4)
    return 2 * sums[label].customers == customers and is_half


def no_subtotals(export: Export) -> Iterator[str]:
    """No row of totals adds up other rows."""
    rows = export.people
    for at in rows.roles.periods if rows.roles.count is not None else ():
        labels, name, arms = rows.values(f"p{at}"), rows.table.names[at], _by_period(export, at)
        largest = max(labels, key=lambda label: labels[label].customers, default="")
        sums = [label for label in labels if words.fits(words.SUBTOTAL, label)]
        if not sums and arms and all(_is_sum_of_others(largest, own) for own in arms):
            sums = [largest]
        if sums and len(labels) > len(sums):
            others = f"{name}!={','.join(sums)}"
            yield (
                f"The rows whose {quoted(name)} is {listed(sums)} seem to add up the others, and would "
                f"count twice. Leave them out with {option('where', others)}."
            )


def _runs(export: Export, column: int) -> list[list[Sums]]:
    """Each arm's sums in the order of a column's labels."""
    days = in_order(export.people, column)
    return [[own[day] for day in days if day in own] for own in _by_period(export, column)]


def _hardly_moves(run: list[Sums]) -> bool:
    """Whether the customers change far less than new ones would by chance, as a mailing list does."""
    steps = [
        (a.customers - b.customers) ** 2 / max(a.customers + b.customers, 1)
        for a, b in pairwise(run)
    ]
    return len(run) >= _FEWEST_DAYS and sum(steps) < _STEADY * len(steps)


def _are_running(export: Export, column: int) -> bool:
    return all(
        len(run) >= _FEWEST_DAYS
        and run[-1].customers > _GROWTH * run[0].customers
        and all(a.customers < b.customers and a.revenue <= b.revenue for a, b in pairwise(run))
        for run in _runs(export, column)
    )


def _why_views(export: Export, column: int) -> str | None:
    """The sign that a column's labels are views of the same customers and the same sales."""
    if export.people.roles.is_called(column, words.VIEW):
        return "The totals are listed once for each"
    return (
        "The totals may be running ones, as they rise with every"
        if _are_running(export, column)
        else None
    )


def _why_one_audience(export: Export, column: int) -> str | None:
    """The sign that they are the same customers, whose sales may be different ones."""
    roles, arms = export.people.roles, _by_period(export, column)
    if roles.is_called(column, words.MESSAGE):
        return "The totals are listed once for each"
    sizes = [{sums.customers for sums in own.values()} for own in arms]
    # Round and equal sizes were planned, for stores or regions.
    is_odd = len(set().union(*sizes)) > 1 and any(min(own) % 10 for own in sizes)
    is_time = roles.is_called(column, words.PERIOD) or roles.holds_dates(column)
    if all(len(own) == 1 for own in sizes) and (is_odd or is_time):
        return "Each arm has as many customers for every"
    if is_time and all(map(_hardly_moves, _runs(export, column))):
        return "Each arm has nearly as many customers for every"
    return None


def _largest(export: Export, column: int) -> dict[str, int]:
    """Each arm's most customers under one of a column's labels."""
    rows, largest = export.people, dict.fromkeys(export.arms, 0)
    for (bits, _), sums in rows.by(rows.meanings["arms"], f"p{column}").items():
        if 0 <= (arm := int(bits or 0).bit_length() - 1) < len(export.arms):
            largest[export.arms[arm]] = max(largest[export.arms[arm]], int(sums.customers))
    return largest


def _remedies(export: Export, column: int, *, are_views: bool) -> Iterator[str]:
    """The ways to count the customers once."""
    rows, last = export.people, in_order(export.people, column)[-1:]
    if not are_views:
        sizes = f"pass {option('customers', _largest(export, column))}"
        yield f"If each row has sales of its own, {'join the rows of a segment' if rows.roles.by else sizes}."
    if all(set(last) <= own.keys() for own in _by_period(export, column)):
        keep_one = option("where", "=".join([rows.table.names[column], *last]))
        yield f"If their sales are the same too, keep one, as in {keep_one}."


def each_customer_once(export: Export) -> Iterator[str]:
    """The rows are not running totals, copies, or the same customers under several goals or days."""
    rows, roles = export.people, export.people.roles
    if roles.count is None or export.layout.count:
        return
    add_up = f"add all rows up with {option('count', rows.table.names[roles.count])}"
    for at in roles.periods:
        if at in roles.by or max(map(len, _by_period(export, at)), default=0) < 2:
            continue
        views = _why_views(export, at)
        if sign := views or (not export.layout.customers and _why_one_audience(export, at)):
            remedies = [
                *_remedies(export, at, are_views=bool(views)),
                f"If they are different customers, {add_up}.",
            ]
            name = quoted(rows.table.names[at])
            yield f"{sign} {name}, so they may be the same customers. {' '.join(remedies)}"
            return
    copies = [row for row, times in Counter(roles.rows()).items() if times > 1]
    if any(len(row[roles.count]) > 1 for row in copies) and any(
        map(roles.holds_dates, roles.periods)
    ):
        yield f"Some rows of totals are there twice. Delete the copies, or {add_up}."


def more_than_buyers(export: Export) -> Iterator[str]:
    """The customers are all who were in the test, and not only its buyers."""
    rows, count = export.sales, export.sales.roles.count
    if count is not None and not export.layout.count:
        sums = rows.total(rows.kept)
        if sums.buyers > MOST_BUYERS * sums.customers:
            yield (
                f"Nearly all of the {quoted(rows.table.names[count])} bought, so those may be only the "
                f"buyers. Name the column of all who were in the test with {option('count')}."
            )
