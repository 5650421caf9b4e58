"""Training batches, gathered ahead of the step by `tf.data`."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.carry import Streams
from tfengine.core.console import log
from tfengine.core.sharding import Shard, Sharding
from tfengine.data.batching.sampler import BatchSampler
from tfengine.data.corpus import Corpus

_BATCHES_AHEAD = 4
_WHOLE = Sharding()


class Cursor(NamedTuple):
    """The next batch to train on. It counts batches consumed, never those prefetched."""

    epoch: int = 1
    batch: int = 0


class CorpusBatch:
    """Gathers each shard alone, since it pads to its own width and a graph cannot be sliced."""

    def __init__(
        self, corpus: Corpus, ids: np.ndarray, gathered: Iterable[tuple[Shard, Batch]] = ()
    ) -> None:
        self.corpus = corpus
        self.ids = ids
        self._shards = {(*shard.rows.tolist(), shard.among): each for shard, each in gathered}

    def __len__(self) -> int:
        return len(self.ids)

    def shard(self, rows: np.ndarray, shards: int) -> Batch:
        key = (*rows.tolist(), shards)
        if key not in self._shards:
            self._shards[key] = self.corpus.share(self.ids[rows], shards)
        return self._shards[key]

    def streams(self, rows: np.ndarray) -> Streams | None:
        return self.corpus.streams(self.ids[rows])

    def positions(self, rows: np.ndarray) -> int:
        return self.corpus.positions(self.ids[rows])

    def counts(self) -> dict[str, int]:
        return self.corpus.counts(self.ids)

    def place(self, row: int) -> str:
        return self.corpus.place(int(self.ids[row]))

    def show(self, row: int) -> str:
        return self.corpus.show(int(self.ids[row]))

    def record(self) -> dict[str, Any]:
        return {"indices": self.ids.tolist(), **self.corpus.record(self.ids)}


class DataLoader:
    """One task's batches, from epoch to epoch, up to the end of `max_epochs`."""

    def __init__(
        self,
        corpus: Corpus,
        sampler: BatchSampler,
        max_epochs: int | None = None,
        sharding: Sharding = _WHOLE,
    ) -> None:
        self.cursor = Cursor()
        self._corpus = corpus
        self._sampler = sampler
        self._max_epochs = max_epochs
        self._sharding = sharding
        self._pipeline: Iterator[tuple[tf.Tensor, tuple[Batch, ...], tf.Tensor]] | None = None

    def seek(self, cursor: Cursor) -> None:
        self._pipeline = None
        self.cursor = cursor

    def start_new_epoch(self) -> None:
        """The last epoch starts again, since moving past it would end the run untrained."""
        epoch, batch = self.cursor
        if batch:
            self.seek(Cursor(min(epoch + 1, self._max_epochs or epoch + 1)))

    def take(self, count: int) -> list[CorpusBatch]:
        batches = [next(self) for _ in range(count) if not self.exhausted]
        return _joined(batches) if self._sampler.options.autobatch else batches

    def state_dict(self) -> dict[str, Any]:
        return self.cursor._asdict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seek(Cursor(state["epoch"], state["batch"]))

    @property
    def completed_epochs(self) -> int:
        return self.cursor.epoch - 1

    @property
    def last_epoch(self) -> int:
        return self.cursor.epoch if self.cursor.batch else max(1, self.completed_epochs)

    @property
    def exhausted(self) -> bool:
        return self._max_epochs is not None and self.cursor.epoch > self._max_epochs

    def close(self) -> None:
        """Ends the prefetching thread, which must not outlive the interpreter."""
        self._pipeline = None

    def __next__(self) -> CorpusBatch:
        if self._pipeline is None:
            self._pipeline = iter(
                _dataset(self._corpus, self._sampler, self.cursor, self._sharding)
            )
        epoch, position = self.cursor
        try:
            ids, tensors, ends_epoch = next(self._pipeline)
        except tf.errors.UnknownError:
            # tf.data has buried the error, such as a missing file's. This raises it as it was.
            self._corpus.batch(self._sampler.batches(epoch)[position])
            raise
        self.cursor = Cursor(epoch + 1) if ends_epoch else Cursor(epoch, position + 1)
        shards = self._sharding.over_lanes(self._sharding.of_worker(len(ids)))
        return CorpusBatch(self._corpus, ids.numpy(), zip(shards, tensors, strict=False))


class RenewingLoader(DataLoader):
    """Asks for new data as each epoch begins."""

    def __init__(
        self,
        corpus: Corpus,
        sampler: BatchSampler,
        max_epochs: int | None,
        sharding: Sharding,
        renew: Callable[[int], tuple[Corpus, BatchSampler] | None],
        close_source: Callable[[], None],
    ) -> None:
        super().__init__(corpus, sampler, max_epochs, sharding)
        self._renew = renew
        self._close_source = close_source
        self._renewed_for: int | None = None

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"fingerprint": self._corpus.examples.fingerprint}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.cursor.batch and state.get("fingerprint") != self._corpus.examples.fingerprint:
            log.warning(f"The data of epoch {self.cursor.epoch} has changed, so it starts again.")
            self.seek(Cursor(self.cursor.epoch))

    def close(self) -> None:
        self._close_source()
        super().close()

    def __next__(self) -> CorpusBatch:
        if self._renewed_for != self.cursor.epoch:
            self._renewed_for, self._pipeline = self.cursor.epoch, None
            self._corpus, self._sampler = self._renew(self.cursor.epoch) or (
                self._corpus,
                self._sampler,
            )
        return super().__next__()


def _joined(batches: list[CorpusBatch]) -> list[CorpusBatch]:
    """One batch in place of several, which gives the same update sooner."""
    groups = itertools.groupby(batches, lambda batch: batch.corpus)
    return [CorpusBatch(corpus, np.concatenate([b.ids for b in each])) for corpus, each in groups]


def _dataset(
    corpus: Corpus, sampler: BatchSampler, start: Cursor, sharding: Sharding
) -> tf.data.Dataset:
    """Yields each batch's ids, this worker's shards of it, and whether it ends its epoch."""
    # Batches that will be joined are gathered only then.
    count = 0 if sampler.options.autobatch else sharding.replicas * sharding.lanes

    def gathered(ids: np.ndarray) -> tuple[Batch, ...]:
        shards = sharding.over_lanes(sharding.of_worker(len(ids)))[:count]
        tensors = [corpus.share(ids[each.rows], each.among) for each in shards]
        return (*tensors, *tensors[:1] * (count - len(tensors)))  # A tiny batch leaves lanes out.

    def generate() -> Iterator[tuple[np.ndarray, tuple[Batch, ...], bool]]:
        for epoch in itertools.count(start.epoch):
            batches = sampler.batches(epoch)
            for position in range(start.batch if epoch == start.epoch else 0, len(batches)):
                yield batches[position], gathered(batches[position]), position == len(batches) - 1

    shards = (corpus.schema.batch_spec(),) * count
    signature = (tf.TensorSpec([None], tf.int64), shards, tf.TensorSpec([], tf.bool))
    with tf.device("/CPU:0"):
        dataset = tf.data.Dataset.from_generator(generate, output_signature=signature)
        return dataset.prefetch(_BATCHES_AHEAD)
