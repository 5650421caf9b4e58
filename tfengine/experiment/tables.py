"""Predictions as CSV: whole rows, or a submission of ids and labels."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from tfengine.data.files.names import matching_positions
from tfengine.data.files.options import Column
from tfengine.storage import records

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")


def write_csv(file: TextIO, answers: Iterable[dict[str, Any]], header: Sequence[str] = ()) -> None:
    """Rows of JSON Lines may differ in their keys, so all are seen before the header is written."""
    rows = [_with_class_columns(answer) for answer in answers]
    columns = list(dict.fromkeys(itertools.chain(header, *rows)))
    if columns:
        writer = csv.writer(file)
        writer.writerow(map(_as_cell, columns))
        writer.writerows([_as_cell(row.get(name)) for name in columns] for row in rows)


def id_of(cells: Mapping[Column, Any], columns: Sequence[Column], numbers: Iterator[int]) -> Any:
    """The row's cell in the first of these columns that it has, or else the next number."""
    number, keys = next(numbers), list(cells)
    for column in columns:
        if isinstance(column, int):
            found = [column] * (column < len(keys))
        else:
            found = matching_positions(column, list(map(str, keys)))
        if found:
            return cells[keys[found[0]]]
    return number


def _with_class_columns(answer: dict[str, Any]) -> dict[str, Any]:
    if "probabilities" not in answer or "classes" not in answer:
        return answer
    pairs = zip(answer.pop("classes"), answer.pop("probabilities"), strict=True)
    return answer | {f"probability_{name}": probability for name, probability in pairs}


def _as_cell(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, list | dict):
        return records.to_json(value)
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
