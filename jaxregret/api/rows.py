"""Results with a row for each campaign, segment or point of a grid."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

from jaxregret.api.options import output_path
from jaxregret.api.results import Tabular
from jaxregret.caller import caller, option
from jaxregret.errors import InputError
from jaxregret.files.opening import PathLike
from jaxregret.files.writing import table_writer
from jaxregret.model.columns import Columns
from jaxregret.report.display import MOST_ROWS, Display
from jaxregret.report.rows import Piece

Item = TypeVar("Item")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Rows(Tabular):
    """Rows in the input's order. `unanswered` of them have no answer, and their `status` says why.

    Rows that went to an `output` are not kept, so that memory does not grow with them.
    """

    unanswered: int
    _count: int
    _kept: Sequence[Columns] | None

    def __len__(self) -> int:
        return self._count

    def _parts(self) -> Sequence[Columns]:
        if self._kept is None:
            raise InputError(f"The rows went to {option('output')}, and were not kept.")
        return self._kept

    def _display(self) -> Display:
        title = f"{len(self):,} row{'' if len(self) == 1 else 's'}"
        if self.unanswered:
            title += f", {self.unanswered:,} without an answer"
        if self._kept is None:
            return Display(f"Wrote {title}.", [], self.notes)
        title += f". The first {MOST_ROWS}:" if len(self) > MOST_ROWS else "."
        return Display(title, self._first_rows(), self.notes)


def gather(pieces: Iterable[Piece], total: int | None, output: PathLike | None) -> dict[str, Any]:
    """Keep the rows or write them, and give the fields of their `Rows`."""
    kept: list[Columns] = []
    count, unanswered, notes = 0, 0, dict[str, None]()
    with (
        nullcontext(kept.append)
        if output is None
        else table_writer(output_path(output, "output")) as append,
        caller().progress("Deciding", total) as advance,
        # Tables are written beside the arithmetic, by libraries that release the GIL.
        ThreadPoolExecutor(1) as writer,
    ):
        written = writer.submit(lambda: None)
        for piece in pieces:
            written.result()
            written = writer.submit(copy_context().run, append, piece.columns)
            count, unanswered = count + piece.rows, unanswered + piece.unanswered
            notes |= dict.fromkeys(piece.notes)
            advance(piece.rows)
        written.result()
    return {
        "notes": tuple(notes),
        "unanswered": unanswered,
        "_count": count,
        "_kept": kept if output is None else None,
    }


def read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, each made while the one before is being used."""
    context = copy_context()

    def fetch() -> Item | None:
        return context.run(lambda: next(items, None))

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(fetch)
        while (item := coming.result()) is not None:
            coming = reader.submit(fetch)
            yield item
