"""Reads the words and tags of a sentence, however a table holds them."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from tfengine.core.errors import UsageError
from tfengine.data.files.options import or_as_written
from tfengine.data.files.rows import Row

_OPENING_ROWS = 200
_ENOUGH_ROWS = 10
_ITEM = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|-?[0-9]++(?:\.[0-9]++)?"""
# Python and JSON put commas between the items, and NumPy only spaces.
_LIST = re.compile(rf"\s*\[\s*(?:(?:{_ITEM})(?:\s*,\s*|\s+|(?=\])))*+\]\s*")


def items_of(cell: str) -> list[str] | None:
    """Gives the items of a list that pandas has written into a cell, or None for other text."""
    if not _LIST.fullmatch(cell):
        return None
    try:
        return [_unquoted(item) for item in re.findall(_ITEM, cell)]
    except (SyntaxError, ValueError):
        return None


def as_sentences(rows: Iterator[Row], text: int, tags: int, file: str, key: str) -> Iterator[Row]:
    """Joins lists of words and tags, and refuses a file that has one word on each line."""
    joined = (_joined(row, text, tags) for row in rows)
    opening = list(islice(joined, _OPENING_ROWS))
    tagged = [row for row in opening if row.texts[tags].strip()]
    if tagged and all(len(row.texts[tags].split()) == 1 for row in tagged):
        words = sum(len(row.texts[text].split()) == 1 for row in tagged)
        has_gaps = any(after.line > before.line + 1 for before, after in pairwise(tagged))
        if 2 * words > len(tagged) and (has_gaps or len(tagged) >= _ENOUGH_ROWS):
            raise UsageError(
                f"{file}:{tagged[0].line}: each line has one word and its tag, as in a CoNLL "
                "file, so every word would be a sentence; put a sentence's words on one line and "
                f"its tags in one cell, with spaces between them"
                f"{or_as_written(key, 'if the words do stand alone')}"
            )
    yield from chain(opening, joined)


def _joined(row: Row, text: int, tags: int) -> Row:
    if (listed := items_of(row.texts[tags])) is None:
        return row
    texts = list(row.texts)
    texts[tags] = " ".join(listed)
    if (words := items_of(texts[text])) is not None:
        texts[text] = " ".join(words)
    return Row(row.line, tuple(texts))


def _unquoted(item: str) -> str:
    if "\\" not in item:
        return item[1:-1] if item[0] in "'\"" else item
    with warnings.catch_warnings(action="ignore"):  # of an unknown escape
        unescaped = ast.literal_eval(item.replace("\\/", "/") if item[0] == '"' else item)
    # JSON writes an emoji as two escapes.
    return unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
