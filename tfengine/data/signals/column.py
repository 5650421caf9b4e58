"""A column of features that stay in their files until a batch needs them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tfengine.data.columns import Column
from tfengine.data.signals.cells import Signal
from tfengine.data.signals.files import SignalFile


@dataclass(frozen=True, eq=False)
class SignalColumn(Column):
    """Its `values` are one `Signal` for each example, and its lengths count frames."""

    count: int = field(kw_only=True)  # numbers at each step
    steps_in_a_frame: int = field(kw_only=True)

    @classmethod
    def holding(
        cls, signals: Sequence[Signal], count: int, cut_at: int | None, steps_in_a_frame: int = 1
    ) -> Self:
        frames = -(-np.fromiter(map(len, signals), np.int64) // steps_in_a_frame)
        return cls(
            np.fromiter(signals, object),
            np.arange(len(signals)),
            frames if cut_at is None else np.minimum(frames, cut_at),
            frames,
            count=count,
            steps_in_a_frame=steps_in_a_frame,
        )

    def select(self, indices: np.ndarray) -> Self:
        starts, lengths, tokens = self.starts[indices], self.lengths[indices], self.tokens[indices]
        return dataclasses.replace(self, starts=starts, lengths=lengths, tokens=tokens)

    def padded(
        self, indices: np.ndarray, multiple: int, pad: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the steps, float32 [batch, time, count], and their mask."""
        time = self.width(indices, multiple) * self.steps_in_a_frame
        padded = np.full([len(indices), time, self.count], pad, np.float32)
        real = np.zeros([len(indices), time], bool)
        for row, index in enumerate(indices):
            signal = self.values[self.starts[index]]
            steps = signal.read() if isinstance(signal, SignalFile) else signal
            steps = steps[: self.lengths[index] * self.steps_in_a_frame]
            padded[row, : len(steps)], real[row, : len(steps)] = steps, True
        return padded, real
