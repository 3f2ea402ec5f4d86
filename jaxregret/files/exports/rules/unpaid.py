"""Which sales were not paid for, or were paid back?"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from jaxregret.caller import option
from jaxregret.errors import listed, quoted
from jaxregret.files.exports import orders
from jaxregret.files.exports import vocabulary as words
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.layout import Choice, apart
from jaxregret.files.exports.rows import Rows, Sums
from jaxregret.files.exports.vocabulary import fits
from jaxregret.model.names import ANSWERS, MISSING, folded, is_missing, merge, position

_ZERO = re.compile(r"\D{0,4}(0[0,.]*|-)\D{0,4}")
_AMOUNT = re.compile(r"\D{0,4}\d+([ ,.]\d{3})*([,.]\d+)?\D{0,4}")
_MOST_NAMED = 10
_ENOUGH_TWINS = 5

Values = Mapping[str, Sums]


def _idle_share(values: Values, labels: Iterable[str]) -> float:
    own = [values[label] for label in labels]
    return sum(sums.idle for sums in own) / max(sum(sums.rows for sums in own), 1)


def _gives_credit(label: str) -> bool:
    return any(fits(own, label) for own in (words.CREDIT, words.MAYBE_CREDIT, words.A_REFUND))


def _marked(rows: Rows, at: int, values: Values) -> tuple[list[str], bool]:
    """The values in a column whose sales may not count, and whether their meaning is beyond doubt."""
    roles = rows.roles
    sold = [label for label, sums in values.items() if sums.sales and not is_missing(label)]
    if roles.says_converted(at) or roles.is_called(at, words.PAYMENT, words.MAYBE_PAYMENT):
        denied = [label for label in sold if ANSWERS.get(folded(label)) == 0]
        return denied, roles.is_called(at, words.PAYMENT)
    if roles.marks_trials(at):
        return [label for label in sold if ANSWERS.get(folded(label)) == 1], False
    if roles.is_called(at, words.REFUND, words.CANCELLATION):
        marked = [
            label for label in sold if not (fits(words.NONE, label) or _ZERO.fullmatch(label))
        ]
        # What was cancelled may be a subscription, after it had been paid for.
        of_orders = roles.is_called(at, words.REFUND) or roles.order_id is not None
        is_flag = roles.is_called(at, words.TAKEN_BACK) and all(
            folded(own) in ANSWERS for own in marked
        )
        return marked, of_orders and is_flag
    paid = {label for label in sold if fits(words.PAID, label)}
    paid |= {own for own in sold if roles.refunds is not None and fits(words.PARTLY_REFUNDED, own)}
    unpaid = [label for label in sold if fits(words.UNPAID, label)]
    # "Invoice" may also be one of several ways to pay, or come before a row of its payment.
    if not paid and any(map(_gives_credit, sold)):
        paid = {label for label in sold if fits(words.INVOICE, label)}
    doubtful = [label for label in sold if label not in paid]
    if roles.is_called(at, words.EVENT):
        return doubtful if paid or unpaid else [], doubtful == unpaid
    if roles.is_called(at, words.OTHER_STATUS):
        return unpaid, False
    is_known = roles.is_called(at, words.STATUS) or bool(paid)
    is_of_sales = roles.is_called(at, words.ORDER_STATUS) or _idle_share(values, sold) <= 0.5
    if is_known and is_of_sales:
        return doubtful if len(sold) > 1 else unpaid, doubtful == unpaid
    return unpaid, False


def _is_irrelevant(rows: Rows, at: int, values: Values, marked: Sequence[str]) -> bool:
    """Whether refunds are off already, or people have the status without buying, as a subscription's."""
    roles = rows.roles
    is_net = roles.refunds is not None or roles.is_called(roles.revenue, words.NET)
    others = {label for label, sums in values.items() if sums.sales}.difference(marked)
    is_of_people = min(_idle_share(values, marked), _idle_share(values, others or marked)) > 0.5
    # A flag such as "buyer" may tell of earlier purchases, but "converted" cannot.
    is_of_people &= not roles.is_called(at, words.OF_THE_TEST)
    return is_of_people or (is_net and roles.is_called(at, words.REFUND))


def _question(rows: Rows, at: int, values: Values, marked: Sequence[str]) -> str:
    roles, name = rows.roles, rows.table.names[at]
    every = option("unpaid", f"{name}=")
    is_figure = all(map(_AMOUNT.fullmatch, marked)) and not roles.is_called(at, words.REFERENCE)
    if roles.is_called(at, words.REFUND) and is_figure and not roles.holds_dates(at):
        return (
            f"{quoted(name)} may hold refunded amounts. Take them off the revenue with "
            f"{option('unpaid', name)}, or leave it as it is with {every}."
        )
    rarest = sorted(marked, key=lambda label: values[label].sales)
    all_are_marked = len(marked) > 1 and len(marked) == sum(
        sums.sales > 0 for sums in values.values()
    )
    likely = [label for label in marked if fits(words.UNPAID, label)] or rarest[
        : len(rarest) - all_are_marked
    ]
    choice = f"{name}={','.join(likely)}"
    if len(likely) > _MOST_NAMED or roles.holds_dates(at):
        kept = [label for label, sums in values.items() if sums.sales and label not in likely]
        choice = f"{name}!={','.join('' if is_missing(label) else label for label in kept)}"
    return (
        f"Sales have {listed(rarest[:_MOST_NAMED])} as their {quoted(name)}, so some may not have been paid. "
        f"Name those that do not count, as in {option('unpaid', choice)}, or count all with {every}."
    )


