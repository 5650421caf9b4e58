"""Splits lines into rows of cells, and tells whether a table's quotes enclose its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tfengine.data.readers.limits import MAX_LINE_CHARACTERS
from tfengine.data.readers.names import excerpt

QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)*+"'
_OPEN_AT_THE_END = r'"[^"]*+(?:""[^"]*+)*+\Z'
_SHARE_OF_ROWS = 0.9


class Dialect(NamedTuple):
    separator: str
    quoted: bool
    spaced: bool = False  # a space follows each separator, as in `a, "b"`


class Record(NamedTuple):
    line: int
    cells: list[str]

    def at(self, position: int) -> str:
        """Gives a cell without the spaces around it, or nothing if the row is too short."""
        return self.cells[position].strip() if position < len(self.cells) else ""

    @property
    def shown(self) -> str:
        return ", ".join(map(excerpt, self.cells[:6]))


class Unusable(str):
    """The text of a cell that has no usable value. It is refused only if a field reads it."""

    cause: str

    def __new__(cls, text: str, cause: str) -> "Unusable":
        cell = super().__new__(cls, text)
        cell.cause = cause
        return cell


class QuoteError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def split_cells(lines: Iterable[str], dialect: Dialect, first_line: int) -> Iterator[Record]:
    """Yields every row that is not wholly empty."""
    if dialect.quoted:
        return _split_quoted(lines, dialect, first_line)
    return _split_plain(lines, dialect.separator, first_line)


def filled_width(cells: list[str]) -> int:
    """Counts the cells, without the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _split_plain(lines: Iterable[str], separator: str, first_line: int) -> Iterator[Record]:
    for number, line in enumerate(lines, first_line):
        cells = line.split(separator)
        if cells[0].strip() or filled_width(cells):
            yield Record(number, cells)


def _split_quoted(lines: Iterable[str], dialect: Dialect, first_line: int) -> Iterator[Record]:
    start = first_line
    row_characters = 0
    has_returns = False

    def csv_lines() -> Iterator[str]:
        nonlocal row_characters, has_returns
        for line in lines:
            if row_characters and row_characters + len(line) > MAX_LINE_CHARACTERS:
                raise QuoteError(
                    start, f"a quote is still open after {MAX_LINE_CHARACTERS:,} characters"
                )
            row_characters += len(line) + 1
            if "\r" in line:
                # csv would end the row here. No line holds a zero, so one can stand in.
                has_returns = True
                line = line.replace("\r", "\0")
            yield line + "\n"
        if row_characters:
            raise QuoteError(start, "a quote opens in this row and is never closed")

    # csv keeps this limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS + 1))
    reader = csv.reader(
        csv_lines(), delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True
    )
    try:
        for cells in reader:
            if has_returns:
                cells = [cell.replace("\0", "\r") for cell in cells]
            if filled_width(cells):
                yield Record(start, cells)
            start, row_characters, has_returns = first_line + reader.line_num, 0, False
    except csv.Error:
        end = first_line + reader.line_num - 1
        place = f" on line {end}" if end != start else ""
        raise QuoteError(
            start, f"a quote opens a cell, and text follows the quote that closes it{place}"
        ) from None


def are_cells_quoted(lines: Sequence[str], separator: str, is_whole: bool) -> bool:
    """Says whether pandas, R or a spreadsheet would have put the quotes just where they are.

    If the lines could be read either way, it raises QuoteError with an index into `lines`.
    """
    text, end = "\n".join(lines) + "\n", f"[{re.escape(separator)}\n]"
    cut_off = "" if is_whole else f"{_OPEN_AT_THE_END}|"
    cells = re.finditer(rf"{cut_off}(?:({QUOTED_CELL})|([^{end[1:]}*))({end})", text)
    enclosed: list[str] = []
    plain: list[str] = []
    doubled: list[int] = []
    rows = Counter[bool]()  # by whether they have an enclosed cell
    has_enclosed = False
    for cell in cells:
        if cell[1] is not None:
            enclosed.append(inner := cell[1][1:-1])
            has_enclosed = True
            if '"' in inner:
                doubled.append(cell.start())
        elif cell[2] is not None:
            plain.append(cell[2])
        if cell[3] == "\n" and (has_enclosed or cell[2] or text[cell.start() - 1] != "\n"):
            rows[has_enclosed] += 1
            has_enclosed = False

    bare = sum('"' in cell for cell in plain)
    # Every text is in quotes, though the header may not be.
    if rows[True] > max(1, bare) and rows[True] >= _SHARE_OF_ROWS * (rows.total() - 1):
        return True
    if enclosed and not any(plain):
        return True
    if 0 < bare <= len(doubled):
        cause = "this row's quotes are doubled like a spreadsheet's, but others are bare"
        raise QuoteError(text.count("\n", 0, doubled[0]), cause)
    if bare or not enclosed:
        return False
    if doubled:
        return True
    if separator not in text and (tall := [cell for cell in enclosed if "\n" in cell]):
        # With one column, only a header shows that a program wrote the table.
        if re.fullmatch(r"\w+", lines[0].strip()):
            return True
        cause = "this quote closes on a later line, so the lines may be one cell or several rows"
        raise QuoteError(text.count("\n", 0, text.index(f'"{tall[0]}"')), cause)
    if any(separator in cell or "\n" in cell for cell in enclosed):
        # A quotation may open in one row and close in another, but it leaves the rows whole.
        return len({line.count(separator) for line in lines if line.strip()}) > 1
    # Excel also quotes each cell that holds its list separator.
    return any(
        all(mark in cell for cell in enclosed) and not any(mark in cell for cell in plain)
        for mark in ",;\r"
    )
