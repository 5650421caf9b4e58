"""Examples as they were read, each with the place that it came from."""

import functools
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfengine.core.arrays import IN_MEMORY, Arrays, Build, Store, packed, unpacked

Cell = Any  # text, or for features a float32 array or a `SignalFile`

_MOST_IN_A_PART = 10_000


def is_blank(cell: Cell) -> bool:
    return not (cell.strip() if isinstance(cell, str) else len(cell))


def as_text(cell: Cell) -> str:
    return json.dumps(cell.tolist()) if isinstance(cell, np.ndarray) else str(cell)


class Examples:
    """Holds the cells of each field, and each example's file and line. It is immutable."""

    store: Store = IN_MEMORY  # caches what is computed from these examples

    def __init__(
        self,
        texts: Mapping[str, Sequence[Cell]],
        lines: np.ndarray,
        origins: Mapping[str, str],
        shards: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.texts = texts  # by field
        self.lines = lines
        self.origins = origins  # each field's file, or the list or glob of its files
        self._shards = shards or {}  # for the latter, each example's own file

    @staticmethod
    def of(rows: Iterable[tuple[int, Sequence[Cell]]], origins: Mapping[str, str]) -> "Examples":
        """Builds examples from rows that each have a line number and a cell for each field."""
        lines: list[int] = []
        texts: dict[str, list[Cell]] = {field: [] for field in origins}
        for line, row in rows:
            lines.append(line)
            for column, text in zip(texts.values(), row, strict=True):
                column.append(text)
        return Examples(texts, np.array(lines, np.int64), origins)

    def __len__(self) -> int:
        return len(self.lines)

    def select(self, indices: np.ndarray) -> "Examples":
        chosen = indices.tolist()
        texts = {field: [column[i] for i in chosen] for field, column in self.texts.items()}
        shards = {field: files[indices] for field, files in self._shards.items()}
        return Examples(texts, self.lines[indices], self.origins, shards)

    def only(self, fields: Iterable[str]) -> "Examples":
        origins = {field: self.origins[field] for field in fields}
        texts = {field: self.texts[field] for field in origins}
        return Examples(texts, self.lines, origins, self._shards)

    def with_field(self, field: str, texts: Sequence[Cell], beside: str) -> "Examples":
        """Adds a field that is derived from the field `beside`, and so has the same file."""
        origins = {**self.origins, field: self.origins[beside]}
        shards = {field: self._shards[beside]} if beside in self._shards else {}
        return Examples(
            {**self.texts, field: texts}, self.lines, origins, {**self._shards, **shards}
        )

    @property
    def part_size(self) -> int:
        return _MOST_IN_A_PART

    def parts(self) -> Iterator["Examples"]:
        """Yields the examples in order, in one or more parts that each fit in memory."""
        for start in range(0, len(self) or 1, self.part_size):
            yield self.select(np.arange(start, min(start + self.part_size, len(self))))

    def remembered(self, kind: str, key: Any, build: Build) -> Arrays:
        """Caches what `build` makes of these examples. `key` is JSON data for its other inputs."""
        return IN_MEMORY.fetch(kind, key, build)

    def rows(self) -> Iterable[tuple[Cell, ...]]:
        return zip(*self.texts.values(), strict=True)

    @functools.cached_property
    def blank(self) -> np.ndarray:
        """Marks the examples in which any field is empty or only white space."""
        return np.array([any(map(is_blank, row)) for row in self.rows()], bool)

    def as_record(self) -> dict[str, Any]:
        texts = {field: list(map(as_text, column)) for field, column in self.texts.items()}
        record = {"texts": texts, "lines": self.lines.tolist(), "origins": self.origins}
        shards = {field: files.tolist() for field, files in self._shards.items()}
        return record | ({"shards": shards} if shards else {})

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "Examples":
        shards = {field: np.array(each, object) for field, each in record.get("shards", {}).items()}
        lines = np.array(record["lines"], np.int64)
        return Examples(record["texts"], lines, record["origins"], shards)

    def text(self, index: int, field: str) -> str:
        return as_text(self.texts[field][index])

    def place(self, index: int, field: str | None = None) -> str:
        field = field or next(iter(self.origins))
        file = self._shards[field][index] if field in self._shards else self.origins[field]
        return f"{file}:{self.lines[index]}"

    @property
    def files(self) -> str:
        return ", ".join(dict.fromkeys(self.origins.values()))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Hashes the cells alone, so that moving or resaving a file changes nothing."""
        stored = self.remembered("fingerprint", None, lambda: [{"hash": packed(self._hash())}])
        return unpacked(stored["hash"])

    def _hash(self) -> str:
        digest = hashlib.sha256()
        for field in sorted(self.texts):
            for content in self._hashed(field):
                digest.update(content)
        return digest.hexdigest()[:16]

    def _hashed(self, field: str) -> Iterator[bytes]:
        """Yields every cell, after its length in eight bytes."""
        for cell in self.texts[field]:
            content = cell.encode() if isinstance(cell, str) else cell.tobytes()
            yield len(content).to_bytes(8) + content
