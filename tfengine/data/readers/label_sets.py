"""Reads the field `labels`, which holds any number of classes for one example.

Every form is respelt as one sorted JSON list. An example without a label is then `[]`, which is
not blank, and the same examples have the same fingerprint in every format.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tfengine.core.errors import UsageError
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import SplitOptions, or_as_written, or_set
from tfengine.data.readers.rows import Row, TableRow
from tfengine.data.readers.shards import natural_order
from tfengine.data.readers.tagged import items_of

LABELS = "labels"

_AnyRow = TypeVar("_AnyRow", Row, TableRow)

# Python writes lists, tuples and sets, and R writes vectors.
_COLLECTION = re.compile(r"\[(.*)\]|\{(.*)\}|(?:c|set)?\((.*)\)|character\(0\)", re.DOTALL)
# Spark, Java and PostgreSQL put no quotes around the items.
_BARE_LIST = re.compile(r"""[\[{][^\[\]{}()'":]*[\]}]""")
_OTHER_SEPARATOR = re.compile(r"[;|\t\n\u3001\uff0c\uff1b]")
_BROKEN_LIST = re.compile(r"""[\[{("']|.*\.\.\.|.*\(['"]""", re.DOTALL)
_FLAGS = re.compile(r"(\s*+([01](\.0*)?|true|false)(?!\S))++\s*", re.IGNORECASE)


def label_set(names: Iterable[str]) -> str:
    """Spells a cell of `labels`."""
    distinct = {name.strip() for name in names} - {""}
    return json.dumps(sorted(distinct, key=natural_order), ensure_ascii=False)


def names_in(cell: str) -> list[str]:
    """Gives the classes in a cell that `label_set` has spelt."""
    return json.loads(cell) if cell.strip() else []


def with_label_sets(
    rows: Iterable[_AnyRow], position: int, file: str, split: SplitOptions | None, key: str | None
) -> Iterator[_AnyRow]:
    """Respells the cell at `position`. A row in which every cell is blank stays so."""
    for row in rows:
        texts = list(row.texts)
        if any(map(str.strip, texts)):
            texts[position] = read_label_set(texts[position], f"{file}:{row.line}", split, key)
        yield row._replace(texts=tuple(texts))


def read_label_set(
    cell: str, place: str, split: SplitOptions | None = None, key: str | None = None
) -> str:
    """Reads a list, or text with a separator. `key` is the split's place in the config."""
    cell, separator = cell.strip(), split.label_separator if split else None
    is_checked = not (split and split.as_written)
    names = _quoted_items(cell)
    if names is None:
        is_list = _BARE_LIST.fullmatch(cell) is not None
        text = cell[1:-1] if is_list else cell
        if is_checked:
            _refuse_doubtful(text, separator, place, key)
        names = text.split("," if is_list and "," in text else separator or ",")
    if is_checked and _are_flags(names):
        raise UsageError(
            f"{place}: the labels {excerpt(cell)} seem to be a flag for each class, or to be "
            "padded; list just the classes that the example has, by name or by number"
        )
    return label_set(names)


def _are_flags(names: Iterable[str]) -> bool:
    """A list of classes has no cause to repeat a 0 or a 1."""
    flags = [word for name in names if _FLAGS.fullmatch(name) for word in name.split()]
    return len(flags) > len(set(flags))


def _quoted_items(cell: str) -> list[str] | None:
    if not (collection := _COLLECTION.fullmatch(cell)):
        return None
    inner = next(filter(None, collection.groups()), "")
    return items_of(f"[{inner}]")


def _refuse_doubtful(cell: str, separator: str | None, place: str, key: str | None) -> None:
    """Refuses text whose pieces are unlikely to be classes."""
    if _BROKEN_LIST.match(cell):
        raise UsageError(
            f"{place}: the labels {excerpt(cell)} seem to be a list that is cut short or holds "
            f"more than names; write them as in ['a', 'b']{or_as_written(key, 'if they are names')}"
        )
    if separator is None and (mark := _OTHER_SEPARATOR.search(cell)):
        shown = json.dumps(mark[0], ensure_ascii=False)
        how = f'to {shown}, or to "," if that is part of a name'
        raise UsageError(
            f"{place}: {shown} may separate the labels {excerpt(cell)}; write them as a list"
            f"{or_set(key, 'label_separator', how)}"
        )
