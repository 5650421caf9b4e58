"""Making updates, and reading what came of them only now and then.

Each figure that the host reads leaves a GPU idle. So between readings the device itself decides:
it applies an ordinary update, and at the first one that is not, it skips that and all that follow.
At the next reading the weights are thus still those that met the fault, and the host makes the
skipped updates again one by one. The result is that of reading after every step.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import tensorflow as tf

from tfengine.data.batching.loader import DataLoaders
from tfengine.training.learner import Learner, Logged, Update, Work

# Orders to the other workers.
UPDATE, READ = "update", "read"


class _Unread(NamedTuple):
    step: int
    work: Work
    rate: float
    time: float
    restore_statistics: Callable[[], None]
    logged: Logged
    loss: tf.Tensor | float
    norm: tf.Tensor | float
    applied: tf.Tensor


class Stepper:
    def __init__(self, learner: Learner, loaders: DataLoaders, read_every: int) -> None:
        self._learner = learner
        self._loaders = loaders
        self._read_every = read_every
        self._unread: list[_Unread] = []
        self._known: list[Update] = []

    def update(self, draw: Mapping[str, int], rate: float) -> Work:
        learner = self._learner
        learner.group.order(UPDATE, draw=draw, rate=rate)
        work = self._loaders.take(draw)
        if self._read_every == 1 or learner.guard.needs_every_norm:
            self._known = [learner.update(work, rate)]
        else:
            self._unread.append(self._leave_to_device(work, rate))
        return work

    @property
    def reading_due(self) -> bool:
        return bool(self._known) or self._learner.step % self._read_every == 0

    def read(self) -> Iterator[Update]:
        """The updates since the last reading. A skipped one comes while the weights are its own."""
        learner, unread = self._learner, self._unread
        known, self._known, self._unread = self._known, [], []
        yield from known
        if unread:
            learner.group.order(READ)
        while unread and unread[0].applied:
            step, work, rate, made, _, logged, loss, norm, _ = unread.pop(0)
            verdict = learner.guard.judge(step, float(loss), float(norm))
            yield Update(
                step, work, learner.tallies(work, logged), rate, float(norm), verdict, made
            )
        if unread:
            learner.step = unread[0].step - 1
            unread[0].restore_statistics()
            yield from (learner.update(each.work, each.rate) for each in unread)

    def _leave_to_device(self, work: Work, rate: float) -> _Unread:
        learner = self._learner
        learner.step += 1
        restore_statistics = learner.snapshot_of_statistics()
        sums, logged = learner.sums(work, learner.step)
        loss = norm = 0.0
        is_ordinary = self._unread[-1].applied if self._unread else tf.constant(True)
        if sums:
            loss, gradient, reached = learner.weighed(sums, learner.step)
            norm = gradient.norm()
            is_ordinary &= tf.math.is_finite(loss) & tf.math.is_finite(norm)
            for each in sums.values():  # A task with nothing to learn from must not move its head.
                is_ordinary &= tf.not_equal(each.loss.count, 0)
            if limit := learner.guard.limit:
                gradient = gradient.times(tf.cast(tf.minimum(limit / norm, 1), tf.float32))
            learner.optimizer.apply(gradient, rate, reached, only_if=is_ordinary)
        made = learner.step, work, rate, time.monotonic(), restore_statistics
        return _Unread(*made, logged, loss, norm, is_ordinary)
