"""One field of every example, as numbers."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfengine.core.arrays import slices, taken
from tfengine.core.spec import FIRST_UNLISTED_ID


@dataclass(frozen=True, eq=False)
class Column:
    values: np.ndarray  # all examples, end to end; perhaps mapped from a file
    starts: np.ndarray
    lengths: np.ndarray  # as stored: cut to the limit, with any end marker
    tokens: np.ndarray  # as read: uncut, without a marker
    shared: Any = None  # whatever the values point into, which every selection keeps

    @classmethod
    def of(cls, values: np.ndarray, lengths: np.ndarray, tokens: np.ndarray) -> Self:
        return cls(values, np.cumsum(lengths) - lengths, lengths, tokens)

    def select(self, indices: np.ndarray) -> Self:
        lengths = self.lengths[indices]
        offsets = np.repeat(self.starts[indices] - (np.cumsum(lengths) - lengths), lengths)
        values = taken(self.values, offsets + np.arange(len(offsets)))
        return dataclasses.replace(
            self.of(values, lengths, self.tokens[indices]), shared=self.shared
        )

    def unknowns(self, unknown_id: int) -> int:
        """Counts the tokens of a text field that the vocabulary lacks."""
        ids = self.values if self.values.ndim == 1 else self.values[:, 0]
        return sum(
            int(((p == unknown_id) | (p >= FIRST_UNLISTED_ID)).sum()) for _, p in slices(ids)
        )

    def examples_with(self, value: int) -> np.ndarray:
        """Returns the indices of the examples that have this value."""
        found = [start + np.flatnonzero(part == value) for start, part in slices(self.values)]
        return np.unique(np.searchsorted(self.starts, np.concatenate(found), side="right") - 1)

    def counts(self, size: int) -> np.ndarray:
        """Counts how often each id below `size` occurs."""
        counts = np.zeros(size, np.int64)
        for _, part in slices(self.values):
            counts += np.bincount(part[part >= 0], minlength=size)
        return counts

    def width(self, indices: np.ndarray, multiple: int) -> int:
        return int(rounded_up(self.lengths[indices].max(initial=1), multiple))

    def padded(
        self, indices: np.ndarray, multiple: int, pad: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the padded values [batch, time, ...], and their mask, bool [batch, time]."""
        lengths = self.lengths[indices]
        positions = np.arange(self.width(indices, multiple))
        real = positions < lengths[:, None]
        padded = np.full(real.shape + self.values.shape[1:], pad, self.values.dtype)
        padded[real] = taken(self.values, (self.starts[indices, None] + positions)[real])
        return padded, real


def rounded_up(lengths: np.ndarray, multiple: int) -> np.ndarray:
    return -(-lengths // multiple) * multiple
