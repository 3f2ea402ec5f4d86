"""What the labels in a column of arms mean: which is the control, and which are no arms at all."""

import re
from collections.abc import Mapping, Sequence

from jaxregret.caller import Placeholder, option
from jaxregret.errors import InputError, listed, quoted
from jaxregret.model.names import at_positions, folded, is_missing, plain, position

TOTALS = re.compile(r"(grand |sub-?)?totals?:?|(sum|summe|gesamt|somme):?", re.IGNORECASE)
# Above these shares of buyers, rows may be orders of which a few were free or cancelled. Arms of
# different sizes make that likelier.
MOST_BUYERS, _MOST_IF_UNEVEN, _UNEVEN = 0.9, 0.75, 1.25

# The second kind counts only where no arm has a name of the first, or a word that marks a control.
_CONTROL_NAMES = (
    "control controlgroup ctrl holdout baseline noemail nomail none untreated".split(),
    "a groupa 0 false no".split(),
)
_CONTROL_WORD = re.compile(
    r"(?<!\bno.)(?<!\bno[nt].)(?<!\bvs.)"
    r"\b(control|ctrl|hold.?out|baseline|original|default|kontroll\w*|témoin|контроль\w*)\b"
)
_FOOTER = re.compile(rf".*\s(sub)?total|(average|mean|count):?|{TOTALS.pattern}", re.IGNORECASE)
_NO_ACTION = re.compile(
    "not(set|assigned|enrolled|exposed|bucketed|in(test|experiment))|un(assigned|defined|known|set)"
    "|noarm|no(variant|group)|excluded|ineligible|multiple"
)
# What a flag says when it is off, and when it is on.
_SWITCHES = {"false": "true", "off": "on", "disabled": "enabled"}
_MARKS_THE_CONTROL = re.compile(
    "(is|in|was)?(global)?(holdout|heldout|control|suppressed)(group|flag)?"
)
_STRAY_ROWS, _STRAY_SHARE = 2, 0.01  # An arm this small, beside the largest, is a slip or a footer.


def is_control(label: str, given: str | None) -> bool:
    """Whether a label is the control that the user named or, with none named, plainly a control."""
    return plain(label) in _CONTROL_NAMES[0] if given is None else folded(label) == folded(given)


def actions_among(labels: Sequence[str], control: str | None) -> list[str]:
    """The labels that stand for something that can be done, as `(not set)` does not."""
    known = set(map(plain, labels))
    is_own = {label: control is not None and is_control(label, control) for label in labels}
    outside = {"-1"} if len(labels) > 2 else set()
    named = [
        label
        for label in labels
        if is_own[label]
        or not (is_missing(label) or label in outside or _NO_ACTION.fullmatch(plain(label)))
    ]
    # Beside two real arms, a lone "false" marks those for whom the test was switched off.
    real = [
        label
        for label in named
        if is_own[label] or plain(label) not in _SWITCHES or _SWITCHES[plain(label)] in known
    ]
    has_control = control is not None or any(
        plain(name) in usual for usual in _CONTROL_NAMES for name in real
    )
    return real if len(real) > 1 and has_control else named


def control_first(names: Sequence[str], given: str | None, header: str = "") -> list[int]:
    """The arms' order, which begins with the one that the user named or that is plainly the control."""
    if len(names) < 2:
        raise InputError(
            f"A decision needs two arms, but the table has {'only ' + listed(names) if names else 'none'}."
        )
    # Under a header such as "is_holdout" it is the other way round, and under "test_control" unclear.
    by_header = _CONTROL_NAMES[1]
    if re.search("hold|heldout|control|ctrl|suppress|exclu", plain(header)):
        by_header = ["1", "true", "yes", "y"] if _MARKS_THE_CONTROL.fullmatch(plain(header)) else []
    found = (
        [at for at, name in enumerate(names) if plain(name) in _CONTROL_NAMES[0]]
        or [
            at
            for at, name in enumerate(names)
            if _CONTROL_WORD.search(folded(name).replace("_", " "))
        ]
        or [at for at, name in enumerate(names) if plain(name) in by_header]
    )
    if given is not None:
        found = [position(given, names, "control")]
    if len(found) != 1:
        raise InputError(
            f"Name the control arm with {option('control')}. The candidates are {listed(names)}."
        )
    return [*found, *(at for at in range(len(names)) if at not in found)]


def false_arm(
    names: Sequence[str], sizes: Sequence[float], revenues: Sequence[float], rows: Sequence[float]
) -> tuple[int, str] | None:
    """A total or a slip among the arms, and what its rows do wrong. It could win."""
    for arm, (name, size, revenue) in enumerate(zip(names, sizes, revenues, strict=True)):
        has_half = len(sizes) > 2 and revenue > 0 and abs(2 * revenue - sum(revenues)) < 0.01
        is_sum = has_half and (size == 1 or (2 * size == sum(sizes) and rows[arm] < size))
        if is_sum or (_FOOTER.fullmatch(name) and rows[arm] < max(len(sizes), size)):
            return arm, "is a totals row. Delete it"
        twin = max(n for other, n in zip(names, sizes, strict=True) if plain(other) == plain(name))
        is_alone = size == 1 and len(sizes) > 2 and sorted(sizes)[1] >= 5
        if size <= min(_STRAY_ROWS, _STRAY_SHARE * max(sizes)) or is_alone or 10 * size < twin:
            return arm, "has an arm that hardly any other row has. Mend or delete it"
    return None


def looks_like_orders(sizes: Sequence[float], idle: float) -> bool:
    """Whether arms of these sizes have too few customers without an amount."""
    most = _MOST_IF_UNEVEN if max(sizes) > _UNEVEN * min(sizes) + 10 else MOST_BUYERS
    return sum(sizes) - idle > most * sum(sizes)


def only_orders(names: Sequence[str], column: str | None = None) -> str:
    """The question for such arms. A table's amounts are in `column`."""
    example = option("customers", dict.fromkeys(names, Placeholder("N")))
    others = (
        f" Or give the table of who was assigned, with this one as {option('orders')}. If the rows are "
        f"totals, name their {option('count')}. If {quoted(column)} is not what each paid, name the "
        f"{option('revenue')}."
    )
    return (
        "Everyone in this table bought, or nearly so, and it may list orders only. Give each arm's "
        f"number of customers, buyers or not: {example}.{'' if column is None else others}"
    )


def stated_sizes(
    customers: Mapping[str, float], names: Sequence[str], seen: Sequence[float]
) -> list[float]:
    """Each arm's size as the user gave it, which must cover the customers `seen` in its rows."""
    stated = at_positions(customers, names, "customers")
    if missing := [name for at, name in enumerate(names) if at not in stated]:
        raise InputError(f"{option('customers')} gives no figure for {listed(missing)}.")
    for at, name in enumerate(names):
        if stated[at] < seen[at]:
            raise InputError(
                f"{option('customers')} gives {quoted(name)} {stated[at]:,.0f} customers, "
                f"but the table has {seen[at]:,.0f} in that arm."
            )
    return [stated[at] for at in range(len(names))]
