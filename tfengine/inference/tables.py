"""Writes predictions as CSV: whole rows, or a submission of ids and labels."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from tfengine.core.errors import UsageError
from tfengine.data.readers.names import matching_positions
from tfengine.data.readers.options import Column
from tfengine.data.readers.rows import TableRow
from tfengine.evaluation.predictor import CLASSES, PROBABILITIES, Prediction
from tfengine.storage import records

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# As any locale writes one: -1234.5, -.5, -1.234,5, -1 234, -1,23,456, -2e-3, -5 %, -$5, -inf.
_NUMBER = r"""
    [+-] \s? [$€£¥₹]? \s?
    (?: (?: \d{1,3} (?: [,.'\u2019\ \u00a0\u202f] \d{3} | ,\d\d (?=,) )+ | \d+ ) (?: [.,] \d* )?
      | [.,] \d+ | inf (?:inity)? )
    (?: e [+-]? \d+ )? \s? [%$€£¥₹]?
"""
# Signs alone, as in the labels + and -, have nothing to compute either.
_NO_FORMULA = re.compile(rf"\ *+ (?: {_NUMBER} | [+-]+ ) \ *", re.VERBOSE | re.IGNORECASE)
_PLAIN_ID = re.compile(r"[\w.+-]+")


class TableWriter:
    """Writes each row's own cells and then its outputs, and holds no row back."""

    def __init__(
        self,
        file: TextIO,
        origin: str,
        columns: Iterable[Column],
        outputs: Sequence[str],
        classes: Sequence[str],
    ) -> None:
        self._writer = csv.writer(file)
        self._origin = origin
        self._columns = dict.fromkeys(columns)
        self._outputs = [name for name in outputs if name not in (CLASSES, PROBABILITIES)]
        by_class = [f"probability_{name}" for name in classes if PROBABILITIES in outputs]
        self._no_probabilities = [None] * len(by_class)
        own = names_beside(self._columns, {*self._outputs, *by_class})
        self._writer.writerow(map(as_cell, [*own, *self._outputs, *by_class]))

    def __call__(self, row: TableRow, answer: Prediction) -> None:
        for column in row.cells.keys() - self._columns.keys():
            raise UsageError(
                f"{self._origin}:{row.line}: the column {column!r} is new, and the CSV's header "
                "has been written. Give the first row every column, or use --format jsonl."
            )
        cells = [*map(row.cells.get, self._columns), *map(answer.get, self._outputs)]
        probabilities = answer.get(PROBABILITIES) or self._no_probabilities
        self._writer.writerow([*map(as_cell, cells), *probabilities])


class SubmissionWriter:
    """Writes each row's id and its main output. `numbers` are for the rows that have no id."""

    def __init__(
        self,
        file: TextIO,
        header: Sequence[str],
        id_columns: Sequence[Column],
        numbers: Iterator[int],
        main: str,
    ) -> None:
        self._writer = csv.writer(file)
        self._id_columns = id_columns
        self._numbers = numbers
        self._main = main
        self._writer.writerow(header)

    def __call__(self, row: TableRow, answer: Prediction) -> None:
        cells = id_of(row.cells, self._id_columns, self._numbers), answer[self._main]
        # A grader compares these exactly, and an id such as -x7_Q can call nothing.
        self._writer.writerow(c if _PLAIN_ID.fullmatch(str(c)) else as_cell(c) for c in cells)


def id_of(cells: Mapping[Column, Any], columns: Sequence[Column], numbers: Iterator[int]) -> Any:
    """Returns the row's cell in the first of these columns that it has, or the next number."""
    number, keys = next(numbers), list(cells)
    for column in columns:
        if isinstance(column, int):
            found = [column] if column < len(keys) else []
        else:
            found = matching_positions(column, list(map(str, keys)))
        if found:
            return cells[keys[found[0]]]
    return number


def names_beside(columns: Collection[Column], outputs: Collection[str]) -> list[str]:
    """Names the input's columns so that none is lost to an output, or to another column."""
    taken, names = {*map(str, columns), *outputs}, []
    for name in map(str, columns):
        if name in outputs:
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
        names.append(name)
    return names


def as_cell(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, list | dict):
        return records.to_json(value)
    if not isinstance(value, str):
        return records.finite(value)
    return f"'{value}" if _FORMULA.match(value) and not _NO_FORMULA.fullmatch(value) else value
