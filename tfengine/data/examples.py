"""Examples as they were read, each with the place that it came from."""

import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Examples:
    texts: Mapping[str, Sequence[str]]  # by field
    lines: np.ndarray
    origins: Mapping[str, str]  # each field's file

    @classmethod
    def of(cls, rows: Iterable[tuple[int, Sequence[str]]], origins: Mapping[str, str]) -> Self:
        """rows: a line number, and a text for each field of `origins`."""
        lines: list[int] = []
        texts: dict[str, list[str]] = {field: [] for field in origins}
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

    def rows(self) -> Iterable[tuple[str, ...]]:
        return zip(*self.texts.values(), strict=True)

    def blank(self) -> np.ndarray:
        """bool [examples]: whether any field is empty or only white space."""
        return np.array([not all(map(str.strip, row)) for row in self.rows()], bool)

    def as_record(self) -> dict[str, Any]:
        return {"texts": self.texts, "lines": self.lines.tolist(), "origins": self.origins}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(record["texts"], np.array(record["lines"], np.int64), record["origins"])

    def place(self, index: int, field: str | None = None) -> str:
        return f"{self.origins[field or next(iter(self.origins))]}:{self.lines[index]}"

    @property
    def files(self) -> str:
        return ", ".join(dict.fromkeys(self.origins.values()))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Of the text alone, so that moving a file or saving it another way changes nothing."""
        digest = hashlib.sha256()
        for column in self.texts.values():
            for text in column:
                digest.update(text.encode() + b"\xff")  # No UTF-8 text holds this byte.
        return digest.hexdigest()[:16]
