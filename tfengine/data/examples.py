"""Examples as they were read, each with the place that it came from."""

import functools
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

Cell = Any  # text, or for features in memory a float32 array


def is_blank(cell: Cell) -> bool:
    return not (cell.strip() if isinstance(cell, str) else len(cell))


def as_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell.tolist())


@dataclass(frozen=True, eq=False)
class Examples:
    texts: Mapping[str, Sequence[Cell]]  # by field
    lines: np.ndarray
    origins: Mapping[str, str]  # each field's file

    @classmethod
    def of(cls, rows: Iterable[tuple[int, Sequence[Cell]]], origins: Mapping[str, str]) -> Self:
        """rows: a line number, and a text for each field of `origins`."""
        lines: list[int] = []
        texts: dict[str, list[Cell]] = {field: [] for field in origins}
        for line, row in rows:
            lines.append(line)
            for column, text in zip(texts.values(), row, strict=True):
                column.append(text)
        return cls(texts, np.array(lines, np.int64), origins)

    def __len__(self) -> int:
        return len(self.lines)

    def select(self, indices: np.ndarray) -> Self:
        chosen = indices.tolist()
        texts = {field: [column[i] for i in chosen] for field, column in self.texts.items()}
        return type(self)(texts, self.lines[indices], self.origins)

    def only(self, fields: Iterable[str]) -> Self:
        origins = {field: self.origins[field] for field in fields}
        return type(self)({field: self.texts[field] for field in origins}, self.lines, origins)

    def with_field(self, field: str, texts: Sequence[Cell], beside: str) -> Self:
        """A field that is derived from another, and so comes from the same file."""
        origins = {**self.origins, field: self.origins[beside]}
        return type(self)({**self.texts, field: texts}, self.lines, origins)

    def rows(self) -> Iterable[tuple[Cell, ...]]:
        return zip(*self.texts.values(), strict=True)

    @functools.cached_property
    def blank(self) -> np.ndarray:
        """bool [examples]: whether any field is empty or only white space."""
        return np.array([any(map(is_blank, row)) for row in self.rows()], bool)

    def as_record(self) -> dict[str, Any]:
        texts = {field: list(map(as_text, column)) for field, column in self.texts.items()}
        return {"texts": texts, "lines": self.lines.tolist(), "origins": self.origins}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(record["texts"], np.array(record["lines"], np.int64), record["origins"])

    def text(self, index: int, field: str) -> str:
        return as_text(self.texts[field][index])

    def place(self, index: int, field: str | None = None) -> str:
        return f"{self.origins[field or next(iter(self.origins))]}:{self.lines[index]}"

    @property
    def files(self) -> str:
        return ", ".join(dict.fromkeys(self.origins.values()))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Of the text alone, so that moving a file or saving it another way changes nothing."""
        digest = hashlib.sha256()
        for field in sorted(self.texts):
            for cell in self.texts[field]:
                content = cell.encode() if isinstance(cell, str) else cell.tobytes()
                digest.update(len(content).to_bytes(8) + content)
        return digest.hexdigest()[:16]
