"""Text files and workbooks as rows of cells: the encoding, the separator and the header row."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, quoted
from jaxregret.model.arm_labels import TOTALS

SAMPLE_ROWS = 200
_SEPARATORS = "\t;|,"  # On a tie the earlier wins, since commas also stand inside numbers.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_BLOCK = 2**16
_NO_VALUE = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v></v>)?</c>')
_LARGEST_WORKBOOK = 2**31  # Bytes once unpacked. Excel's million rows stay well below.


class Row(NamedTuple):
    """A row that is not empty, and the line on which it ends."""

    line: int
    cells: list[str]


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    return (Row(line, cells) for line, cells in rows if "".join(cells).strip())


def encoding_of(path: Path) -> str:
    """The text's encoding, judged where it first leaves ASCII."""
    import chardet

    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), None)
    if sample is None:
        return "utf-8"
    return (chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8").lower()


def text_rows(path: Path, encoding: str, separator: str) -> Iterator[Row]:
    """Every row of a text table."""
    with path.open(encoding=encoding, newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        line = 0
        try:
            for cells in reader:
                line = reader.line_num
                if "".join(cells).strip():
                    yield Row(line, cells)
        except csv.Error as error:
            raise InputError(
                f"Line {line + 1} has a quote out of place, or is damaged: {error}."
            ) from None
        except UnicodeError:
            raise InputError(
                f"Somewhere after line {line} the text is not {encoding}. Save it as UTF-8."
            ) from None


def separator_of(path: Path, encoding: str) -> str:
    """The separator that cuts the most of the first rows into equally many cells."""
    with path.open(encoding=encoding, errors="replace", newline="") as file:
        lines = list(islice(iter(partial(file.readline, _BLOCK), ""), SAMPLE_ROWS))

    def agreement(separator: str) -> int:
        try:
            widths = Counter(len(cells) for cells in csv.reader(lines, delimiter=separator))
        except csv.Error:
            return 0
        return max((rows for width, rows in widths.items() if width > 1), default=0)

    return max(_SEPARATORS, key=agreement)


def is_totals(cells: list[str]) -> bool:
    """Whether a row calls itself a total."""
    return bool(TOTALS.fullmatch(next((cell.strip() for cell in cells if cell.strip()), "")))


def ends_in_totals(path: Path, separator: str) -> bool:
    """Whether a totals row stands near the end of a large UTF-8 file."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _BLOCK))
        lines = file.read().decode(errors="replace").replace('"', "").splitlines()
    return any(is_totals(line.split(separator)) for line in lines[-20:])


def workbook_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    """Every row of the named sheet, or of the only one that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_WORKBOOK:
                raise InputError(
                    "The workbook unpacks to more than the limit of 2 GiB. Save it as CSV."
                )
            if any(
                _uncalculated(archive, name) for name in archive.namelist() if "worksheets/" in name
            ):
                raise InputError(
                    "The workbook has formulas that were never calculated. Open it and save it "
                    "again."
                )
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in workbook.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"The workbook cannot be read: {error}.") from None
    filled = [name for name, cells in sheets.items() if cells.height]
    chosen = (
        filled
        if sheet is None
        else [name for name in filled if name.casefold() == sheet.casefold()]
    )
    if len(chosen) != 1:
        wanted = "Name one" if sheet is None else f"None is called {quoted(sheet)}. Name one"
        raise InputError(
            f"The workbook has data on the sheets {listed(filled) or '(none)'}. {wanted} with "
            f"{option('sheet')}."
        )
    rows: Iterable[Any] = sheets[chosen[0]].iter_rows(preserve_errors=True)
    return _filled((line, [as_text(cell) for cell in cells]) for line, cells in enumerate(rows, 1))


def _uncalculated(archive: zipfile.ZipFile, name: str) -> bool:
    """Whether a sheet has a formula without a value, which would read as an empty cell."""
    with archive.open(name) as sheet:
        return any(map(_NO_VALUE.search, iter(partial(sheet.read, 2**24), b"")))


def as_text(cell: object) -> str:
    """A workbook's cell as the text that it stands for."""
    if not isinstance(cell, float):
        return str(getattr(cell, "value", cell))  # A formula's error stays visible, as #DIV/0!.
    text = repr(cell).removesuffix(".0")
    # A fourth decimal keeps a true number such as 1.234 from looking like a thousand.
    return f"{text}0" if text[-4:-3] == "." else text


def header_of(sample: list[Row]) -> Row:
    """The first row that names every column in use. Rows above it are titles.

    The first column may go unnamed, as an exported index does.
    """
    if not sample:
        raise InputError("The file is empty.")

    def used(row: Row) -> set[int]:
        return {at for at, cell in enumerate(row.cells) if cell.strip()}

    body = sample[len(sample) // 2 :]
    counts = Counter(at for row in body for at in used(row))
    usual = {at for at, rows in counts.items() if 2 * rows > len(body)}
    for row, following in pairwise([*sample, sample[-1]]):
        # A title as wide as the table shows by the gap below it, and a next row with no figure.
        figures = [
            any(c.isdigit() for c in "".join(other.cells)) for other in (following, sample[-1])
        ]
        is_title = (
            following.line > row.line + 1 and figures == [False, True] and used(following) >= usual
        )
        if used(row) >= usual - {0} and len(used(row)) >= min(2, len(usual)) and not is_title:
            return row
    return sample[0]
