"""Reads the words and tags of a sentence, however a table holds them."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from tfengine.core.errors import UsageError
from tfengine.data.readers.headers import ENOUGH_ROWS
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import or_as_written, or_set
from tfengine.data.readers.rows import Row

_OPENING_ROWS = 200
_ITEM = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|-?[0-9]++(?:\.[0-9]*+)?"""
# Python and JSON put commas between the items, and NumPy only spaces.
_LIST = re.compile(rf"\s*\[\s*(?:(?:{_ITEM})(?:\s*,\s*|\s+|(?=\])))*+\]\s*")
# Spark and Java write lists without quotes.
_BARE_WORDS = re.compile(r"\[\S+(?:, \S+)+\]")
_BRACKETED = re.compile(r"\[[^\[\]]*\]")
_NO_TAG = re.compile(r"""\.\.\.|['"]\w|\w\(""")
_CITATION = re.compile(r"\[\s*[0-9]+\s*\]")


def items_of(cell: str) -> list[str] | None:
    """Gives the items of a list that pandas has written into a cell, or None for other text."""
    if not _LIST.fullmatch(cell):
        return None
    try:
        return [_unquoted(item) for item in re.findall(_ITEM, cell)]
    except (SyntaxError, ValueError):
        return None


def sentence_in(cell: str) -> str:
    """Joins a list of words, and leaves any other text as it is."""
    bare = cell.strip()
    if not bare.startswith("[") or _CITATION.fullmatch(bare):
        return cell
    if (words := items_of(bare)) is not None:
        return " ".join(words)
    return bare[1:-1].replace(", ", " ") if _BARE_WORDS.fullmatch(bare) else cell


def as_sentences(rows: Iterator[Row], text: int, tags: int, file: str, key: str) -> Iterator[Row]:
    """Joins lists of words and tags, and refuses a file that has one word on each line."""
    opening = list(islice(rows, _OPENING_ROWS))
    cells = filter(None, (row.texts[tags].strip() for row in opening))
    are_lists = all(map(_BRACKETED.fullmatch, cells))
    joined = (_joined(row, text, tags, are_lists, file, key) for row in chain(opening, rows))
    opening = list(islice(joined, _OPENING_ROWS))
    tagged = [row for row in opening if row.texts[tags].strip()]
    if tagged and all(len(row.texts[tags].split()) == 1 for row in tagged):
        words = sum(len(row.texts[text].split()) == 1 for row in tagged)
        has_gaps = any(after.line > before.line + 1 for before, after in pairwise(tagged))
        if 2 * words > len(tagged) and (has_gaps or len(tagged) >= ENOUGH_ROWS):
            raise UsageError(
                f"{file}:{tagged[0].line}: each line has one word and its tag, as in a CoNLL "
                "file, so every word would be a sentence; put a sentence's words on one line and "
                f"its tags in one cell, with spaces between them{or_set(key, 'format', 'to conll')}"
                f"{or_as_written(key, 'if the words do stand alone')}"
            )
    yield from chain(opening, joined)


def _joined(row: Row, text: int, tags: int, are_lists: bool, file: str, key: str) -> Row:
    texts, cell = list(row.texts), row.texts[tags].strip()
    listed = items_of(cell)
    if listed is None and _BRACKETED.fullmatch(cell):
        bare = re.split(r",\s+" if ", " in cell else r"[,\s]+", cell[1:-1].strip())
        if _NO_TAG.search(cell):
            raise UsageError(
                f"{file}:{row.line}: the tags {excerpt(cell)} are a list that is cut short or "
                "holds more than tags; write every tag, with spaces between them"
                f"{or_as_written(key, 'if these are the tags')}"
            )
        # Among plain tags, `[CLS]` is one of them.
        listed = bare if are_lists or len(bare) > 1 else None
    texts[text] = sentence_in(texts[text])
    if listed is not None:
        texts[tags] = " ".join(listed)
    return Row(row.line, tuple(texts))


def _unquoted(item: str) -> str:
    if "\\" not in item:
        return item[1:-1] if item[0] in "'\"" else item.removesuffix(".")
    with warnings.catch_warnings(action="ignore"):  # of an unknown escape
        unescaped = ast.literal_eval(item.replace("\\/", "/") if item[0] == '"' else item)
    # JSON writes an emoji as two escapes.
    return unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
