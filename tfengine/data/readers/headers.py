"""Tells whether a table has a header, when its columns are given by position."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from tfengine.data.readers.cells import Record
from tfengine.data.readers.names import plain_name
from tfengine.data.readers.values import is_missing, number_or_none

_USUAL_NAME = re.compile(
    r"(source|target|src|tgt|trg|input|output|text|textpair|sentence|sent|labels?|goldlabel|class"
    r"|category|tags?|tokens|words|tree|value|features|score|sentiment|review|tweet|question"
    r"|answer|prompt|response|completion|premise|hypothesis|reference|translation|summary|article"
    r"|document|content|message|intent|utterance)(text|sentence|[ab12])?"
)
_LANGUAGE = re.compile(
    r"en|de|fr|es|it|pt|nl|ru|zh|ja|ko|ar|cs|pl|ro|tr|eng|deu|fra|spa"
    r"|english|german|french|spanish|italian|portuguese|dutch|russian|chinese|japanese|korean"
)
_NAME = re.compile(r"[^\W\d][\w\-]{0,30}( [\w\-()]{1,20}){0,2}")
_NUMBER = re.compile(r"[-+]?\d{1,30}([.,]\d{0,30})?([eE][-+]?\d{1,3})?")
ENOUGH_ROWS = 10


def is_surely_header(records: Sequence[Record], positions: Sequence[int]) -> bool:
    """Says whether the wanted columns have usual names, or a name stands above many numbers."""
    for _, _, below in _named_columns(records):
        if len(below) >= ENOUGH_ROWS and all(map(_NUMBER.fullmatch, below)):
            return True
    cells = records[0].cells
    names = [plain_name(cells[position]) for position in set(positions) if position < len(cells)]
    if not names or len(set(names)) < len(names):
        return False
    # `de` and `en` are words too, but hardly translations of each other.
    is_language_pair = len(names) > 1 and all(map(_LANGUAGE.fullmatch, names))
    return is_language_pair or all(map(_USUAL_NAME.fullmatch, names))


def sign_of_header(records: Sequence[Record]) -> str | None:
    """Describes how the first row differs from the others as a header would, or returns None."""
    for position, name, below in _named_columns(records):
        if len(below) >= 2 and all(_NUMBER.fullmatch(cell) for cell in below):
            return f"column {position} holds {name!r} here and numbers below"
        repeats = Counter(below)
        is_label = len(below) >= ENOUGH_ROWS and min(repeats.values()) > 1
        if is_label and _USUAL_NAME.search(plain_name(name)):
            return f"column {position} holds {name!r} here and a few repeated values below"
    return None


def might_be_header(records: Sequence[Record]) -> bool:
    """Says whether short names stand above longer text or labels, none of which use them."""
    for _, name, below in _named_columns(records):
        words = [cell.split() for cell in below]
        if len(below) < 2 or any(set(name.split()) & set(cell) for cell in words):
            continue
        longer = sum(len(cell) > len(name.split()) + 1 for cell in words)
        if longer >= 0.8 * len(below) or len(below) >= max(ENOUGH_ROWS, 4 * len(set(below))):
            return True
    return False


def is_numbering(records: Sequence[Record]) -> bool:
    """Says whether the first row is 0, 1, 2, as pandas names columns, above words."""
    cells = records[0].cells
    if not cells[0]:  # The index column has no name.
        cells = cells[1:]
    if len(cells) < 2 or cells != [str(number) for number in range(len(cells))]:
        return False
    columns = zip(*(row.cells for row in records[1:]), strict=False)
    return any(all(map(is_word, column)) for column in columns)


def hold_usual_names(record: Record, columns: Mapping[str, int]) -> bool:
    """Says whether each wanted cell is a phrase such as `Source text (English)`."""
    cells = [record.cells[position] for position in set(columns.values())]
    if len(cells) < 2 or not are_short(cells, words=4):
        return False
    return all(
        any(_USUAL_NAME.fullmatch(word) or _LANGUAGE.fullmatch(word) for word in words)
        for words in (re.findall(r"[^\W_]+", cell.lower()) for cell in cells)
    )


def words_above_numbers(records: Sequence[Record]) -> list[int]:
    """Finds the columns that have a word in the first row, and only numbers below it."""
    positions = []
    for position, name in enumerate(records[0].cells[:100]):
        cells = (row.cells[position] for row in records[1:] if position < len(row.cells))
        below = [cell for cell in cells if not is_missing(cell)] if is_word(name) else []
        if len(below) > 2 and not any(map(is_word, below)):
            positions.append(position)
    return positions


def is_word(cell: str) -> bool:
    return not is_missing(cell) and number_or_none(cell) is None


def are_names(cells: Sequence[str]) -> bool:
    return all(_NAME.fullmatch(cell.strip()) for cell in cells if cell.strip())


def are_short(cells: Sequence[str], words: int) -> bool:
    """Says whether no cell is a number, a sentence or longer than this many words."""
    return not any(
        len(cell.split()) > words
        or len(cell) > 10 * words
        or cell.rstrip().endswith((".", ",", "!", "\u3002"))
        or number_or_none(cell) is not None
        for cell in cells
    )


def _named_columns(records: Sequence[Record]) -> list[tuple[int, str, list[str]]]:
    """Lists each column's first cell and those below it, if the first row could be names."""
    names = [cell.strip() for cell in records[0].cells[:100]]
    if not are_names(names):
        return []
    columns = []
    for position, name in enumerate(names):
        below = [row.cells[position].strip() for row in records[1:] if position < len(row.cells)]
        if name:
            columns.append((position, name, [cell for cell in below if cell]))
    # A value that comes again further down is an example's.
    return [] if any(name in below for _, name, below in columns) else columns
