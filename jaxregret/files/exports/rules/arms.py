"""Which test is meant, which of its labels are arms, and which is the control?"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.exports.export import Export
from jaxregret.files.exports.layout import apart
from jaxregret.files.exports.rows import Rows
from jaxregret.files.exports.sales import BLANK_ARM, OTHER_ARM, UNASSIGNED
from jaxregret.model import arm_labels
from jaxregret.model.names import folded, is_missing, merge, position
from jaxregret.model.rules import MOST_ARMS

_MOST_SEGMENT_VALUES = 1000
_MOST_SPELLINGS = 20_000


def _spellings(rows: Rows, column: int, most: int) -> dict[str | None, int]:
    if rows.distinct(f"c{column}") > _MOST_SPELLINGS:
        raise _too_many(rows, column, most)
    return {label: sums.rows for label, sums in rows.values(f"c{column}").items()}


def _too_many(rows: Rows, column: int, most: int) -> InputError:
    name = rows.table.names[column]
    can_be_cut = column in rows.roles.by and rows.roles.as_figures(column)
    advice = f" Cut it into five groups with {option('by', f'{name}:5')}." if can_be_cut else ""
    return InputError(
        f"The column {quoted(name)} has more than the limit of {most:,} "
        f"different values: {listed(rows.roles.examples(column, 5))}, ...{advice}"
    )


def one_test(export: Export) -> Iterator[str]:
    """The rows are those of one test, or each test is decided by itself."""
    for rows in export.tables:
        roles = rows.roles
        for at in roles.tests:
            if at in (*roles.by, roles.strata) or rows.distinct(f"c{at}") > _MOST_SPELLINGS:
                continue
            arms = defaultdict(set)
            for test, arm in rows.by(f"c{at}", "0" if roles.arm is None else f"c{roles.arm}"):
                if not is_missing(test):
                    arms[folded(test)].add(folded(arm))
            # A column that only repeats the arm tells no tests apart.
            if len(arms) > 1 and (roles.arm is None or max(map(len, arms.values())) > 1):
                export.holds_several_tests, name = True, rows.table.names[at]
                yield (
                    f"{quoted(name)} shows several tests: {listed(arms)}. Choose one with "
                    f"{option('where', f'{name}={next(iter(arms))}')}, decide each with "
                    f"{option('by', name)}, or take them as parts of one with {option('strata', name)}."
                )
                return


def compared_arms(export: Export) -> Iterable[str]:
    """The arms are the labels that the user chose, or all that stand for an action."""
    layout, people = export.layout, export.people
    columns = [(rows, rows.roles.arm) for rows in export.tables if rows.roles.arm is not None]
    if people.roles.arm is None:
        return ()
    spellings = [_spellings(rows, at, MOST_ARMS) for rows, at in columns]
    labels = merge(spellings[0], missing={""})[0]
    if layout.arms:
        places = {position(name, labels, "arms") for name in apart(layout.arms, labels)}
        names = [labels[at] for at in sorted(places)]
    else:
        names = arm_labels.actions_among(labels, layout.control)
    if len(names) > MOST_ARMS:
        raise _too_many(people, people.roles.arm, MOST_ARMS)
    actions = set(map(folded, arm_labels.actions_among(labels, layout.control)))
    bits = dict.fromkeys(map(folded, labels), UNASSIGNED) | dict.fromkeys(actions, OTHER_ARM)
    bits |= {folded(label): BLANK_ARM for label in ("", *labels) if is_missing(label)}
    bits |= {folded(name): 1 << at for at, name in enumerate(names)}
    for (rows, at), own in zip(columns, spellings, strict=True):
        known = {text or "": bits.get(folded(text or ""), 0) for text in own}
        rows.meanings["arms"] = rows.means(f"c{at}", known, "BIGINT")
    export.unassigned = [label for label in labels if bits[folded(label)] == UNASSIGNED]
    if len(names) > 1:
        export.arms, export.order = names, range(len(names))
    header = people.table.names[people.roles.arm]
    export.order = arm_labels.control_first(names, layout.control, header)
    return ()


def segments(export: Export) -> Iterator[str]:
    """Each combination of the chosen columns' labels is a segment. A blank is the last label."""
    rows, segment = export.people, "0::BIGINT"
    for at in rows.roles.by:
        if at in rows.groups:
            names, code = rows.groups[at].labels, f"g{at}"
        else:
            names, codes = merge(_spellings(rows, at, _MOST_SEGMENT_VALUES), missing={""})
            if len(names) > _MOST_SEGMENT_VALUES:
                raise _too_many(rows, at, _MOST_SEGMENT_VALUES)
            code = rows.means(f"c{at}", codes, "BIGINT")
        code = f"coalesce({code}, {len(names)})"
        segment = rows.meanings["segment"] = f"({segment}) * {len(names) + 1} + {code}"
        export.segments.append([*names, ""])
        if at in rows.roles.tests and export.sales is rows:
            rows.meanings["test"] = code  # A customer may be in one arm of each test.
    if math.prod(map(len, export.segments)) > 2**62:
        yield f"The columns in {option('by')} make too many segments."
