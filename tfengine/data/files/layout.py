"""A table's separator, header and columns, worked out from its opening lines."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.files import headers
from tfengine.data.files.cells import Dialect, QuoteError, Record, filled_width, split_cells
from tfengine.data.files.names import excerpt, matching_positions, suggest
from tfengine.data.files.options import Column, SplitOptions

MAX_TITLE_ROWS = 20
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 500_000
_SEPARATORS = (",", ";", "\t", "|")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^"])"?[,;\t ]*', re.IGNORECASE)


class Layout(NamedTuple):
    dialect: Dialect
    header: Record | None
    width: int  # of the header, or else of most rows
    positions: list[int]  # of the fields


class TableHead:
    """The opening lines of a delimited table. `split.file` is the table's name in messages."""

    def __init__(self, lines: Iterator[str], split: SplitOptions, key: str) -> None:
        self.split = split
        self.key = key
        self._rest = lines
        self._first_line = 1
        self._separator = split.separator
        self._sample: list[str] = []
        characters = 0
        for line in lines:
            if not self._sample and (announced := _EXCEL_SEPARATOR_LINE.fullmatch(line)):
                self._separator = self._separator or announced[1]
                self._first_line += 1
            elif not self._sample and not line.strip():
                self._first_line += 1
            else:
                self._sample.append(line)
                characters += len(line)
                if len(self._sample) >= _SAMPLE_LINES or characters >= _SAMPLE_CHARACTERS:
                    break

    def records(self, dialect: Dialect) -> Iterator[Record]:
        """All the file's rows. This can be called once."""
        try:
            yield from split_cells(chain(self._sample, self._rest), dialect, self._first_line)
        except QuoteError as error:
            raise UsageError(
                f"{self.split.file}:{error.line}: {error}; write a quote inside a quoted cell "
                f"twice, or set {self.key}.quoted to false if quotes are plain text"
            ) from None

    def layout(self, columns: Mapping[str, Column]) -> Layout:
        if all(isinstance(column, int) for column in columns.values()):
            return self.layout_by_position([int(column) for column in columns.values()])
        return self.layout_by_name(columns) or self._explain_missing_name(columns)

    def layout_by_name(self, columns: Mapping[str, Column]) -> Layout | None:
        """Finds the first row that holds all the names, under any likely separator."""
        names = [column for column in columns.values() if isinstance(column, str)]
        found = [
            (record, dialect)
            for dialect in self._dialects_for_names()
            for record in self._sampled(dialect)[: MAX_TITLE_ROWS + 1]
            if all(matching_positions(name, record.cells) for name in names)
        ]
        if not found:
            return None
        header, dialect = min(found, key=lambda candidate: candidate[0].line)
        positions = [self._position(field, column, header) for field, column in columns.items()]
        return self._with_header(dialect, header, positions)

    def layout_by_position(self, positions: list[int]) -> Layout:
        dialect = self._likeliest_dialect()
        records = self._sampled(dialect)
        if records and self.split.header is not False:
            below_titles = records[headers.count_titles(records[: MAX_TITLE_ROWS + 1]) :]
            if self.split.header or self._detect_header(below_titles, positions):
                return self._with_header(dialect, below_titles[0], positions)
        if records:
            dialect = _noting_spaces(dialect, records)
        return Layout(dialect, None, _usual_width(self._sampled(dialect)), positions)

    def _detect_header(self, records: Sequence[Record], positions: list[int]) -> bool:
        line, cells = records[0]
        place, option = f"{self.split.file}:{line}", f"{self.key}.header"
        shown = ", ".join(map(excerpt, cells[:6]))
        if headers.is_surely_header(cells, positions):
            log.info(f"{place}: taking {shown} as the header; if it is data, set {option} to false")
            return True
        if sign := headers.sign_of_header(records):
            raise UsageError(
                f"{place}: this row may be a header, as {sign}; set {option} to true or false"
            )
        if headers.might_be_header(records):
            log.warning(f"{place}: reading {shown} as an example; set {option} to true or false")
        return False

    def _with_header(self, dialect: Dialect, header: Record, positions: list[int]) -> Layout:
        above = [record for record in self._sampled(dialect) if record.line < header.line]
        if above:
            looks_like_data = any(filled_width(record.cells) > 1 for record in above)
            report = log.warning if looks_like_data else log.info
            report(f"{self.split.file}: skipping what stands above the header, line {header.line}")
        dialect = _noting_spaces(dialect, [header])
        header = next((row for row in self._sampled(dialect) if row.line == header.line), header)
        return Layout(dialect, header, len(header.cells), positions)

    def _position(self, field: str, column: Column, header: Record) -> int:
        if isinstance(column, int):
            return column
        positions = matching_positions(column, header.cells)
        if len(positions) > 1:
            raise UsageError(
                f"{self.split.file}:{header.line}: columns {positions[0]} and {positions[1]} are "
                f"both named {column!r}; rename one, or set {self.key}.{field} to a position"
            )
        return positions[0]

    def _explain_missing_name(self, columns: Mapping[str, Column]) -> Layout:
        names = {field: column for field, column in columns.items() if isinstance(column, str)}
        dialect = self._likeliest_dialect()
        records = self._sampled(dialect)[: MAX_TITLE_ROWS + 1]
        if not records:
            # Either the file is empty, or reading it will report a broken quote in the first row.
            records = list(islice(self.records(dialect), 1))
            if not records:
                return Layout(dialect, None, 0, [])
        records = records[headers.count_titles(records) :]

        def missing(record: Record) -> list[str]:
            return [f for f, name in names.items() if not matching_positions(name, record.cells)]

        header = min(records, key=lambda record: len(missing(record)))
        field = (missing(header) or list(names))[0]
        fix = f"set {self.key}.{field} to a name in the header or to a position from 0"
        if len(header.cells) == 1:
            fix += f", or set {self.key}.separator or {self.key}.format"
        raise UsageError(
            f"{self.split.file}:{header.line}: no column {names[field]!r} "
            f"{suggest(names[field], header.cells)}; {fix}"
        )

    def _dialects(self) -> list[Dialect]:
        """The dialects that the options leave open, the usual one first."""
        is_csv = self.split.table_format == "csv"
        quoted = is_csv if self.split.quoted is None else self.split.quoted
        if self._separator:
            return [Dialect(self._separator, quoted and len(self._separator) == 1)]
        return [Dialect(separator, quoted) for separator in (_SEPARATORS if is_csv else "\t")]

    def _dialects_for_names(self) -> list[Dialect]:
        """Finding the names is proof enough to overrule what the file's name suggests."""
        dialects = self._dialects()
        separators = [self._separator] if self._separator else _SEPARATORS
        quoted = self.split.quoted is not False
        others = [Dialect(separator, quoted) for separator in separators if len(separator) == 1]
        spaced = [other._replace(spaced=True) for other in others if other.separator != " "]
        return list(dict.fromkeys(dialects + others + spaced))

    def _likeliest_dialect(self) -> Dialect:
        """The one under which most rows have the same number of cells, and more than one."""
        dialects = self._dialects()
        agreement = {dialect: self._agreement(dialect) for dialect in dialects}
        best = max(agreement.values())
        if best < 0.5:
            return dialects[0]
        winners = [dialect for dialect in dialects if agreement[dialect] == best]
        if len(winners) > 1:
            raise UsageError(
                f"{self.split.file}:{self._first_line}: both {winners[0].separator!r} and "
                f"{winners[1].separator!r} could separate the cells; set {self.key}.separator"
            )
        return winners[0]

    def _agreement(self, dialect: Dialect) -> float:
        records = self._sampled(dialect)
        width = _usual_width(records)
        if width < 2 or all(filled_width(record.cells) < 2 for record in records):
            return 0.0
        return sum(len(record.cells) == width for record in records) / len(records)

    def _sampled(self, dialect: Dialect) -> list[Record]:
        records = []
        # The sample may end inside a quoted cell. A real fault is reported when it is reached.
        with suppress(QuoteError):
            for record in split_cells(self._sample, dialect, self._first_line):
                records.append(record)
        return records


def _usual_width(records: Sequence[Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=counts.__getitem__, default=0)


def _noting_spaces(dialect: Dialect, records: Sequence[Record]) -> Dialect:
    later_cells = [cell for record in records[:1] for cell in record.cells[1:] if cell]
    if dialect.quoted and later_cells and all(cell.startswith(" ") for cell in later_cells):
        return dialect._replace(spaced=True)
    return dialect
