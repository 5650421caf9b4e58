"""Examples that a program holds in memory, or yields from a `tf.data.Dataset`."""

import itertools
import json
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.core.errors import RunError, UsageError
from tfengine.core.imports import ImportPath, wrap_user_errors
from tfengine.core.options import Options, PositiveInt, needing
from tfengine.data.batching.grouping import group_by_batches
from tfengine.data.examples import Cell, Examples
from tfengine.data.readers.label_sets import LABELS, read_label_set
from tfengine.data.readers.options import has_label_sets

FEATURES = "features"
_NEVER_TRIMMED = ("label", "value", "weight", "tags")


class GivenOptions(Options):
    """Stands in a stored config for examples that were passed in memory."""

    given: str  # their fingerprint
    fields: tuple[str, ...]


class StreamOptions(Options):
    stream: ImportPath  # a function that returns an endless Dataset of batches, or one of examples
    fields: tuple[str, ...] = ()
    batches_per_epoch: PositiveInt = 1000
    examples_per_epoch: PositiveInt | None = None  # set if it yields examples

    def unused(self) -> dict[str, str]:
        return needing("a stream of batches", not self.examples_per_epoch, "batches_per_epoch")


def cell_of(value: Any, field: str, place: str, label_sets: bool = False) -> Cell:
    """Converts a value to text, joining a list's tokens with spaces. Features stay numbers.

    With `label_sets`, the field `labels` is the target.
    """
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(value)
    if isinstance(value, tf.Tensor):
        value = value.numpy()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if label_sets and field == LABELS:
        return _labels_of(value, place)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if value is None or isinstance(value, str):
        return (value or "").encode(errors="replace").decode()
    if field == FEATURES:
        try:
            return np.atleast_1d(np.asarray(value, np.float32))
        except (ValueError, TypeError):
            raise UsageError(f"{place}: {field} must be numbers of shape [time, n].") from None
    if isinstance(value, numbers.Number | np.generic) or getattr(value, "ndim", None) == 0:
        return "" if value != value else str(value)  # NaN is how tables hold a blank.
    tokens = (
        [cell_of(each, field, place) for each in value] if isinstance(value, Iterable) else [""]
    )
    if isinstance(value, Mapping) or any(len(str(token).split()) != 1 for token in tokens):
        raise UsageError(
            f"{place}: {field} must be text, a number, or a list of tokens without white space. "
            f"Only the field {FEATURES} takes arrays of numbers."
        )
    return " ".join(map(str, tokens))


def _labels_of(value: Any, place: str) -> str:
    names = list(value) if _is_collection(value) else None
    if isinstance(value, Mapping) or any(map(_is_collection, names or ())):
        raise UsageError(f"{place}: {LABELS} must be a list of the classes that the example has.")
    if names is None:
        return read_label_set(cell_of(value, "label", place), place)
    return read_label_set(json.dumps([cell_of(name, "label", place) for name in names]), place)


def _is_collection(value: Any) -> bool:
    is_one = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not is_one


def examples_from(rows: Iterable[Any], origin: str) -> Examples:
    """Builds examples from rows that each map fields to values."""
    rows = iter(rows)
    first = next(rows, None)
    if not isinstance(first, Mapping):
        raise UsageError(f"{origin} must be a list of examples, each a dict of fields to values.")
    label_sets = has_label_sets(first.keys())

    def cells(number: int, row: Any) -> list[Cell]:
        if not isinstance(row, Mapping) or row.keys() != first.keys():
            raise UsageError(f"{origin}:{number}: expected the fields {', '.join(first)}.")
        return [cell_of(row[field], field, f"{origin}:{number}", label_sets) for field in first]

    rows = itertools.chain([first], rows)
    numbered = ((number, cells(number, row)) for number, row in enumerate(rows, start=1))
    return Examples.of(numbered, dict.fromkeys(first, origin))


class Stream:
    """Cuts a Dataset into epochs. An example's line is the number of its element."""

    def __init__(self, make: Callable[[], Any], options: StreamOptions, key: str) -> None:
        self._options = options
        self._key = key
        self._origin = key if options.examples_per_epoch else f"{key}, batch"
        count = options.examples_per_epoch or options.batches_per_epoch
        with wrap_user_errors(f"{key}.stream"):
            elements = _repeated(make) if options.examples_per_epoch else make()
            self._epochs = group_by_batches(enumerate(elements, start=1), count, truncate=True)
        self._next_epoch = 1

    def epoch(self, epoch: int) -> Examples:
        """Reads an epoch's examples, skipping any earlier epochs that have not been read."""
        skipped, self._next_epoch = epoch - self._next_epoch, epoch + 1
        failure = RunError if epoch > 1 else UsageError
        with wrap_user_errors(f"{self._key}.stream", kind=failure):
            elements = next(itertools.islice(self._epochs, skipped, None), [])
            rows = [(number, row) for number, each in elements for row in self._rows(number, each)]
        if not elements:
            fix = "It must be endless: add .repeat()."
            if not self._options.examples_per_epoch:
                fix += " Or pass its examples, before they are batched."
            raise failure(f"{self._key}.stream ended in epoch {epoch}. {fix}")
        return Examples.of(rows, dict.fromkeys(self._options.fields, self._origin))

    def _rows(self, number: int, batch: Any) -> Iterator[list[Cell]]:
        fields, place = self._options.fields, f"{self._origin}:{number}"
        if not isinstance(batch, Mapping) or not batch.keys() >= set(fields):
            raise UsageError(f"{place}: expected a dict with the fields {', '.join(fields)}.")
        label_sets = has_label_sets(fields)
        if self._options.examples_per_epoch:
            yield [cell_of(batch[name], name, place, label_sets) for name in fields]
            return
        columns = {name: _rows_of(batch, name, place, label_sets) for name in fields}
        if "tags" in columns and "text" in columns:  # The tag 0 is no padding.
            words = (len(str(cell_of(text, "text", place)).split()) for text in columns["text"])
            pairs = zip(columns["tags"], words, strict=True)
            columns["tags"] = [tags[:count] if np.ndim(tags) else tags for tags, count in pairs]
        for row in zip(*columns.values(), strict=True):
            yield [cell_of(x, name, place, label_sets) for name, x in zip(fields, row, strict=True)]


def _repeated(make: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    """Starts a Dataset again whenever it ends, until a pass is empty."""
    while (first := next(elements := iter(make()), None)) is not None:
        yield first
        yield from elements


def _rows_of(batch: Mapping[str, Any], field: str, place: str, label_sets: bool) -> Sequence[Any]:
    """Cuts a field of a batch into rows. Without a mask, trailing zeros and blanks are padding."""
    values, mask = batch[field], batch.get(f"{field}_mask")
    if isinstance(values, tf.RaggedTensor):
        return values.to_list()
    values = np.asarray(values)
    if values.ndim == 0:
        raise UsageError(
            f"{place}: the stream yields single examples. Set examples_per_epoch beside `stream`."
        )
    if mask is not None:
        return [row[real] for row, real in zip(values, np.asarray(mask, bool), strict=True)]
    is_whole = field in _NEVER_TRIMMED or (label_sets and field == LABELS)
    if values.ndim != 2 or values.dtype.kind == "f" or is_whole:
        return list(values)
    return [row[: np.flatnonzero(row).max(initial=-1) + 1] for row in values]
