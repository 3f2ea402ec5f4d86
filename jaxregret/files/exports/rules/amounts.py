"""What does a row's amount stand for?"""

import re
from collections.abc import Iterator

from jaxregret.caller import Placeholder, option
from jaxregret.errors import listed, quoted
from jaxregret.files.exports import vocabulary as words
from jaxregret.files.exports.export import Export
from jaxregret.model.names import at_positions, merge
from jaxregret.model.observed import NO_PRICE

_MOST_CONVERSIONS = 1000  # Of one customer.
_LARGEST_COUNT = 20  # Whole amounts up to here may be numbers of purchases.
# Its API counts money in cents.
_OF_STRIPE = re.compile(r"(ch|py|pi|in|cs|txn|cus)_(?=\w*\d)\w{4,}")


def whole_amounts(export: Export) -> Iterator[str]:
    """The revenue is all that a row brought in, and no average or price of one unit."""
    roles, names = export.sales.roles, export.sales.table.names
    if roles.revenue is None or roles.times is not None:
        return
    name, factor = names[roles.revenue], None
    may_be_price = roles.is_called(roles.revenue, words.PRICE) and not export.layout.revenue
    if roles.count is None and may_be_price:
        factor = next(filter(roles.holds_amounts, roles.called(words.QUANTITY)), None)
    elif roles.count is not None and (
        may_be_price or roles.is_called(roles.revenue, words.PER_BUYER)
    ):
        factor = roles.buyers
    elif roles.is_called(roles.revenue, words.PER_CUSTOMER):
        factor = roles.count
    if factor is not None:
        whole = (
            f" If it is the row's total, pass {option('revenue', name)}." if may_be_price else ""
        )
        yield (
            f"{quoted(name)} seems to be the amount for one of the row's {quoted(names[factor])}. "
            f"Multiply them with {option('revenue', f'{name}*{names[factor]}')}.{whole}"
        )


def one_currency(export: Export) -> Iterator[str]:
    """All amounts are in one currency, or have a rate into it."""
    rows = export.people if "currency" in export.people.keys else export.sales
    given = export.layout.exchange
    if "currency" not in rows.keys:
        if given:
            yield f"{option('exchange')} needs a column of currencies, or their signs in the amounts."
        return
    spellings = rows.values("currency")
    used = {
        label: count
        for label, sums in spellings.items()
        if (count := sums.rows - sums.idle * (rows is export.sales))
    }
    names, codes = merge({label: sums.rows for label, sums in spellings.items()})
    rates = at_positions(given, names, "exchange")
    counts = dict.fromkeys(sorted({codes[label] for label in used if label in codes}), 0)
    for label in used.keys() & codes.keys():
        counts[codes[label]] += used[label]
    unrated = sorted((at for at in counts if at not in rates), key=lambda at: -counts[at])
    if len(unrated) > 1:
        example = dict.fromkeys((names[at] for at in unrated[1:]), Placeholder("RATE"))
        yield (
            f"The amounts are in several currencies: {listed(names[at] for at in counts)}. Give what "
            f"one unit of each but one is worth: {option('exchange', example)}. If they are already "
            "converted, that is 1."
        )
    if (len(counts) > 1 or rates) and (
        blank := sum(used[label] for label in used.keys() - codes.keys())
    ):
        yield f"{blank:,} of the amounts have no currency, among {listed(names)}. Fill it in."
    if rates:
        known = {label: rates[at] for label, at in codes.items() if at in rates}
        rows.meanings["rate"] = f"coalesce({rows.means('currency', known, 'DOUBLE')}, 1)"
        export.steps += [
            f"One {quoted(names[at])} counts as {rate:g}." for at, rate in rates.items()
        ]


def _parts(name: str) -> int:
    """How many of a column's units make one of its currency, by its name."""
    return next((parts for parts, own in words.PARTS_OF_MONEY.items() if words.fits(own, name)), 1)


def _other_money(export: Export) -> list[str]:
    """The columns of costs and refunds that stand beside the revenue."""
    table, refunds = export.sales.table, export.sales.roles.refunds
    costs = table.matching(export.layout.money_columns)
    return [table.names[at] for at in (*costs, refunds) if at is not None]


def whole_units_of_money(export: Export) -> Iterator[str]:
    """Amounts are in the unit of the costs, and not in hundredths of it."""
    rows, roles = export.sales, export.sales.roles
    if roles.revenue is None:
        return
    name, is_named = rows.table.names[roles.revenue], bool(export.layout.revenue)
    if (parts := _parts(name)) > 1 and not is_named:
        roles.scale = 1 / parts
        if unlike := [own for own in _other_money(export) if _parts(own) != parts]:
            yield (
                f"{quoted(name)} is in parts of the currency, but {listed(unlike)} may not be. If all "
                f"are, pass {option('revenue', f'{name}/{parts}')}. Else convert one in the table."
            )
    if roles.scale != 1:
        rows.meanings["rate"] = f"({roles.scale!r}::DOUBLE * {rows.meanings['rate']})"
        export.steps.append(f"The amounts in {quoted(name)} are multiplied by {roles.scale:g}.")
    elif parts > 1:
        export.steps.append(
            f"{quoted(name)} is taken as it stands, so costs must be in that unit too. "
            f"{option('revenue', f'{name}/{parts}')} gives whole money."
        )
    elif (
        not is_named
        and roles.holds(roles.revenue, lambda cell: cell.lstrip("-").isdigit())
        and any(roles.holds(at, _OF_STRIPE.fullmatch) for at in range(len(roles.cells)))
    ):
        yield (
            f"The table has Stripe's ids and only whole amounts, so {quoted(name)} may be in cents. "
            f"Pass {option('revenue', f'{name}/100')} if so, and else {option('revenue', name)}."
        )


def conversions(export: Export) -> Iterator[str]:
    """Where there is only whether or how often customers converted, each conversion has a price."""
    rows, (price, has_cost) = export.sales, export.pricing
    roles, sold = rows.roles, rows.total(rows.kept)
    odd = f"largest > {_LARGEST_COUNT} OR revenue <> floor(revenue) OR squares <> floor(squares)"
    is_whole = sold.sales > 0 and not (sold.refunds or rows.total(f"{rows.kept} AND ({odd})").rows)
    is_flags = (
        is_whole and not rows.total(f"{rows.kept} AND (largest > 1 OR revenue <> sales)").rows
    )
    if roles.revenue is None:
        export.is_conversions = roles.lists_conversions or (roles.converted, roles.buyers) != (
            None,
            None,
        )
        export.is_flags = is_flags and roles.buyers is None
    elif is_flags and roles.count is None:
        export.is_conversions = True
    elif is_whole and price is not None and roles.count is None:
        name = rows.table.names[roles.revenue]
        yield (
            f"{quoted(name)} holds small whole numbers, which could be money or purchases. Drop "
            f"{option('price')} if they are money, and else pass {option('converted', name)}."
        )
    if roles.converted is not None and rows.total(f"largest > {_MOST_CONVERSIONS}").rows:
        name = rows.table.names[roles.converted]
        yield f"{quoted(name)} has numbers that are too large to be one customer's conversions."
    if export.is_conversions and price is None and has_cost:
        yield NO_PRICE.format(option("price"))
    if export.is_conversions and export.layout.cap:
        yield f"{option('cap')} limits amounts, but the table has only conversions."
