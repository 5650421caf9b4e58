"""The rows that readers return."""

from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

AnyRow = TypeVar("AnyRow")


class Row(NamedTuple):
    line: int  # where the row starts, from 1
    texts: tuple[str, ...]  # one for each field that was asked for


class TableRow(NamedTuple):
    line: int
    texts: tuple[str, ...]
    cells: dict[str | int, Any]  # the whole row, by column name or else by position


class Table(NamedTuple, Generic[AnyRow]):
    rows: Iterator[AnyRow]
    columns: list[str] | None = None  # the keys of every row's `cells`, if the file has a header
    separator: str | None = None