def _chosen(rows: Rows, at: int, choice: Choice) -> list[str]:
    """The labels that the user named, or all the others."""
    known = [label for (label,) in rows.by(f"c{at}", where="true")]
    values = apart(choice.values, known)
    named = {folded(known[position(value, known, "unpaid")]) for value in values if value}
    if choice.is_negated:
        named |= MISSING if "" in values else set()
        return [label for label in known if folded(label) not in named]
    # To name one odd status is not to say that refunded sales count.
    if named and not any(fits(words.UNPAID, label) for label in named):
        named |= {folded(label) for label in known if fits(words.UNPAID, label)}
    return [label for label in known if folded(label) in named]


def _any_of(rows: Rows, at: int, labels: Iterable[str]) -> str:
    return f"coalesce({rows.means(f'c{at}', dict.fromkeys(labels, True), 'BOOLEAN')}, false)"


def _are_entries(rows: Rows, at: int, labels: Sequence[str]) -> bool:
    """Whether these rows take back sales that have rows of their own, as in a ledger."""
    if rows.roles.id is None or not labels:
        return False
    found = orders.twins(rows, _any_of(rows, at, labels))
    # Beside invoices or orders a credit is a row of its own, unless it is the sale's status.
    is_ledger = any(
        fits(words.INVOICE, own) or fits(words.PAID, own) for own in rows.values(f"c{at}")
    )
    is_ledger &= not rows.roles.is_called(at, words.STATUS)
    if is_ledger and all(fits(words.CREDIT, label) for label in labels):
        return 2 * found.with_sale >= found.marked
    if not found.marked or found.with_sale < 0.9 * found.marked:
        return False
    has_twins = found.with_twin >= max(_ENOUGH_TWINS, found.marked / 2) and found.usual_share < 0.2
    is_credit = is_ledger and all(map(_gives_credit, labels))
    return has_twins or is_credit or all(fits(words.A_REFUND, label) for label in labels)


def unpaid_sales(export: Export) -> Iterator[str]:
    """A sale that was refunded, cancelled or failed does not count. Its customer does."""
    rows, roles = export.sales, export.sales.roles
    # Credit notes go first, so that none is taken for a second sale.
    for at in sorted(
        roles.statuses, key=lambda at: not any(map(_gives_credit, rows.values(f"c{at}")))
    ):
        values, name = rows.values(f"c{at}"), rows.table.names[at]
        if (choice := roles.unpaid.get(at)) is not None:
            unpaid = [label for label in _chosen(rows, at, choice) if label in values]
        else:
            unpaid, is_plain = _marked(rows, at, values)
            if not unpaid or _is_irrelevant(rows, at, values, unpaid):
                continue
            # Without an id, nothing shows whether a negative row is the same refund again.
            is_blind = roles.id is None and rows.total(rows.kept).refunds
            if not is_plain or is_blind or any(values[label].refunds for label in unpaid):
                yield _question(rows, at, values, unpaid)
                continue
        # Where only negative rows are marked, they are what takes the sale back.
        if not (unpaid := [label for label in unpaid if values[label].sales]):
            export.steps.append(f"No sale is unpaid by its {quoted(name)}.")
        _settle(export, at, unpaid)
        if roles.says_converted(at):
            export.unconverted = sum(values[label].sales for label in unpaid)
    if roles.refunds is not None:
        export.unpaid_words.append(f"refund is in {quoted(rows.table.names[roles.refunds])}")


def returned_units(export: Export) -> Iterable[str]:
    """A row whose quantity is below 0 takes back a sale, even if its amount has no minus sign."""
    rows = export.sales
    if "returns_units" not in rows.keys or rows.roles.id is None:
        return []
    is_return = f"(returns_units AND NOT {rows.meanings['is_unpaid']})"
    below = rows.total(f"{rows.kept} AND {is_return}")
    # Amounts may have their signs already, and a ledger of stock counts every sale down.
    if (
        below.sales > below.refunds
        and 2 * (found := orders.twins(rows, is_return)).with_sale > found.marked
    ):
        rows.add_meaning("takes_back", is_return)
        name = quoted(rows.table.names[rows.roles.units or 0])
        export.steps.append(f"Rows whose {name} is below 0 are taken off the revenue.")
    return []


def _settle(export: Export, at: int, unpaid: Sequence[str]) -> None:
    """Say what the labels mean: a row that takes a sale back, a sale that was undone, or a mere attempt."""
    rows, name = export.sales, quoted(export.sales.table.names[at])
    entries = [label for label in unpaid if fits(words.REFUND, label) or _gives_credit(label)]
    entries = entries if _are_entries(rows, at, entries) else []
    if entries:
        rows.add_meaning("takes_back", _any_of(rows, at, entries))
        export.steps.append(f"Rows whose {name} is {listed(entries)} are taken off the revenue.")
    if unpaid := [label for label in unpaid if label not in entries]:
        is_reversal = rows.roles.is_called(at, words.REFUND, words.CANCELLATION)
        undone = [label for label in unpaid if is_reversal or fits(words.UNDONE, label)]
        # A row that takes a sale back may well call itself refunded.
        refunded = [label for label in unpaid if fits(words.REFUND, label)]
        spared = f"({rows.meanings['takes_back']} AND {_any_of(rows, at, refunded)})"
        for meaning, marked in (("is_unpaid", unpaid), ("is_undone", undone)):
            rows.add_meaning(meaning, f"({_any_of(rows, at, marked)} AND NOT {spared})")
        labels = merge(dict.fromkeys(unpaid, 1))[0] or ["missing"]
        export.unpaid_words.append(f"{name} is {listed(labels)}")
