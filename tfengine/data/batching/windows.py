"""A corpus as continuous text: a few long streams, each read a window at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tfengine.core.arrays import taken
from tfengine.core.batch import Batch
from tfengine.core.carry import Streams
from tfengine.data.batching.sampler import BatchingOptions, BatchSampler
from tfengine.data.columns import Column
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.schema import Schema

# Scoring cuts streams of its own, so that no score depends on the batch size.
_SCORED_STREAM_TOKENS = 4096


@dataclass(frozen=True, eq=False)
class Windows(Corpus):
    """An index is a window's. Its example is the line in which it begins."""

    before: np.ndarray = field(kw_only=True)  # the token that comes before each
    stream_numbers: np.ndarray = field(kw_only=True)
    turns: np.ndarray = field(kw_only=True)  # its place in its stream

    @classmethod
    def cut(cls, corpus: Corpus, streams: int) -> Self:
        """Streams differ in length by at most a token, so none is dropped."""
        name, size = corpus.schema.target_name, corpus.schema.window or 1
        lines = corpus.columns[name]
        bounds = np.unique(np.arange(streams + 1) * len(lines.values) // streams)
        counts = -(-np.diff(bounds) // size)
        numbers = np.repeat(np.arange(len(counts)), counts)
        turns = np.arange(len(numbers)) - np.repeat(np.cumsum(counts) - counts, counts)
        starts = bounds[numbers] + turns * size
        lengths = np.minimum(size, bounds[numbers + 1] - starts)
        return cls(
            corpus.examples.select(np.searchsorted(lines.starts, starts, side="right") - 1),
            corpus.schema,
            {name: Column(lines.values, starts, lengths, lengths)},
            np.ones(len(starts), np.float32),
            # The text ends with the marker that it begins after.
            before=taken(lines.values, (starts - 1) % len(lines.values)),
            stream_numbers=numbers,
            turns=turns,
        )

    def sampler(
        self, options: BatchingOptions, seed: int = 0, sample: int | None = None
    ) -> BatchSampler:
        return _InTurns(options, self.widths(), windows=self)

    def streams(self, indices: np.ndarray) -> Streams:
        return Streams(self.stream_numbers[indices], self.turns[indices] > 0)

    def batch(self, indices: np.ndarray) -> Batch:
        """Each line begins behind the start marker, as a prompt does."""
        batch = super().batch(indices)
        shifted = batch.inputs[self.schema.target_name]
        shifted[:, 0] = self.before[indices]
        shifted[shifted == self.schema.special_ids.end] = self.schema.special_ids.start
        return batch

    def record(self, indices: np.ndarray) -> dict[str, Any]:
        column = self.columns[self.schema.target_name].select(indices)
        arrays = (self.before, self.stream_numbers, self.turns)
        kept = (column.values, column.lengths, *(each[indices] for each in arrays))
        return super().record(indices) | {"windows": [each.tolist() for each in kept]}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], schema: Schema) -> Self:
        values, lengths, before, numbers, turns = (np.array(x, np.int32) for x in record["windows"])
        columns = {schema.target_name: Column.of(values, lengths, lengths)}
        parts = Examples.from_record(record), schema, columns, np.ones(len(lengths), np.float32)
        return cls(*parts, before=before, stream_numbers=numbers, turns=turns)


def windows_to_train(corpus: Corpus, batching: BatchingOptions) -> Corpus:
    """Returns the corpus that the sampler indexes: its windows, if it is continuous text."""
    window = corpus.schema.window
    return corpus if window is None else Windows.cut(corpus, _rows(batching, window))


def windows_to_score(corpus: Corpus) -> Corpus:
    if corpus.schema.window is None:
        return corpus
    tokens = len(corpus.columns[corpus.schema.target_name].values)
    return Windows.cut(corpus, max(1, tokens // _SCORED_STREAM_TOKENS))


@dataclass(frozen=True, eq=False)
class _InTurns(BatchSampler):
    """Never shuffled: each batch goes on where the one before it ended."""

    windows: Windows = field(kw_only=True)

    def batches(self, epoch: int) -> list[np.ndarray]:
        windows = self.windows
        groups = windows.stream_numbers // _rows(self.options, windows.schema.window or 1)
        keys = groups * len(windows) + windows.turns
        order = np.argsort(keys, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)

    def evaluation_batches(self) -> list[np.ndarray]:
        return self.batches(1)


def _rows(batching: BatchingOptions, window: int) -> int:
    fitting = batching.max_tokens and max(1, batching.max_tokens // window)
    return min(filter(None, (batching.size, batching.average_size, fitting)))
