"""A list of customers to whom rules are applied, read a run of rows at a time."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxregret.errors import InputError
from jaxregret.files.tables import features, ids
from jaxregret.files.tables.table import Table
from jaxregret.model.arrays import HostArray
from jaxregret.model.columns import Column
from jaxregret.model.customers import Feature
from jaxregret.model.names import ANSWERS, folded, is_missing

_CELLS_AT_ONCE = 2**21
_FEW_REPEATS = 0.01  # The share of the rows that may repeat a customer, and only get a note.


class Run(NamedTuple):
    """Consecutive rows: their features, their own columns, and the reason for each that is damaged."""

    values: dict[int, HostArray]
    is_whole: HostArray
    passed: dict[str, Any]
    faults: dict[int, str]


def _levels(column: Any, feature: Feature) -> HostArray:
    coded = column.dictionary_encode(null_encoding="encode")
    labels = coded.dictionary.to_pylist()
    if all(folded(level) in ANSWERS for level in feature.levels or ()):  # True, yes and 1 are one.
        spelled = {ANSWERS[folded(level)]: level for level in feature.levels or ()}
        labels = [spelled.get(ANSWERS.get(folded(label or ""), -1), label) for label in labels]
    places = np.where([is_missing(label) for label in labels], -1, np.arange(len(labels)))
    own = Column(feature.name, places[coded.indices.to_numpy()], [label or "" for label in labels])
    return own.coded_as(feature.levels or ())


class CustomerList:
    """Every row that holds anything is a customer."""

    def __init__(self, table: Table) -> None:
        self.table, self._rows = table, f"{table.cells} WHERE {table.has_content}"

    @cached_property
    def count(self) -> int:
        """Its rows. Counting them also finds out whether the file is regular."""
        who = ids.person(self.table) or "NULL"
        [(count, repeats)] = self.table.query(f"""
            SELECT count(*), count(who) - count(DISTINCT who)
            FROM (SELECT {who} AS who FROM {self._rows})""").fetchall()
        if not count:
            raise InputError("The list has no customers.")
        if repeats:
            fault = (
                f"{repeats:,} of its {count:,} rows repeat a customer, who could be mailed twice."
            )
            if repeats > _FEW_REPEATS * count:
                raise InputError(f"{fault} Keep one row for each.")
            self.table.notes.append(f"The list: {fault}")
        return int(count)

    def runs(self, wanted: Mapping[int, Feature], *, passing: bool) -> Iterator[Run]:
        """The features' values by their keys here and, if `passing`, all the table's columns."""
        table, done = self.table, 0
        places = {key: table.column(feature.name) for key, feature in wanted.items()}
        names = dict(enumerate(table.output_names())) if passing else {}
        selected = ["fault", *map(table.passed, names)]
        for key, at in places.items():
            is_label = wanted[key].levels is not None
            sql = table.text(at) if is_label else features.values_of(table, at, wanted[key])
            selected.append(f"{sql} AS f{key}")
        size = min(max(_CELLS_AT_ONCE // len(selected), 1), self.count)
        for batch in table.database.sql(
            f"SELECT {', '.join(selected)} FROM {self._rows}"
        ).to_arrow_reader(size):
            is_whole = batch["fault"].is_null().to_numpy(zero_copy_only=False)
            faults = {
                at: f"row {done + at + 1}: The row {batch['fault'][at].as_py()}."
                for at in np.flatnonzero(~is_whole).tolist()
            }
            values = {
                key: batch[f"f{key}"].to_numpy(zero_copy_only=False)
                if feature.levels is None
                else _levels(batch[f"f{key}"], feature)
                for key, feature in wanted.items()
            }
            done += len(batch)
            yield Run(
                values, is_whole, {name: batch[f"c{at}"] for at, name in names.items()}, faults
            )
