"""One field of every example, as numbers."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfengine.core.spec import FIRST_UNLISTED_ID, UNKNOWN_ID


@dataclass(frozen=True, eq=False)
class Column:
    values: np.ndarray  # all examples, end to end
    starts: np.ndarray
    lengths: np.ndarray  # as stored: cut to the limit, with any end marker
    tokens: np.ndarray  # as read: uncut, without a marker
    shared: Any = None  # whatever the values point into, which every selection keeps

    @classmethod
    def of(cls, values: np.ndarray, lengths: np.ndarray, tokens: np.ndarray) -> Self:
        return cls(values, np.cumsum(lengths) - lengths, lengths, tokens)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls.of(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.tokens for part in parts]),
        )

    def select(self, indices: np.ndarray) -> Self:
        lengths = self.lengths[indices]
        offsets = np.repeat(self.starts[indices] - (np.cumsum(lengths) - lengths), lengths)
        values = self.values[offsets + np.arange(len(offsets))]
        return dataclasses.replace(
            self.of(values, lengths, self.tokens[indices]), shared=self.shared
        )

    def unknowns(self) -> int:
        """For text."""
        ids = self.values if self.values.ndim == 1 else self.values[:, 0]
        return int(((ids == UNKNOWN_ID) | (ids >= FIRST_UNLISTED_ID)).sum())

    def width(self, indices: np.ndarray, multiple: int) -> int:
        return int(rounded_up(self.lengths[indices].max(initial=1), multiple))

    def padded(self, indices: np.ndarray, multiple: int) -> tuple[np.ndarray, np.ndarray]:
        """Values [batch, time, ...] padded with zeros, and bool [batch, time] marking real ones."""
        lengths = self.lengths[indices]
        positions = np.arange(self.width(indices, multiple))
        real = positions < lengths[:, None]
        padded = np.zeros(real.shape + self.values.shape[1:], self.values.dtype)
        padded[real] = self.values[(self.starts[indices, None] + positions)[real]]
        return padded, real


def rounded_up(lengths: np.ndarray, multiple: int) -> np.ndarray:
    return -(-lengths // multiple) * multiple
