"""A column of numbers or dates, cut into groups of equally many customers."""

import re
from typing import NamedTuple

from jaxregret.caller import option
from jaxregret.errors import InputError, quoted
from jaxregret.files.tables.table import Table
from jaxregret.model.customers import Feature

_MOST_GROUPS = 100
_CUT = re.compile(r"(?P<column>.+):\s*(?P<groups>\d+)", re.DOTALL)


class Groups(NamedTuple):
    """SQL for each row's group, which is NULL without a value, and the groups' labels."""

    sql: str
    labels: list[str]


def column_and_groups(table: Table, text: str) -> tuple[str, int | None]:
    """`history:5` as a column's name and a number of groups, unless that is itself a column's name."""
    if text in table.names or not (found := _CUT.fullmatch(text)):
        return text, None
    if not 2 <= (groups := int(found["groups"][:9])) <= _MOST_GROUPS:
        raise InputError(
            f"{option('by')} is {quoted(text)}, but a number is cut into 2 to {_MOST_GROUPS} groups."
        )
    return found["column"].strip(), groups


def cut(table: Table, feature: Feature, value: str, customers: str, groups: int) -> Groups:
    """`value` is SQL for a row's figure, and `customers` a query of each customer's, as `x`.

    Equal values stay together, so there may be fewer groups, and less equal ones.
    """
    values = f"{table.cells}_cut"
    table.store(
        values, f"SELECT x, count(*) AS n FROM ({customers}) WHERE x IS NOT NULL GROUP BY x"
    )
    nearest = (f"arg_min(x, (abs(below - {at / groups}), x))" for at in range(1, groups))
    [found] = table.query(f"""
        SELECT {", ".join(nearest)}
        FROM (SELECT x, sum(n) OVER (ORDER BY x) / sum(n) OVER () AS below FROM {values})
        WHERE below < 1""").fetchall()
    edges = ["inf", *map(repr, set(found) - {None})]
    place = " + ".join(f"(x > '{edge}'::DOUBLE)::INTEGER" for edge in edges)
    ranges = table.query(f"SELECT min(x), max(x) FROM {values} GROUP BY {place} ORDER BY 1")
    labels = [" to ".join(dict.fromkeys(map(feature.written, ends))) for ends in ranges.fetchall()]
    return Groups(f"list_transform([{value}], lambda x: {place})[1]", labels)
