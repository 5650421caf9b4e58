"""Examples that were read from files, as views of arrays that may be larger than memory."""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from tfengine.core.arrays import Arrays, Build, Store, index_type, release, taken
from tfengine.data.examples import Cell, Examples

_TEXTS_AT_ONCE = 2048
_BYTES_AT_ONCE = 1 << 17
_MOST_BYTES_IN_A_PART = 1 << 21


@dataclass(frozen=True, eq=False)
class StoredRows:
    """Holds a split's arrays: `lines`, `shard_ends`, and a field's `.text`, `.bounds`, `.blank`."""

    arrays: Arrays
    shards: Mapping[str, Sequence[str]]  # each field's files
    origins: Mapping[str, str]  # those, as the config names them
    store: Store
    key: Any  # the cache key of the arrays


class StoredExamples(Examples):
    """Selects stored rows by their numbers, and decodes text only when it is asked for."""

    def __init__(
        self, whole: StoredRows, fields: Iterable[str], rows: np.ndarray | None = None
    ) -> None:
        self._whole = whole
        self._rows = rows
        self.store = whole.store
        self.origins = {field: whole.origins[field] for field in fields}
        self.texts = {field: _Texts(whole.arrays, field, rows) for field in self.origins}

    def __len__(self) -> int:
        return len(self._whole.arrays["lines"] if self._rows is None else self._rows)

    @property
    def lines(self) -> np.ndarray:  # type: ignore[override]
        return self._chosen("lines")

    @functools.cached_property
    def blank(self) -> np.ndarray:
        return np.logical_or.reduce([self._chosen(f"{field}.blank") for field in self.texts])

    def select(self, indices: np.ndarray) -> Examples:
        row_type = index_type(len(self._whole.arrays["lines"]))
        rows = indices.astype(row_type) if self._rows is None else self._rows[indices]
        return StoredExamples(self._whole, self.texts, rows)

    def only(self, fields: Iterable[str]) -> Examples:
        return StoredExamples(self._whole, fields, self._rows)

    def with_field(self, field: str, texts: Sequence[Cell], beside: str) -> Examples:
        return self._in_memory().with_field(field, texts, beside)

    def as_record(self) -> dict[str, Any]:
        return self._in_memory().as_record()

    def place(self, index: int, field: str | None = None) -> str:
        row = index if self._rows is None else self._rows[index]
        files = self._whole.shards[field or next(iter(self.origins))]
        return f"{files[self._shard_of(row)]}:{self._whole.arrays['lines'][row]}"

    def remembered(self, kind: str, key: Any, build: Build) -> Arrays:
        return self.store.fetch(kind, [self._identity, key], build)

    @property
    def part_size(self) -> int:
        arrays = self._whole.arrays
        size = max(len(arrays[f"{field}.text"]) for field in self.texts) // len(arrays["lines"])
        return min(super().part_size, 1 + _MOST_BYTES_IN_A_PART // (1 + size))

    @functools.cached_property
    def _identity(self) -> Any:
        rows = None if self._rows is None else hashlib.sha256(self._rows.data).hexdigest()
        return [self._whole.key, list(self.texts), rows]

    def _hashed(self, field: str) -> Iterator[bytes]:
        for joined, gaps, lengths in _Texts(self._whole.arrays, field, self._rows).joined(gap=8):
            joined[gaps[:, None] + np.arange(8)] = lengths.astype(">u8")[:, None].view(np.uint8)
            yield joined.tobytes()

    def _chosen(self, name: str) -> np.ndarray:
        array = self._whole.arrays[name]
        return array if self._rows is None else taken(array, self._rows)

    def _shard_of(self, rows: Any) -> Any:
        return np.searchsorted(self._whole.arrays["shard_ends"], rows, side="right")

    def _in_memory(self) -> Examples:
        numbers = self._shard_of(np.arange(len(self)) if self._rows is None else self._rows)
        shards = {
            field: np.array(files, object)[numbers]
            for field in self.texts
            if (files := list(self._whole.shards[field])) != [self.origins[field]]
        }
        texts = {field: list(column) for field, column in self.texts.items()}
        return Examples(texts, np.array(self.lines), self.origins, shards)


class _Texts(Sequence[str]):
    def __init__(self, arrays: Arrays, field: str, rows: np.ndarray | None) -> None:
        self._text = arrays[f"{field}.text"]
        self._bounds = arrays[f"{field}.bounds"]
        self._rows = rows

    def __len__(self) -> int:
        return len(self._bounds) - 1 if self._rows is None else len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self._decoded())

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        row = range(len(self))[index] if self._rows is None else self._rows[index]
        return self._text[self._bounds[row] : self._bounds[row + 1]].tobytes().decode()

    def joined(self, gap: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields many texts at a time, since a Python loop over them is several times slower.

        Each item holds their bytes with a gap before each text, the gaps' places, and the lengths.
        """
        usual_bytes = 1 + len(self._text) // len(self._bounds)
        at_once = min(_TEXTS_AT_ONCE, 1 + _BYTES_AT_ONCE // usual_bytes)
        for first in range(0, len(self), at_once):
            rows = np.arange(first, min(first + at_once, len(self)))
            rows = rows if self._rows is None else self._rows[rows]
            starts, ends = taken(self._bounds, rows), taken(self._bounds, rows + 1)
            sizes = ends - starts + gap
            gaps = np.cumsum(sizes) - sizes
            places = np.repeat(starts - gap - gaps, sizes) + np.arange(sizes.sum())
            text = self._text if len(self._text) else np.zeros(1, np.uint8)
            yield text.take(places, mode="clip"), gaps, ends - starts
            release(self._text[starts.min() : ends.max()])

    def _decoded(self) -> Iterator[list[str]]:
        for joined, gaps, _ in self.joined(gap=1):
            joined[gaps] = 0
            texts = joined.tobytes().decode().split("\0")[1:]
            if len(texts) > len(gaps):  # JSON can put a zero into a text.
                texts = [each[1:].tobytes().decode() for each in np.split(joined, gaps[1:])]
            yield texts
