"""Leaves out a table's rows of totals, and refuses a row that may be one."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.files.cells import Record
from tfengine.data.files.head import TableHead
from tfengine.data.files.headers import ENOUGH_ROWS, is_word
from tfengine.data.files.options import or_as_written
from tfengine.data.files.values import number_or_none

_TOTAL_WORDS = (
    r"(grand |sub-? ?)?totals?|totale|totaal|gesamt(summe|ergebnis)?|summe|итого|合计|总计|合計"
)
_TOTAL = re.compile(rf"\s*({_TOTAL_WORDS}):?\s*", re.IGNORECASE)
_SUMMARY = re.compile(rf"\s*({_TOTAL_WORDS}|sum|count|average|mean):?\s*", re.IGNORECASE)
# Nobody puts the word for a total further to the right.
_CELLS_FOR_A_TOTAL = 3


def without_totals(
    head: TableHead,
    records: Iterable[Record],
    opening: Sequence[Record],
    columns: Mapping[str, int],
) -> Iterator[Record]:
    """Yields the examples. `opening` is the first of the records, and shows each column's kind."""
    table = _Table([row for row in opening if not _is_like_a_total(row)], columns)
    doubtful: list[Record] = []
    last_line = 0
    for record in records:
        if not _is_like_a_total(record):
            table.add(record)
            last_line = record.line
        elif table.is_summed_up_by(record):
            log.info(f"{head.place(record.line)}: skipping a row of totals")
            table.end_section()
            continue
        elif not table.has_label_of(record):
            doubtful.append(record)
        yield record
    for record in doubtful:
        # Further up, `mean` or `total` is as likely a word with its score.
        is_suspect = record.line > last_line or ("label" in columns and _says_total(record))
        if is_suspect and not table.has_label_of(record):
            raise UsageError(
                f"{head.place(record.line)}: {record.shown} may be a row of totals; remove it"
                f"{or_as_written(head.key, 'if it is an example')}"
            )


class _Table:
    """Keeps what the examples so far add up to."""

    def __init__(self, opening: Sequence[Record], columns: Mapping[str, int]) -> None:
        self._wanted = list(columns.values())
        self._textual = [
            position
            for position in self._wanted
            if all(number_or_none(row.at(position)) is None for row in opening)
        ]
        self._label = columns.get("label")
        self._target = columns.get("value", self._label)
        self._labels: set[str] = set()
        self._count, self._sum = 0, 0.0
        self._section = (0, 0.0)  # those two, at the last subtotal

    def add(self, record: Record) -> None:
        self._count += 1
        if self._label is not None:
            self._labels.add(record.cells[self._label].strip())
        if self._target is not None and self._target not in self._textual:
            self._sum += number_or_none(record.cells[self._target]) or 0

    def end_section(self) -> None:
        self._section = (self._count, self._sum)

    def has_label_of(self, record: Record) -> bool:
        return self._label is not None and record.at(self._label) in self._labels

    def is_summed_up_by(self, record: Record) -> bool:
        if self._count < 2 or self.has_label_of(record):
            return False
        if _says_total(record) and (
            not all(map(record.at, self._wanted))
            or any(number_or_none(record.at(position)) is not None for position in self._textual)
        ):
            return True
        figure = None if self._target is None else number_or_none(record.at(self._target))
        if figure is None:
            return False
        figures = [
            self._count,
            self._sum,
            self._count - self._section[0],
            self._sum - self._section[1],
        ]
        if not _says_total(record):
            # A word such as `mean` is a total only if nothing else would explain its number.
            figures = [self._count, self._sum, self._sum / self._count] * (
                self._count >= ENOUGH_ROWS
            )
        return any(each and math.isclose(figure, each, rel_tol=1e-5) for each in figures)


def _is_like_a_total(record: Record) -> bool:
    """Says whether the row has a word such as `Total`, and otherwise only numbers."""
    cells = record.cells
    for cell in cells[:_CELLS_FOR_A_TOTAL]:
        if len(cell) < 20 and _SUMMARY.fullmatch(cell):
            return len(cells) > 1 and sum(map(is_word, cells)) == 1
    return False


def _says_total(record: Record) -> bool:
    return any(map(_TOTAL.fullmatch, record.cells))
