"""The reader of CoNLL files: a word and its tags on each line, in blocks that are sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.cells import Record
from tfengine.data.readers.limits import MAX_LINE_CHARACTERS
from tfengine.data.readers.names import excerpt, matching_positions, suggest
from tfengine.data.readers.options import Column, SplitOptions, or_set
from tfengine.data.readers.rows import Row, Table, TableRow

_SAMPLE_LINES = 1000
_NEW_DOCUMENT = "-DOCSTART-"
_NAME_OF_WORDS = re.compile(r"words?|tokens?|form|text", re.IGNORECASE)
_NAME_OF_TAGS = re.compile(r"(\w+_)?(tags?|labels?)|ner?|[ux]?pos|chunk", re.IGNORECASE)
_SPAN_TAG = re.compile(r"[BIESLU]-\S+")
_NUMBER_OF_A_WORD = re.compile(r"[0-9]+([-.][0-9]+)?")
_SPACE = re.compile(r"\s+")


def read_examples(
    lines: Iterator[str], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Table[Row]:
    return Table(_rows(lines, (), split, columns, key))


def read_inputs(
    lines: Iterator[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    training: SplitOptions | None,
    later: Iterable[str],
) -> Table[TableRow]:
    return inputs_of(_rows(lines, later, split, columns, None), list(columns))


def inputs_of(rows: Iterable[Row], fields: list[str]) -> Table[TableRow]:
    with_cells = (TableRow(*row, dict(zip(fields, row.texts, strict=True))) for row in rows)
    return Table(with_cells, fields)


def blocks_of(lines: Iterable[str], file: str) -> Iterator[list[tuple[int, str]]]:
    """Yields each run of lines that are not blank, with their numbers."""
    block: list[tuple[int, str]] = []
    characters = 0
    for number, line in enumerate(chain(lines, [""]), start=1):
        if line.strip() and not line.startswith(_NEW_DOCUMENT):
            block.append((number, line))
            if (characters := characters + len(line) + 1) > MAX_LINE_CHARACTERS:
                raise UsageError(
                    f"{file}:{block[0][0]}: this sentence is longer than the limit of "
                    f"{MAX_LINE_CHARACTERS:,} characters; put a blank line after each sentence"
                )
        elif block:
            yield block
            block, characters = [], 0


def joined(
    sentences: Iterable[Sequence[Record]], fields: Sequence[str], file: str, key: str | None
) -> Iterator[Row]:
    """Makes a row of each sentence, whose records each hold one word's cell for each field."""
    has_told = False
    for words in sentences:
        for line, cells in words:
            for position, cell in enumerate(cells):
                if cell and not _SPACE.search(cell):
                    continue
                if fields[position] == "tags":
                    raise UsageError(
                        f"{file}:{line}: expected one tag, and found {excerpt(cell)}; give each "
                        f"word one{or_set(key, 'format', 'to tsv if each line is a sentence')}"
                    )
                cells[position] = _SPACE.sub("_", cell) or "_"
                if not has_told:
                    has_told = True
                    log.info(
                        f"{file}:{line}: reading the word {excerpt(cell)} as "
                        f"{excerpt(cells[position])}, since a space would part it from its tag"
                    )
        columns = zip(*(word.cells for word in words), strict=True)
        yield Row(words[0].line, tuple(map(" ".join, columns)))


