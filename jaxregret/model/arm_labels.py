"""What the labels in a column of arms mean: which is the control, and which are no arms at all."""

import re
from collections.abc import Mapping, Sequence

from jaxregret.caller import Placeholder, option
from jaxregret.errors import InputError, listed
from jaxregret.model.names import at_positions, plain, position

TOTALS = re.compile(r"(grand |sub-?)?totals?:?|(sum|summe|gesamt|somme):?", re.IGNORECASE)
FEWEST_NON_BUYERS = 0.02  # Below this share, the rows look like orders with a few free ones.

# The second kind counts only where no arm has a name of the first.
_CONTROL_NAMES = (
    "control controlgroup ctrl holdout baseline noemail nomail none untreated".split(),
    "a groupa 0 false no".split(),
)
_FOOTER = re.compile(rf".*\s(sub)?total|(average|mean|count):?|{TOTALS.pattern}", re.IGNORECASE)
_NO_LABEL = {"null", "na", "nan"}
_STRAY_ROWS, _STRAY_SHARE = 2, 0.01  # An arm this small, beside the largest, is a slip or a footer.


def control_first(names: Sequence[str], given: str | None) -> list[int]:
    """The arms' order, which begins with the one that the user named or that is plainly the control."""
    if len(names) < 2:
        raise InputError(
            f"A decision needs two arms, but the table has only {listed(names) or 'a header'}."
        )
    for usual in _CONTROL_NAMES:
        if found := [at for at, name in enumerate(names) if plain(name) in usual]:
            break
    if given is not None:
        found = [position(given, names, "control")]
    if len(found) != 1:
        raise InputError(
            f"Name the control arm with {option('control')}. The candidates are {listed(names)}."
        )
    return [*found, *(at for at in range(len(names)) if at not in found)]


def false_arm(
    names: Sequence[str], sizes: Sequence[float], revenues: Sequence[float], everything: float
) -> tuple[int, str] | None:
    """A total, placeholder or slip among the arms, and what its rows do wrong. It could win."""
    for arm, (name, size, revenue) in enumerate(zip(names, sizes, revenues, strict=True)):
        is_sum = (
            size == 1 and len(sizes) > 2 and revenue > 0 and abs(2 * revenue - everything) < 0.01
        )
        if is_sum or (_FOOTER.fullmatch(name) and size < len(sizes)):
            return arm, "is a totals row. Delete it"
        if plain(name) in _NO_LABEL:
            return arm, "has a placeholder for its arm"
        if size <= min(_STRAY_ROWS, _STRAY_SHARE * max(sizes)):
            return arm, "has an arm that hardly any other row has. Mend or delete it"
    return None


def only_orders(names: Sequence[str]) -> InputError:
    """The question for rows among which hardly any is without an amount."""
    example = option("customers", dict.fromkeys(names, Placeholder("N")))
    return InputError(
        "Everyone in this table bought, or nearly so, and it may list orders only. "
        f"Give each arm's number of customers, buyers or not: {example}."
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
                f"{option('customers')} gives {listed([name])} {stated[at]:,.0f} customers, "
                f"but the table has {seen[at]:,.0f} in that arm."
            )
    return [stated[at] for at in range(len(names))]
