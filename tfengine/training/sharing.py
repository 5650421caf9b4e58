"""One batch, shared out among workers, devices and cores."""

import concurrent.futures
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput
from tfengine.core.carry import CarriedState
from tfengine.core.seeds import derive_seed
from tfengine.data.batching.loader import Delivery
from tfengine.runtime.devices import thread_pool
from tfengine.runtime.out_of_memory import BatchSplitter
from tfengine.runtime.process_group import ProcessGroup
from tfengine.training.gradients import Gradient
from tfengine.training.step import Derivative, Differentiator, seeded


class _Share(NamedTuple):
    indices: np.ndarray
    is_idle: bool  # With too few examples to go round, it has one that counts for nothing.


class Sharer:
    """Differentiates this worker's part of one task's batches.

    A lane is a thread that takes a share of its own. On a CPU that is faster than giving every
    small op to all the cores.
    """

    def __init__(self, group: ProcessGroup, differentiator: Differentiator, lanes: int) -> None:
        self.carried_state = CarriedState()
        self.differentiator = differentiator
        self._group = group
        self._lanes = lanes
        self._threads = thread_pool(max(1, lanes - 1), "lane")
        self._has_run = False
        self._splitter = BatchSplitter()

    def __call__(
        self, delivery: Delivery, seed: tuple[int | str, ...], loss_scale: float
    ) -> Iterator[tuple[Gradient, list[LossOutput]]]:
        """Yields once, or for each part of a batch that does not fit in memory."""
        group, (_, indices, corpus) = self._group, delivery
        mine = _shares(indices, group.size)[group.rank]
        changed: dict[int, tf.Tensor] = {}
        carried = self.carried_state.vectors

        def differentiate(part: np.ndarray) -> Derivative:
            own_seed = derive_seed(*seed, 0 if len(part) == len(indices) else int(part[0]))
            parts = group.size * round(len(mine.indices) / len(part))
            share = _Share(part, mine.is_idle)
            return self._differentiate(delivery, share, parts, own_seed, loss_scale)

        for gradient, outputs, changed in self._splitter(differentiate, mine.indices, corpus):
            self._assign(changed)
            yield gradient, outputs
        if group.size > 1:
            self._assign(dict(zip(changed, group.chiefs(list(changed.values())), strict=True)))
            if corpus.streams(indices) is not None:
                self.carried_state.merge(group.exchange(self.carried_state.state(since=carried)))

    def _differentiate(
        self, delivery: Delivery, part: _Share, parts: int, seed: int, loss_scale: float
    ) -> Derivative:
        """The delivery has been cut into about this many `parts`."""
        corpus, replicas = delivery.corpus, self._group.replicas
        shares = _shares(part.indices, replicas * min(self._lanes, len(part.indices)))
        shares = [share._replace(is_idle=share.is_idle or part.is_idle) for share in shares]

        def batch_of(number: int) -> Batch:
            indices, is_idle = shares[number]
            is_ready = len(indices) == len(delivery.indices) and not self.differentiator.compiled
            batch = delivery.batch if is_ready else corpus.share(indices, len(shares) * parts)
            batch = batch._replace(mask=0 * batch.mask) if is_idle else batch
            return seeded(self.carried_state.supply(batch, corpus.streams(indices)), seed, number)

        def lane(first: int) -> Derivative:
            return self.differentiator([batch_of(first + n) for n in range(replicas)], loss_scale)

        first, *others = range(0, len(shares), replicas)
        # One thread traces the graph, and the others wait for that.
        jobs = [self._threads.submit(lane, n) for n in others] if self._has_run else []
        try:
            results = [lane(first)]
        finally:
            concurrent.futures.wait(jobs)
        results += [job.result() for job in jobs] or map(lane, others)
        self._has_run = True

        outputs = [output for result in results for output in result.outputs]
        for output, share in zip(outputs, shares, strict=True):
            if not share.is_idle:
                self.carried_state.keep(output, corpus.streams(share.indices))
        gradient = functools.reduce(Gradient.plus, (result.gradient for result in results))
        return Derivative(gradient, outputs, results[0].statistics)

    def _assign(self, statistics: dict[int, tf.Tensor]) -> None:
        for position, value in statistics.items():
            self.differentiator.statistics[position].assign(value)


def _shares(indices: np.ndarray, count: int) -> list[_Share]:
    """Dealt like cards, so that a sorted batch gives shares of a like cost."""
    return [
        _Share(indices[n::count], False) if n < len(indices) else _Share(indices[:1], True)
        for n in range(count)
    ]
