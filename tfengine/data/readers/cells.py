"""Lines to rows of cells, once the separator and the quoting are known."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfengine.data.readers.lines import MAX_LINE_CHARACTERS
from tfengine.data.readers.names import excerpt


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


class QuoteError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def split_cells(lines: Iterable[str], dialect: Dialect, first_line: int) -> Iterator[Record]:
    """Every row that is not wholly empty."""
    if dialect.quoted:
        return _split_quoted(lines, dialect, first_line)
    return _split_plain(lines, dialect.separator, first_line)


def filled_width(cells: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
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

    def feed() -> Iterator[str]:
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
        feed(), delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True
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
