"""Samples the opening lines of a TSV or CSV table, and finds its separator and quoting."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, takewhile, tee

from tfengine.core.errors import UsageError
from tfengine.data.readers.arrivals import Arrivals
from tfengine.data.readers.cells import (
    Dialect,
    QuoteError,
    Record,
    are_cells_quoted,
    filled_width,
    split_cells,
)
from tfengine.data.readers.options import SplitOptions, or_set

MAX_COLUMNS = 10_000
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 500_000
_CHARACTERS_TO_JUDGE_QUOTES = 1_000_000
_SEPARATORS = (",", ";", "\t", "|")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r])"?[,;\t ]*', re.IGNORECASE)
_OPENING_FENCE = re.compile(r"```(csv|tsv|text)?\s*", re.IGNORECASE)


class TableHead:
    """Holds back a sample of the lines, so that a table is read once and may be a pipe.

    `key` is the split's place in the config, or None for a file that no config describes.
    The sample never waits for the `later` lines.
    """

    def __init__(
        self, lines: Iterator[str], split: SplitOptions, key: str | None, later: Iterable[str] = ()
    ) -> None:
        self.split = split
        self.key = key
        self._rest: Iterator[str] = chain(lines, later)
        self._pipe = later if isinstance(later, Arrivals) else None
        self._first_line = 1
        self._separator = split.separator
        self._sample: list[str] = []
        self._is_fenced = False  # as a table that was copied from Markdown is
        characters = 0
        for line in lines:
            if not self._sample and (announced := _EXCEL_SEPARATOR_LINE.fullmatch(line)):
                self._separator = self._separator or announced[1]
                self._first_line += 1
            elif not self._sample and not split.as_written and _OPENING_FENCE.fullmatch(line):
                self._is_fenced = True
                self._first_line += 1
            elif not self._sample and not line.strip():
                self._first_line += 1
            else:
                self._sample.append(line)
                characters += len(line)
                if len(self._sample) >= _SAMPLE_LINES or characters >= _SAMPLE_CHARACTERS:
                    break
        # None until a TSV table's first quote, before which both readings are the same.
        self._quoted = self._stated_quoting()
        if self._quoted is None and any('"' in line for line in self._sample):
            self._quoted = self._judge_quotes(self._first_line + len(self._sample))

    @property
    def is_checked(self) -> bool:
        """Says whether doubtful rows are refused. In prediction, every row gets an answer."""
        return self.key is not None and not self.split.as_written

    def place(self, line: int) -> str:
        return f"{self.split.file}:{line}"

    def records(self, dialect: Dialect) -> Iterator[Record]:
        """Yields all the file's rows. It can be called only once."""
        try:
            for record in self._split(dialect):
                if len(record.cells) > MAX_COLUMNS:
                    raise UsageError(
                        f"{self.place(record.line)}: more columns than the limit of "
                        f"{MAX_COLUMNS:,}; put one example on each line"
                    )
                if not self._is_closing_fence(record):
                    yield record
        except QuoteError as error:
            raise UsageError(
                f"{self.place(error.line)}: {error}; quote the whole cell and double the quotes "
                f"inside it{or_set(self.key, 'quoted', 'to false if quotes are plain text')}"
            ) from None

    def sampled(self, dialect: Dialect) -> list[Record]:
        records = []
        # The sample may end inside a quoted cell. A real fault is reported when it is reached.
        with suppress(QuoteError):
            for record in split_cells(self._sample, dialect, self._first_line):
                if len(record.cells) > MAX_COLUMNS:
                    break
                if not self._is_closing_fence(record):
                    records.append(record)
        return records

    def possible_dialects(self) -> list[Dialect]:
        """Lists the dialects to search for a header, whose names would prove one of them right."""
        separators = [self._separator] if self._separator and self.key else _SEPARATORS
        quoted = self.split.quoted is not False
        others = [Dialect(separator, quoted) for separator in separators if len(separator) == 1]
        spaced = [other._replace(spaced=True) for other in others if other.separator != " "]
        return list(dict.fromkeys(self._usual_dialects() + others + spaced))

    def likeliest_dialect(self) -> Dialect:
        """Picks the dialect under which most lines have the same number of cells, two or more."""
        dialects = self._usual_dialects()
        fits = {dialect: _fit(dialect, self.sampled(dialect)) for dialect in dialects}
        best = max(fits.values())
        winners = [dialect for dialect in dialects if fits[dialect] == best]
        if len(winners) > 1 and best[0]:
            raise UsageError(
                f"{self.place(self._first_line)}: both {winners[0].separator!r} and "
                f"{winners[1].separator!r} could separate the cells; add a first line such as "
                f"`sep=;`{or_set(self.key, 'separator')}"
            )
        return winners[0]

    def _is_closing_fence(self, record: Record) -> bool:
        return self._is_fenced and record.cells == ["```"]

    def _stated_quoting(self) -> bool | None:
        if self.split.quoted is not None:
            return self.split.quoted
        if self.split.table_format == "csv":
            return True
        is_written_by_programs = (self._separator or "\t") in _SEPARATORS
        return None if is_written_by_programs and not self.split.as_written else False

    def _split(self, dialect: Dialect) -> Iterator[Record]:
        if self._quoted is not None or dialect.quoted:
            yield from split_cells(chain(self._sample, self._rest), dialect, self._first_line)
            return
        number, first_quoted = self._first_line, []

        def has_no_quote(line: str) -> bool:
            nonlocal number
            if '"' in line:
                first_quoted.append(line)
                return False
            number += 1
            return True

        lines = takewhile(has_no_quote, chain(self._sample, self._rest))
        yield from split_cells(lines, dialect, self._first_line)
        if first_quoted:
            dialect = dialect._replace(quoted=self._judge_quotes(number, first_quoted))
            yield from split_cells(chain(first_quoted, self._rest), dialect, number)

    def _judge_quotes(self, next_line: int, taken: Sequence[str] = ()) -> bool:
        """Judges by the sample, and by the lines from this number on, `taken` and still to come."""
        self._rest, ahead = tee(self._rest)
        lines, characters = [*self._sample, *taken], 0
        # A pipe's writer may be waiting for an answer.
        while (
            not (self._pipe and self._pipe.is_paused()) and (line := next(ahead, None)) is not None
        ):
            lines.append(line)
            if (characters := characters + len(line) + 1) > _CHARACTERS_TO_JUDGE_QUOTES:
                break
        is_whole = characters <= _CHARACTERS_TO_JUDGE_QUOTES
        try:
            return are_cells_quoted(lines, self._separator or "\t", is_whole)
        except QuoteError as error:
            beyond = error.line - len(self._sample)
            number = self._first_line + error.line if beyond < 0 else next_line + beyond
            raise UsageError(
                f"{self.place(number)}: {error}; quote every cell that holds a quote, or none"
                f"{or_set(self.key, 'quoted', 'to true or false')}"
            ) from None

    def _usual_dialects(self) -> list[Dialect]:
        is_csv, quoted = self.split.table_format == "csv", bool(self._quoted)
        if self._separator:
            return [Dialect(self._separator, quoted and len(self._separator) == 1)]
        return [Dialect(separator, quoted) for separator in (_SEPARATORS if is_csv else "\t")]


def usual_width(records: Sequence[Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=counts.__getitem__, default=0)


def is_spaced(record: Record) -> bool:
    """Says whether a space follows each separator in the row."""
    later_cells = [cell for cell in record.cells[1:] if cell]
    return bool(later_cells) and all(cell.startswith(" ") for cell in later_cells)


def _fit(dialect: Dialect, records: Sequence[Record]) -> tuple[int, int]:
    """Scores a dialect by the lines in rows of the usual width, then by how unlike prose it is."""
    width = usual_width(records)
    if width < 2 or all(filled_width(record.cells) < 2 for record in records):
        return 0, 0
    ends = [record.line for record in records[1:]] + [records[-1].line + 1]
    spans = [
        end - record.line
        for record, end in zip(records, ends, strict=True)
        if len(record.cells) == width
    ]
    if 2 * len(spans) < len(records):
        return 0, 0
    if dialect.separator == "\t":
        return sum(spans), 2
    return sum(spans), int(not all(map(is_spaced, records)))