def _rows(
    lines: Iterator[str],
    later: Iterable[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    key: str | None,
) -> Iterator[Row]:
    sample, file = list(islice(lines, _SAMPLE_LINES)), str(split.file)
    layout = _Layout(sample, split, columns, key)
    sentences = map(layout.words_in, blocks_of(chain(sample, lines, later), file))
    yield from joined(filter(None, sentences), list(columns), file, key)


def _cells_of(line: str) -> list[str]:
    """Splits at tabs if there are any, and else at spaces. A word may be any other white space."""
    line = line.rstrip(" \t")
    if "\t" not in line:
        return [cell for cell in line.split(" ") if cell]
    word, *others = (cell.strip(" ") for cell in line.split("\t"))
    return [word, *filter(None, others)]


class _Layout:
    """Learns the columns from the opening lines, and picks the wanted cells of each word."""

    def __init__(
        self, sample: list[str], split: SplitOptions, columns: Mapping[str, Column], key: str | None
    ) -> None:
        self._split = split
        self._key = key
        lines = [pair for block in blocks_of(sample, str(split.file)) for pair in block]
        rows = [Record(n, _cells_of(line)) for n, line in lines if not line.startswith("#")]
        widths = Counter(len(row.cells) for row in rows)
        self._width = max(widths, key=widths.__getitem__, default=0)
        self._header = rows.pop(0) if rows and self._is_header(rows[0], columns) else None
        self._last_cells = {row.cells[-1] for row in rows}
        self._positions = [self._position(field, column) for field, column in columns.items()]
        # The last column holds tags only if the words have another.
        self._needed = max(p + 1 if p >= 0 else len(columns) - 1 - p for p in self._positions)
        if self._width == 1 and len(columns) == 1:  # Just the words, to predict from.
            self._positions, self._needed = [0], 1
        elif 0 in self._positions and "text" not in (split.model_extra or {}):
            self._refuse_numbers(rows)
            self._refuse_tags_first(rows)

    def words_in(self, block: list[tuple[int, str]]) -> list[Record]:
        words: list[Record] = []
        for number, line in block:
            cells = _cells_of(line)
            if not words and line.startswith("#") and self._is_comment(line, cells):
                continue
            if self._header and number == self._header.line:
                continue
            self._check_width(number, line, len(cells))
            words.append(Record(number, [cells[position] for position in self._positions]))
        return words

    def _is_header(self, row: Record, columns: Mapping[str, Column]) -> bool:
        if self._split.header is not None:
            return self._split.header
        names = [column for column in columns.values() if isinstance(column, str)]
        if names and all(matching_positions(name, row.cells) for name in names):
            return True
        if not _NAME_OF_WORDS.fullmatch(row.cells[0]) or not _NAME_OF_TAGS.fullmatch(row.cells[-1]):
            return False
        undo = f"; if it is a word, set {self._key}.header to false" if self._key else ""
        log.info(f"{self._split.file}:{row.line}: taking {row.shown} as the header{undo}")
        return True

    def _position(self, field: str, column: Column) -> int:
        names = self._header.cells if self._header else []
        if isinstance(column, str) and (positions := matching_positions(column, names)):
            return positions[0]
        if re.fullmatch(r"-?[0-9]{1,9}", str(column)):
            return int(column)
        if self._key is None:
            return 0
        among = suggest(str(column), names) if names else "in a file that has no header"
        raise UsageError(
            f"{self._split.file}: no column {column!r} {among}; set {self._key}.{field} to a "
            "position from 0"
        )

    def _is_comment(self, line: str, cells: list[str]) -> bool:
        """Tells a comment above a sentence from a first word such as `#` or `#tbt`."""
        if cells[0].startswith("# ") or (self._width and len(cells) != self._width):
            return not (self._split.ragged and cells[-1] in self._last_cells)
        if "\t" in line or len(cells) == 1 or cells[-1] in self._last_cells:
            return False
        is_tag = cells[-1].isupper() or _SPAN_TAG.fullmatch(cells[-1])
        return any("=" in cell for cell in cells) or not is_tag

    def _check_width(self, number: int, line: str, width: int) -> None:
        if width < self._needed:
            cause = (
                f"where {self._needed} are needed; put tabs or spaces between a word and its tags"
            )
        elif self._width and width != self._width and not self._split.ragged:
            cause = (
                f"but most lines have {self._width}; mend the line"
                f"{or_set(self._key, 'ragged', 'to true if lines may differ in width')}"
            )
        else:
            return
        columns = "1 column" if width == 1 else f"{width} columns"
        raise UsageError(f"{self._split.file}:{number}: {excerpt(line)} has {columns}, {cause}")

    def _refuse_tags_first(self, rows: Sequence[Record]) -> None:
        """Refuses to take the tags for the words, in a file that starts each line with them."""
        firsts = {row.cells[0] for row in rows}
        if "O" in firsts and len(firsts) > 1 and all(map(_SPAN_TAG.fullmatch, firsts - {"O"})):
            fix = "put the words first"
            if key := self._key:
                fix = f"set {key}.text to the words' position, and {key}.tags to 0"
            raise UsageError(
                f"{self._split.file}:{rows[0].line}: the first column holds tags; {fix}"
            )

    def _refuse_numbers(self, rows: Sequence[Record]) -> None:
        """Refuses to take the words' numbers for the words, as in CoNLL-U under another name."""
        firsts = [row.cells[0] for row in rows]
        is_counted = firsts[:1] in (["0"], ["1"], ["1-2"]) and "2" in firsts
        if self._width > 2 and is_counted and all(map(_NUMBER_OF_A_WORD.fullmatch, firsts)):
            fix = "pass --input_format conllu, or leave only the words"
            if key := self._key:
                fix = f"set {key}.format to conllu, or set {key}.text and {key}.tags to positions"
            raise UsageError(
                f"{self._split.file}:{rows[0].line}: the first column numbers the words; {fix}"
            )
