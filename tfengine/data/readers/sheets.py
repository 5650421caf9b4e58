"""Reads the rows of a workbook's sheet as text, much as a spreadsheet would save them as CSV."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.parsers import expat

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape

from tfengine.core.errors import UsageError
from tfengine.data.readers.binary import reporting_damage
from tfengine.data.readers.cells import Record, Unusable
from tfengine.data.readers.head import MAX_COLUMNS
from tfengine.data.readers.limits import MAX_LINE_CHARACTERS, check_file
from tfengine.data.readers.typed import plain

_LAST_ROW, _LAST_COLUMN = 1_048_576, 16_384  # of any spreadsheet


def sheet_records(sheet: Any, file: str, awaits_results: bool) -> Iterator[Record]:
    """Yields each row that is not empty. A row has no empty cells at its end.

    A workbook that `awaits_results` asks for its formulas to be computed when it is opened.
    """
    survey = _Survey(sheet, file)
    # Some libraries store 0 for each formula that they cannot compute.
    uncomputed = survey.zeros if awaits_results and not survey.has_results else set()
    uncomputed |= survey.without_result
    unpacked, stored = 0, Path(file).stat().st_size
    merged: dict[int, tuple[int, str]] = {}  # by column: the last row, and the text
    for number, row in _numbered_rows(sheet, file):
        cells = [
            _uncomputed(number, column) if (number, column) in uncomputed else _text_of(cell)
            for column, cell in enumerate(row[: survey.width], start=1)
        ]
        while cells and not (cells[-1].strip() or isinstance(cells[-1], Unusable)):
            cells.pop()
        if not cells:
            continue
        merged = {column: merge for column, merge in merged.items() if merge[0] >= number}
        for column, (_, text) in merged.items():
            cells += [""] * (column - len(cells))
            cells[column - 1] = text
        for column, last in survey.merges.get(number, ()):
            if column <= len(cells):
                merged[column] = last, cells[column - 1]
        if (length := sum(map(len, cells))) > MAX_LINE_CHARACTERS:
            raise UsageError(
                f"{file}:{number}: this row is longer than the limit of {MAX_LINE_CHARACTERS:,} "
                "characters; put one example in each row"
            )
        # One stored text may stand in every cell.
        check_file(f"{file}:{number}", unpacked := unpacked + length, stored)
        yield Record(number, cells)


def _numbered_rows(sheet: Any, file: str) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some programs store a wrong size.
    rows = iter(sheet.iter_rows())
    for number in itertools.count(1):
        # openpyxl warns of what it would lose in saving, such as data validation.
        with (
            reporting_damage(f"{file}:{number}", f"the sheet {sheet.title!r}, from this row on,"),
            warnings.catch_warnings(action="ignore"),
        ):
            row = next(rows, None)
        if row is None:
            return
        yield number, row


def _text_of(cell: Any) -> str:
    value = plain(cell.value)
    if cell.data_type == "e" and value not in (None, "#N/A"):  # That one is a missing value.
        return Unusable(value, f"the cell {cell.coordinate} holds the error {value!r}; mend it")
    if isinstance(value, str) and "_x" in value:  # A carriage return is stored as _x000D_.
        return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _uncomputed(row: int, column: int) -> Unusable:
    return Unusable(
        "",
        f"the cell {get_column_letter(column)}{row} holds a formula whose result is not stored; "
        "open the file in a spreadsheet and save it, or store the cell as text",
    )


class _Survey:
    """Finds what openpyxl does not tell while it streams: merged cells, and missing results."""

    def __init__(self, sheet: Any, file: str) -> None:
        self.width = 0
        self.merges: dict[int, list[tuple[int, int]]] = {}  # by first row: column and last row
        self.without_result: set[tuple[int, int]] = set()
        self.zeros: set[tuple[int, int]] = set()  # the formulas whose result is 0
        self.has_results = False  # other than those
        self._file = file
        self._row = self._column = self._cells_in_row = 0
        self._is_text = self._has_formula = self._in_value = False
        self._value = ""
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        with reporting_damage(file, f"the sheet {sheet.title!r}"), sheet._get_source() as source:
            parser.ParseFile(source)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(" ")[2]
        self._in_value = tag == "v"
        if tag == "c":
            place = attributes.get("r")
            self._column = coordinate_to_tuple(place)[1] if place else self._column + 1
            self._is_text, self._has_formula, self._value = attributes.get("t") == "str", False, ""
            self._cells_in_row += 1
        elif tag == "f":
            self._has_formula = True
        elif tag == "row":
            self._row = int(float(attributes.get("r", self._row + 1)))
            self._column = self._cells_in_row = 0
        elif tag == "mergeCell":
            column, first, _, last = range_boundaries(attributes["ref"])
            if last > first:
                self.merges.setdefault(first, []).append((column, last))
        if self._row > _LAST_ROW or self._cells_in_row > _LAST_COLUMN:
            raise ValueError(f"row {self._row:,} is outside the bounds of a sheet")

    def _characters(self, text: str) -> None:
        if self._in_value:
            self._value = (self._value + text.strip())[:2]

    def _end(self, name: str) -> None:
        tag, self._in_value = name.rpartition(" ")[2], False
        if tag in ("v", "is", "f") and self._column > self.width:
            self.width = self._column
            if self.width > MAX_COLUMNS:
                raise UsageError(
                    f"{self._file}:{self._row}: more columns than the limit of {MAX_COLUMNS:,}; "
                    "put one example in each row"
                )
        if tag != "c" or not self._has_formula:
            return
        if not (self._value or self._is_text):
            self.without_result.add((self._row, self._column))
        elif self._value == "0":
            self.zeros.add((self._row, self._column))
        else:
            self.has_results = True
