"""Leaves out the totals at the end of a table, and refuses any other row that may be one."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.cells import Record
from tfengine.data.readers.head import TableHead
from tfengine.data.readers.headers import ENOUGH_ROWS, is_word
from tfengine.data.readers.options import or_as_written
from tfengine.data.readers.values import number_or_none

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
    # Rows like totals since the last other row, each with whether it adds up.
    held: list[tuple[Record, bool]] = []
    doubtful: list[Record] = []
    for record in records:
        if _is_like_a_total(record):
            held.append((record, table.weigh(record)))
            continue
        for row, adds_up in held:
            # Among the examples, `mean` or `total` is as likely a word with its score.
            if _says_total(row) and (adds_up or "label" in columns):
                doubtful.append(row)
            yield row
        if held:
            held.clear()
            table.start_section()
        table.add(record)
        yield record
    for row, adds_up in held:
        is_incomplete = _says_total(row) and not all(map(row.at, columns.values()))
        if (adds_up or is_incomplete) and not table.has_class_of(row):
            log.info(f"{head.place(row.line)}: skipping a row of totals")
        else:
            doubtful.append(row)
            yield row
    for row in doubtful:
        if not table.has_class_of(row):
            raise UsageError(
                f"{head.place(row.line)}: {row.shown} may be a row of totals; remove it"
                f"{or_as_written(head.key, 'if it is an example')}"
            )


class _Table:
    """Keeps what the examples so far add up to."""

    def __init__(self, opening: Sequence[Record], columns: Mapping[str, int]) -> None:
        self._textual = [
            position
            for position in columns.values()
            if all(number_or_none(row.at(position)) is None for row in opening)
        ]
        self._label = columns.get("label")
        target = columns.get("value", self._label)
        self._summed = None if target in self._textual else target
        self._labels: set[str] = set()
        self._labels_like_totals = Counter[str]()
        self._count, self._sum = 0, 0.0
        self._section = (0, 0.0)  # those two, at the last row that was like a total

    def add(self, record: Record) -> None:
        self._count += 1
        if self._label is not None:
            self._labels.add(record.at(self._label))
        if self._summed is not None:
            self._sum += number_or_none(record.cells[self._summed]) or 0

    def start_section(self) -> None:
        self._section = (self._count, self._sum)

    def has_class_of(self, record: Record) -> bool:
        if self._label is None:
            return False
        label = record.at(self._label)
        return label in self._labels or self._labels_like_totals[label] > 1

    def weigh(self, record: Record) -> bool:
        """Says whether a row that is like a total adds up. If not, its word may be a class."""
        adds_up = self._adds_up(record)
        if not adds_up and self._label is not None and is_word(label := record.at(self._label)):
            self._labels_like_totals[label] += 1
        return adds_up

    def _adds_up(self, record: Record) -> bool:
        # A small count is too easily a score, and so is any figure beside a word such as `mean`.
        is_long = self._count >= ENOUGH_ROWS
        if self._count < 2 or not (is_long or _says_total(record)):
            return False
        counts = [self._count, self._count - self._section[0]]
        if any(number_or_none(record.at(position)) in counts for position in self._textual):
            return True
        figure = None if self._summed is None else number_or_none(record.at(self._summed))
        other = self._sum - self._section[1] if _says_total(record) else self._sum / self._count
        return figure is not None and any(
            each and math.isclose(figure, each, rel_tol=1e-5)
            for each in (self._sum, other, self._count if is_long else 0)
        )


def _is_like_a_total(record: Record) -> bool:
    """Says whether the row has a word such as `Total`, and otherwise only numbers."""
    cells = record.cells
    for cell in cells[:_CELLS_FOR_A_TOTAL]:
        if len(cell) < 20 and _SUMMARY.fullmatch(cell):
            return len(cells) > 1 and sum(map(is_word, cells)) == 1
    return False


def _says_total(record: Record) -> bool:
    return any(map(_TOTAL.fullmatch, record.cells))
