"""Ids in any table: which columns hold them, and which cells are the same one."""

import re

from jaxregret.files.tables.table import Table, sql_list
from jaxregret.model.names import MISSING, plain

ID_COLUMNS = """id user customer visitor user_id customer_id visitor_id client_id member_id
    subscriber_id account_id""".split()
# These count where no column has one of the names above.
OTHER_ID_COLUMNS = """contact_id person_id profile_id lead_id recipient_id buyer_id shopper_id
    cust_id customer_no customer_number customer_key user_key uid user_uuid user_pseudo_id
    distinct_id household_id household_key anonymous_id cookie_id device_id""".split()
EMAIL_COLUMNS = """email email_address customer_email user_email contact_email
    subscriber_email""".split()
USUAL_COLUMNS = [*ID_COLUMNS, *OTHER_ID_COLUMNS, *EMAIL_COLUMNS]

_ROW_NAMES = ["", "rownames", "row", "index", "unnamed0", "name"]
_ID_ENDING = re.compile(r".*([\W_](?i:id)|[a-z](Id|ID))")
_NO_ID = sql_list({*MISSING, "none", "undefined", "(not set)", "-"})
_UUID = "-".join("_" * length for length in (8, 4, 4, 4, 12))
_EXACT_BELOW = {"FLOAT": 2**24, "DOUBLE": 2**53}


def is_id(name: str) -> bool:
    """Whether a header names a row rather than describes it."""
    usual = [*_ROW_NAMES, *USUAL_COLUMNS]
    return plain(name) in map(plain, usual) or bool(_ID_ENDING.fullmatch(name))


def person(table: Table) -> str | None:
    """SQL for a number that tells persons apart by all their usual ids. It is NULL without any."""
    columns = table.matching(
        own for own in USUAL_COLUMNS if not own.startswith(("account", "household"))
    )
    keys = ", ".join(f"({key(table, at, as_text=True)})" for at in columns)
    return f"CASE WHEN coalesce({keys}) IS NOT NULL THEN hash({keys}) END" if keys else None


def is_integer(table: Table, column: int) -> bool:
    """Whether a column's type is one of whole numbers."""
    return table.numeric[column] and "INT" in table.types[column]


def key(table: Table, column: int, *, as_text: bool = False) -> str:
    """SQL for a row's id. It is NULL where the id is missing, or has lost digits as `1.2E+15` has.

    `7.0` is `7`, and case does not count in an e-mail address or a UUID. All else does: `007` is
    not `7`, and `aB3x` is not `Ab3X`.
    """
    cell = table.text(column)
    if is_integer(table, column):
        return cell if as_text else f"c{column}"
    if limit := _EXACT_BELOW.get(table.types[column]):
        whole = f"CASE WHEN c{column} = floor(c{column}) THEN c{column}::BIGINT::VARCHAR END"
        return f"CASE WHEN abs(c{column}) < {limit} THEN coalesce({whole}, {cell}) END"
    text = table.trimmed(column)
    # The first lines pass the commonest ids at little cost.
    return rf"""CASE
        WHEN strlen({cell}) = 36 AND {cell} LIKE '{_UUID}' THEN lower({cell})
        WHEN strlen({cell}) = floor(log10(TRY_CAST({cell} AS UBIGINT) + 0.5::DOUBLE)) + 1 THEN {cell}
        WHEN regexp_full_match({cell}, '[0-9A-Za-z_]*[0-9][0-9A-Za-z_]*') THEN {cell}
        WHEN contains({cell}, '@') OR {text} LIKE '{_UUID}' THEN lower({text})
        WHEN lower({text}) IN {_NO_ID} OR regexp_full_match({text}, '\d([.,]\d+)?[eE]\+\d+') THEN NULL
        ELSE regexp_replace({text}, '^(-?\d+)[.,]0{{1,2}}$', '\1') END"""
