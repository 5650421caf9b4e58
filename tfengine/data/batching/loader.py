"""Training batches, gathered ahead of the step by `tf.data`."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.console import log
from tfengine.data.batching.sampler import BatchSampler
from tfengine.data.corpus import Corpus

_BATCHES_AHEAD = 4


class Cursor(NamedTuple):
    """The next batch to train on. It counts batches consumed, never those prefetched."""

    epoch: int = 1
    batch: int = 0

    @property
    def last_epoch(self) -> int:
        """That of the batch before."""
        return self.epoch if self.batch else max(1, self.epoch - 1)


class Delivery(NamedTuple):
    """A batch, with the means to gather it again in parts and to say where it came from."""

    batch: Batch
    indices: np.ndarray
    corpus: Corpus

    @classmethod
    def of(cls, corpus: Corpus, indices: np.ndarray) -> "Delivery":
        return cls(corpus.batch(indices), indices, corpus)


class DataLoader:
    """One task's batches, from epoch to epoch, up to the end of `last_epoch`."""

    def __init__(
        self, corpus: Corpus, sampler: BatchSampler, last_epoch: int | None = None
    ) -> None:
        self.cursor = Cursor()
        self._corpus = corpus
        self._sampler = sampler
        self._last_epoch = last_epoch
        self._pipeline: Iterator[tuple[Batch, tf.Tensor]] | None = None

    def seek(self, cursor: Cursor) -> None:
        self._pipeline = None
        self.cursor = cursor

    def start_new_epoch(self) -> None:
        """The last epoch starts again, since moving past it would end the run untrained."""
        epoch, batch = self.cursor
        if batch:
            self.seek(Cursor(min(epoch + 1, self._last_epoch or epoch + 1)))

    def take(self, count: int) -> list[Delivery]:
        deliveries = [self._next() for _ in range(count) if not self.exhausted]
        return _joined(deliveries) if self._sampler.options.autobatch else deliveries

    def state(self) -> dict[str, Any]:
        return self.cursor._asdict()

    def load(self, state: dict[str, Any]) -> None:
        self.seek(Cursor(state["epoch"], state["batch"]))

    @property
    def exhausted(self) -> bool:
        return self._last_epoch is not None and self.cursor.epoch > self._last_epoch

    def close(self) -> None:
        """Ends the prefetching thread, which must not outlive the interpreter."""
        self._pipeline = None

    def _next(self) -> Delivery:
        if self._pipeline is None:
            self._pipeline = iter(batch_dataset(self._corpus, self._sampler, self.cursor))
        batch, ends_epoch = next(self._pipeline)
        epoch, position = self.cursor
        self.cursor = Cursor(epoch + 1) if ends_epoch else Cursor(epoch, position + 1)
        return Delivery(batch, batch.indices.numpy(), self._corpus)


class RenewingLoader(DataLoader):
    """Asks for new data as each epoch begins."""

    def __init__(
        self,
        corpus: Corpus,
        sampler: BatchSampler,
        last_epoch: int | None,
        renew: Callable[[int], tuple[Corpus, BatchSampler] | None],
    ) -> None:
        super().__init__(corpus, sampler, last_epoch)
        self._renew = renew
        self._renewed_for: int | None = None

    def state(self) -> dict[str, Any]:
        return super().state() | {"fingerprint": self._corpus.examples.fingerprint}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if self.cursor.batch and state.get("fingerprint") != self._corpus.examples.fingerprint:
            log.warning(f"The data of epoch {self.cursor.epoch} has changed, so it starts again.")
            self.seek(Cursor(self.cursor.epoch))

    def _next(self) -> Delivery:
        if self._renewed_for != self.cursor.epoch:
            self._renewed_for, self._pipeline = self.cursor.epoch, None
            self._corpus, self._sampler = self._renew(self.cursor.epoch) or (
                self._corpus,
                self._sampler,
            )
        return super()._next()


class DataLoaders(dict[str, DataLoader]):
    """Every task's feed, by name."""

    def take(self, draw: Mapping[str, int]) -> dict[str, list[Delivery]]:
        return {task: self[task].take(count) for task, count in draw.items()}

    def state(self) -> dict[str, Any]:
        return {task: loader.state() for task, loader in self.items()}

    def load(self, state: dict[str, Any]) -> None:
        for task, loader in self.items():
            loader.load(state[task])

    def close(self) -> None:
        for loader in self.values():
            loader.close()


def _joined(deliveries: list[Delivery]) -> list[Delivery]:
    """One batch in place of several, which gives the same update sooner."""
    joined = []
    for corpus, group in itertools.groupby(deliveries, lambda delivery: delivery.corpus):
        indices = np.concatenate([delivery.indices for delivery in group])
        joined.append(Delivery.of(corpus, indices))
    return joined


def batch_dataset(corpus: Corpus, sampler: BatchSampler, start: Cursor) -> tf.data.Dataset:
    """Endless pairs of a batch and whether it is the last of its epoch."""

    def generate() -> Iterator[tuple[Batch, bool]]:
        for epoch in itertools.count(start.epoch):
            batches = sampler.batches(epoch)
            for position in range(start.batch if epoch == start.epoch else 0, len(batches)):
                yield corpus.batch(batches[position]), position == len(batches) - 1

    signature = (corpus.schema.batch_spec(), tf.TensorSpec([], tf.bool))
    with tf.device("/CPU:0"):
        dataset = tf.data.Dataset.from_generator(generate, output_signature=signature)
        return dataset.prefetch(_BATCHES_AHEAD)
