"""Encodes fields into columns, a part at a time on several threads, and caches them."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from tfengine.core.arrays import Arrays, release
from tfengine.core.errors import UsageError
from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.fields import FeatureField, Field, Input
from tfengine.data.numbers import numbers_of
from tfengine.data.progress import progress
from tfengine.data.schema import WEIGHT
from tfengine.data.signals.cells import names_files
from tfengine.data.signals.column import SignalColumn

_MOST_THREADS = 8


def encoded(field: Input | Field, examples: Examples, name: str) -> Column:
    if field.identity is None or (isinstance(field, FeatureField) and names_files(examples, name)):
        return field.column(examples, name)

    def build() -> Iterator[Arrays]:
        with progress(f"Tokenising {name}", len(examples)) as show:
            parts = _in_threads(lambda part: field.column(part, name), examples)
            yield from _pieces(parts, show)

    return Column(**examples.remembered("ids", [name, field.identity], build))


def thinned(
    field: Input | Field, examples: Examples, name: str, column: Column, kept: np.ndarray
) -> Column:
    """Does `column.select(kept)` through the cache. The indices in `kept` must ascend."""
    if field.identity is None or isinstance(column, SignalColumn):
        return column.select(kept)

    def parts() -> Iterator[Column]:
        for start in range(0, len(kept), examples.part_size):
            rows = kept[start : start + examples.part_size]
            yield column.select(rows)
            for array in (column.starts, column.lengths, column.tokens):
                release(array[rows[0] : rows[-1]])

    key = [name, field.identity, hashlib.sha256(kept.data).hexdigest()]
    return Column(**examples.remembered("kept", key, lambda: _pieces(parts())))


def weights_of(examples: Examples) -> np.ndarray:
    if WEIGHT not in examples.texts:
        return np.ones(len(examples), np.float32)

    def build() -> Iterator[Arrays]:
        for part in examples.parts():
            weights = numbers_of(part, WEIGHT)
            for index in np.flatnonzero(weights < 0):
                raise UsageError(f"{part.place(int(index), WEIGHT)}: a weight cannot be negative.")
            yield {WEIGHT: np.nan_to_num(weights)}

    return examples.remembered("weights", None, build)[WEIGHT]


def _pieces(
    parts: Iterable[Column], show: Callable[[int], None] = lambda _: None
) -> Iterator[Arrays]:
    values = examples = 0
    for part in parts:
        yield {
            "values": part.values,
            "starts": values + part.starts.astype(np.int64),
            "lengths": part.lengths.astype(np.int32),
            "tokens": part.tokens.astype(np.int32),
        }
        values, examples = values + len(part.values), examples + len(part.lengths)
        show(examples)


def _in_threads(encode: Callable[[Examples], Column], examples: Examples) -> Iterator[Column]:
    """Yields the encoded parts in order. Threads help because TensorFlow's ops release the GIL."""
    if len(examples) <= examples.part_size:
        yield encode(examples)
        return
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future[Column]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for part in examples.parts():
            pending.append(pool.submit(encode, part))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
