"""What the readers return."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Row(NamedTuple):
    line: int  # where the row starts, from 1
    texts: tuple[str, ...]  # one for each field that was asked for


class TableRow(NamedTuple):
    line: int
    texts: tuple[str, ...]
    cells: dict[str | int, Any]  # the whole row, by column name or else by position


class Table(NamedTuple):
    columns: list[str] | None  # the keys of every row's `cells`, if the file has a header
    rows: Iterator[TableRow]
