"""Batches in a few fixed shapes, since XLA compiles the step once for each."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from tfengine.core.batch import Batch
from tfengine.data.batching.sampler import BatchingOptions, BatchSampler
from tfengine.data.corpus import Corpus


class Buckets(NamedTuple):
    """Ranges of an example's longest side, the shortest first."""

    widths: np.ndarray  # [buckets, fields]: the most that any of its examples takes
    rows: np.ndarray  # [buckets]

    @classmethod
    def least_wasteful(
        cls, widths: np.ndarray, most: int, rows_for: Callable[[np.ndarray], np.ndarray]
    ) -> Self:
        """Finds at most `most` buckets that give an epoch the fewest positions, filler included."""
        _, groups, counts = np.unique(widths.max(axis=1), return_inverse=True, return_counts=True)
        widest = np.zeros((len(counts), widths.shape[1]), np.int64)
        np.maximum.at(widest, groups, widths)

        # least[n, end]: the positions of the groups before `end`, in at most n buckets.
        least = np.full((min(most, len(counts)) + 1, len(counts) + 1), np.inf)
        least[:, 0] = 0
        starts = np.zeros(least.shape, int)
        for end in range(1, len(counts) + 1):
            shapes = np.maximum.accumulate(widest[:end][::-1])[::-1]  # for each start
            examples = np.cumsum(counts[:end][::-1])[::-1]
            rows = np.minimum(rows_for(shapes), examples)
            totals = least[:-1, :end] + -(-examples // rows) * rows * shapes.sum(axis=1)
            least[1:, end], starts[1:, end] = totals.min(axis=1), totals.argmin(axis=1)

        bounds = [len(counts)]
        for best_starts in starts[:0:-1]:
            bounds.append(best_starts[bounds[-1]])
        firsts = np.unique(bounds)[:-1]
        shapes = np.maximum.reduceat(widest, firsts)
        return cls(shapes, np.minimum(rows_for(shapes), np.add.reduceat(counts, firsts)))

    def of(self, longest: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.widths.max(axis=1), longest)


@dataclass(frozen=True, eq=False)
class ShapedCorpus(Corpus):
    """Pads a batch to its bucket's widths, and a share of it to its part of the bucket's rows."""

    buckets: Buckets = field(kw_only=True)

    @classmethod
    def of(cls, corpus: Corpus, options: BatchingOptions, shapes: int) -> Self:
        sampler = corpus.sampler(options)
        buckets = Buckets.least_wasteful(sampler.widths, shapes, sampler.rows_for)
        if options.exact:  # A batch may then hold examples of any narrower bucket too.
            rows = sampler.rows_for(buckets.widths)
            buckets = Buckets(np.maximum.accumulate(buckets.widths), rows)
        values = {each.name: getattr(corpus, each.name) for each in dataclasses.fields(Corpus)}
        return cls(**values, buckets=buckets)

    def sampler(
        self, options: BatchingOptions, seed: int = 0, sample: int | None = None
    ) -> BatchSampler:
        if options.exact:
            return super().sampler(options, seed, sample)
        return _ByBucket(options, self.widths(), seed, sample, buckets=self.buckets)

    def share(self, indices: np.ndarray, shares: int) -> Batch:
        rows = max(len(indices), -(-self.buckets.rows[self._bucket(indices)] // shares))
        batch = self.batch(np.resize(indices, rows))
        batch.mask[len(indices) :] = 0
        return batch

    def positions(self, indices: np.ndarray) -> int:
        """Leaves out the rows that only fill, so that half of a batch has fewer."""
        return len(indices) * int(self.buckets.widths[self._bucket(indices)].sum())

    def _multiple(self, name: str, indices: np.ndarray) -> int:
        names = self._sequences()
        widths = self.buckets.widths[self._bucket(indices)]
        return int(widths[names.index(name)]) if name in names else 1

    def _positions_by_field(self, indices: np.ndarray) -> dict[str, int]:
        bucket = self._bucket(indices)
        rows = max(len(indices), self.buckets.rows[bucket])
        positions = (rows * self.buckets.widths[bucket]).tolist()
        return dict(zip(self._sequences(), positions, strict=True))

    def _bucket(self, indices: np.ndarray) -> np.ndarray:
        longest = max(self.columns[name].width(indices, 1) for name in self._sequences())
        return self.buckets.of(np.array(longest))


@dataclass(frozen=True, eq=False)
class _ByBucket(BatchSampler):
    buckets: Buckets = field(kw_only=True)

    def _cut(self, order: np.ndarray) -> Iterator[np.ndarray]:
        buckets = self.buckets.of(self.widths[order].max(axis=1, initial=0))
        for bucket, rows in enumerate(self.buckets.rows):
            members = order[buckets == bucket]
            yield from (members[start : start + rows] for start in range(0, len(members), rows))
