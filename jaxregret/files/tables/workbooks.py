"""One sheet of a workbook as rows of cells."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from jaxregret.caller import option
from jaxregret.errors import InputError, listed, quoted
from jaxregret.files.tables.grids import Row, as_text

_LARGEST = 2**31  # Bytes once unpacked. Excel's million rows stay well below.
_INDEX, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_WORKBOOK_PARTS = frozenset([_INDEX, "xl/workbook.bin", "content.xml"])  # Of xlsx, xlsb and ods.
_FORMULA = rb'<c (?![^>]*t="str")[^>]*><f[^<]*</f>'
_NO_VALUE = rb"(<v ?/>|<v></v>)?</c>"
# A program that cannot calculate stores 0, and asks the next one to do so.
_WANTS_CALCULATING = re.compile(rb'fullCalcOnLoad="(1|true)"')


class Sheet(NamedTuple):
    """A sheet's cells, and the blocks in it that are merged down several rows."""

    cells: Any
    merged: list[tuple[tuple[int, int], tuple[int, int]]]

    @property
    def merged_columns(self) -> set[int]:
        """The columns in which a value stands for several rows."""
        return {column - self.cells.start[1] for (_, column), _ in self.merged}

    def rows(self) -> Iterator[Row]:
        """Every row that holds anything. A merged value stands in each row that it spans."""
        spanned = {
            (row, column - self.cells.start[1])
            for (top, column), (bottom, _) in self.merged
            for row in range(top + 1, min(bottom, self.cells.end[0]) + 1)
        }
        above: list[str] = []
        for row, cells in enumerate(self.cells.iter_rows(preserve_errors=True)):
            own = list(map(as_text, cells))
            above = [above[at] if (row, at) in spanned else cell for at, cell in enumerate(own)]
            if "".join(own).strip():
                yield Row(row + 1, above)


def open_sheet(path: Path, wanted: str | None, keyword: str) -> Sheet:
    """The named sheet, or the only one that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST:
                raise InputError(
                    "The workbook unpacks to more than the limit of 2 GiB. Save it as CSV."
                )
            if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
                raise InputError("The file is a zip archive, and no workbook. Unpack it first.")
            is_xlsx = _INDEX in archive.namelist()
            name, cells = _chosen(CalamineWorkbook.from_filelike(file), wanted, keyword, is_xlsx)
            if _is_uncalculated(archive, name):
                raise InputError(
                    "The workbook has formulas that were never calculated. Open it and save it "
                    "again."
                )
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        hint = "" if wanted else f" If that is another sheet, choose one with {option(keyword)}."
        raise InputError(f"The workbook cannot be read: {error}.{hint}") from None
    return Sheet(cells, [at for at in cells.merged_cell_ranges or () if at[0][0] < at[1][0]])


def _chosen(workbook: Any, wanted: str | None, keyword: str, is_xlsx: bool) -> tuple[str, Any]:
    names = workbook.sheet_names
    matching = [name for name in names if wanted is None or name.casefold() == wanted.casefold()]
    sheets = {
        name: workbook.get_sheet_by_name(name, load_merged_cells=is_xlsx) for name in matching
    }
    filled = {name: cells for name, cells in sheets.items() if cells.height}
    if len(filled) == 1:
        return filled.popitem()
    found = (
        f"The workbook has data on the sheets {listed(filled) or '(none)'}."
        if wanted is None
        else f"The workbook has the sheets {listed(names)}, and no data on {quoted(wanted)}."
    )
    raise InputError(f"{found} Name one with {option(keyword)}.")


def _is_uncalculated(archive: zipfile.ZipFile, name: str) -> bool:
    """Whether the sheet has a formula without its value, which would read as empty or as 0."""
    parts = archive.namelist()
    if not {_INDEX, _LINKS} <= set(parts):
        return False
    index = archive.read(_INDEX)
    links = {
        value
        for sheet in ElementTree.fromstring(index).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if sheet.get("name") == name and key.endswith("}id")
    }
    targets = tuple(
        link.get("Target", "").lstrip("/")
        for link in ElementTree.fromstring(archive.read(_LINKS))
        if link.get("Id") in links
    )
    value = b"(<v>0</v></c>|%b)" % _NO_VALUE if _WANTS_CALCULATING.search(index) else _NO_VALUE
    for part in (part for part in parts if part.endswith(targets)):
        with archive.open(part) as sheet:
            blocks = iter(partial(sheet.read, 2**24), b"")
            if any(re.search(_FORMULA + value, block) for block in blocks):
                return True
    return False
