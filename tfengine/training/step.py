"""One update of the weights: accumulate each batch's gradient, then apply the sum once.

Reading a figure on the host leaves a GPU idle, so the graph itself divides, clips and skips. Once
it has skipped an update, it also skips the later ones until the host reads. The weights are then
still those that met the fault, and the host repeats the skipped updates one by one. The result is
that of reading after every step.
"""

import functools
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfengine.core.batch import Total
from tfengine.core.metric_sums import MetricSums
from tfengine.core.protocols import ShardableBatch
from tfengine.core.sharding import Sharding
from tfengine.core.variables import WEIGHTS_PREFIX, Network
from tfengine.runtime.grappler import lightly_rewritten
from tfengine.runtime.process_group import ProcessGroup
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.train_state import StepState
from tfengine.training.accumulator import OBJECTIVE, GradientAccumulator
from tfengine.training.gradients import Gradient
from tfengine.training.guard import Guard, Verdict
from tfengine.training.loss_scale import LossScale
from tfengine.training.optimizer_step import Optimizer
from tfengine.training.options import TrainOptions
from tfengine.training.specs import TaskSpec

Batches = Mapping[str, Sequence[ShardableBatch]]  # of one update, by task
_Sums = dict[str, tuple[list[Gradient], Total]]  # by task, over all workers; on each device

COPY = "copy"  # the order to take over the chief's variables


class StepInfo(NamedTuple):
    step: int
    batches: Batches
    metrics: dict[str, MetricSums]  # by task
    learning_rate: float
    gradient_norm: float  # before clipping
    verdict: Verdict
    time: float  # by `time.monotonic`
    state_met: StepState | None = None  # if the update was skipped


class Trial(NamedTuple):
    """The mean loss of some batches and its gradient, which is None if no target counts."""

    loss: float
    norm: float
    gradient: Gradient | None
    metrics: dict[str, MetricSums]


class _Accumulated(NamedTuple):
    sums: _Sums
    logged: dict[str, list[Mapping[str, Total]]]
    undo: Callable[[], None]  # restores the running statistics and the carried state


class _Attempt(NamedTuple):
    """An update whose figures are still on the device."""

    batches: Batches
    rate: float
    time: float
    counts: dict[str, tf.Tensor]  # of each task's targets
    accumulated: _Accumulated
    loss: tf.Tensor
    norm: tf.Tensor
    applied: tf.Tensor

    @property
    def has_overflowed(self) -> bool:
        return math.isfinite(self.loss) and not math.isfinite(self.norm)


class TrainStep:
    """Call it with each update's batches, and `read` what came of them now and then."""

    def __init__(
        self,
        group: ProcessGroup,
        network: Network,
        tasks: Mapping[str, TaskSpec],
        optimizer: Optimizer,
        options: TrainOptions,
        seed: int,
        lanes: int = 1,
    ) -> None:
        self.step = 0
        self.group = group
        self.network = network
        self.tasks = tasks
        self.optimizer = optimizer
        self.seed = seed
        self.guard = Guard(optimizer.rule, options.max_nonfinite)
        self.sharding = Sharding(group.size, group.rank, group.replicas, lanes)
        self.accumulators = {
            name: GradientAccumulator(group, task, optimizer.packing, options.xla, self.sharding)
            for name, task in tasks.items()
        }
        self.apply_function = functools.cache(self._trace_apply)
        self._loss_scale = LossScale(options.precision == "float16")
        self._unread: list[_Attempt] = []

    def __call__(self, batches: Batches, rate: float) -> None:
        """Advances the step, whether or not the update is applied."""
        self.step += 1
        self._unread.append(self._attempt(batches, rate))

    def read(self) -> Iterator[StepInfo]:
        """Yields the updates since the last reading, each skipped one with the weights it met."""
        unread, self._unread = self._unread, []
        while unread and unread[0].applied:
            yield self._info(self.step - len(unread) + 1, unread.pop(0))
        if len(unread) == 1:  # Nothing has run since, so it need not be made again.
            yield self._resolve(unread.pop())
        self.step -= len(unread)
        for attempt in reversed(unread):
            attempt.accumulated.undo()
        for attempt in unread:
            self.step += 1
            yield self._resolve(self._attempt(attempt.batches, attempt.rate))

    def trial(self, batches: Batches, step: int = 1) -> Trial:
        """Computes what `step` would on these batches, and changes nothing."""
        sums, logged, undo = self._accumulate(batches, step)
        undo()
        metrics = self._metrics(batches, logged)
        sums = {name: each for name, each in sums.items() if each[1].count != 0}
        if not sums:
            return Trial(0.0, 0.0, None, metrics)
        loss, (gradient, *_), factor = self._mean(sums, self._loss_scale.at(step))
        gradient = gradient.times(factor)
        return Trial(float(loss), float(gradient.norm()), gradient, metrics)

    def variables(self) -> dict[str, tf.Variable]:
        return self.network.weights() | self.optimizer.variables()

    def state_dict(self) -> StepState:
        carry = {name: each.carried_state.state() for name, each in self.accumulators.items()}
        return StepState(
            carry=carry, loss_scale=self._loss_scale.state_dict(), lanes=self.sharding.lanes
        )

    def load_state_dict(self, state: StepState) -> None:
        self._loss_scale.load_state_dict(state.loss_scale)
        for name, accumulator in self.accumulators.items():
            accumulator.carried_state.load(state.carry[name])

    def reload(self, checkpoint: Checkpoint, with_optimizer: bool) -> None:
        """Goes back to earlier weights, though not to an earlier step."""
        if with_optimizer:
            checkpoint.restore(self.variables())
        else:
            checkpoint.restore(self.network.weights(), WEIGHTS_PREFIX)
        self.copy_from_chief()

    def copy_from_chief(self) -> None:
        if self.group.size > 1:
            self.group.order(COPY)
            variables = self.variables().values()
            values = self.group.broadcast([tf.convert_to_tensor(each) for each in variables])
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

    def _attempt(self, batches: Batches, rate: float, without: Collection[str] = ()) -> _Attempt:
        accumulated = self._accumulate(batches, self.step)
        sums = {name: each for name, each in accumulated.sums.items() if name not in without}
        follows_applied = self._unread[-1].applied if self._unread else True
        figures = (0.0, 0.0, follows_applied)
        if sums:
            scalars = np.array([rate, self._loss_scale.at(self.step), *self.guard.bounds()])
            with lightly_rewritten(self.group.strategy):
                apply = self.apply_function(*sums)
                figures = apply(list(sums.values()), scalars, follows_applied)
        counts = {name: loss.count for name, (_, loss) in sums.items()}
        # Unread gradients would fill the memory.
        accumulated = accumulated._replace(sums={})
        return _Attempt(batches, rate, time.monotonic(), counts, accumulated, *figures)

    def _accumulate(self, batches: Batches, step: int) -> _Accumulated:
        sums, logged, before = {}, {}, {}
        for name, of_task in batches.items():
            accumulator = self.accumulators[name]
            before[name] = accumulator.carried_state.vectors, accumulator.overwritten
            try:
                for position, batch in enumerate(of_task):
                    seed = (self.seed, step, name, position)
                    accumulator.accumulate(batch, seed, self._loss_scale.at(step))
                gradients, logged[name] = accumulator.gradients, accumulator.logged
            finally:
                accumulator.reset()
            if gradients and self.tasks[name].weight:
                losses = zip(*(each[OBJECTIVE] for each in logged[name]), strict=True)
                loss = Total(*(functools.reduce(tf.add, terms) for terms in losses))
                sums[name] = self.group.all_reduce(gradients), self.group.sum_over_workers(loss)

        def undo() -> None:
            for name, (vectors, statistics) in reversed(before.items()):
                self.accumulators[name].carried_state.vectors = vectors
                weights = self.tasks[name].model.non_trainable_weights
                for position, value in statistics.items():
                    weights[position].value.assign(value)

        return _Accumulated(sums, logged, undo)

    def _mean(
        self, sums: _Sums, loss_scale: tf.Tensor | float
    ) -> tuple[tf.Tensor, list[Gradient], tf.Tensor]:
        """Divides each task's sums once by its own count, weighs them, and adds them up.

        The gradient is still to be multiplied by the last result, which clipping can join.
        """
        losses, factors = [], []
        for name, (_, (total, count)) in sums.items():
            task = self.tasks[name]
            factor = task.weight / (1 if task.summed else count)
            losses.append(total * factor)
            factors.append(tf.cast(factor / loss_scale, tf.float32))
        loss, gradients = functools.reduce(tf.add, losses), [each[0] for each in sums.values()]
        if len(sums) == 1:
            return loss, gradients[0], factors[0]

        def weighted_sum(*by_task: Gradient) -> Gradient:
            return functools.reduce(Gradient.plus, map(Gradient.times, by_task, factors))

        return loss, self.group.map(weighted_sum, *gradients), tf.ones([])

    def _trace_apply(self, *names: str) -> tf.types.experimental.PolymorphicFunction:
        """Makes the graph that divides, clips and applies the sums of these tasks."""
        reached = [self.accumulators[name].reached for name in names]

        def apply(
            sums: list[tuple[list[Gradient], Total]], scalars: tf.Tensor, ok: tf.Tensor
        ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            rate, loss_scale = tf.unstack(tf.cast(scalars[:2], tf.float32))
            least, most, limit = tf.unstack(scalars[2:])
            loss, gradients, factor = self._mean(dict(zip(names, sums, strict=True)), loss_scale)
            norm = gradients[0].norm() * tf.abs(tf.cast(factor, tf.float64))
            ok &= tf.math.is_finite(loss) & tf.math.is_finite(norm)
            ok &= tf.equal(norm, 0) | ((least <= norm) & (norm <= most))
            for _, total in sums:  # A task with nothing to learn from must not move its head.
                ok &= tf.not_equal(total.count, 0)

            factor *= tf.cast(tf.minimum(limit / norm, 1), tf.float32)
            gradient = self.group.distributed(gradients)
            self.optimizer.apply_if(ok, gradient, factor, rate, frozenset[str]().union(*reached))
            return loss, norm, ok

        total = Total(tf.TensorSpec([]), tf.TensorSpec([]))
        specs = map(self.optimizer.packing.spec, reached)
        signature = [[([each] * self.group.replicas, total) for each in specs]]
        signature += [tf.TensorSpec([5], tf.float64), tf.TensorSpec([], bool)]
        return tf.function(apply, input_signature=signature, autograph=False)

    def _resolve(self, attempt: _Attempt) -> StepInfo:
        """Tries again without any task that has no targets, and with lower loss scales."""
        empty = [name for name, count in attempt.counts.items() if count == 0]
        if empty:
            attempt.accumulated.undo()
            attempt = self._attempt(attempt.batches, attempt.rate, empty)
        if attempt.has_overflowed:
            for _ in self._loss_scale.lowering(self.step):
                attempt.accumulated.undo()
                attempt = self._attempt(attempt.batches, attempt.rate, empty)
                if not attempt.has_overflowed:
                    break
        info = self._info(self.step, attempt)
        if info.verdict.applies:
            return info
        # Running statistics go back. Carried state goes forward all the same, since the text does.
        states = [accumulator.carried_state for accumulator in self.accumulators.values()]
        advanced = [each.vectors for each in states]
        attempt.accumulated.undo()
        info = info._replace(state_met=self.state_dict())
        for state, vectors in zip(states, advanced, strict=True):
            state.vectors = vectors
            state.restart_broken()
        return info

    def _info(self, step: int, attempt: _Attempt) -> StepInfo:
        batches, norm = attempt.batches, float(attempt.norm)
        verdict = self.guard.judge(step, float(attempt.loss), norm)
        metrics = self._metrics(batches, attempt.accumulated.logged)
        return StepInfo(step, batches, metrics, attempt.rate, norm, verdict, attempt.time)

    def _metrics(
        self, batches: Batches, logged: Mapping[str, Sequence[Mapping[str, Total]]]
    ) -> dict[str, MetricSums]:
        """Reads the logged sums from the device, and joins those of all workers."""
        workers = self.group.exchange(tf.nest.map_structure(float, logged))
        metrics = {name: MetricSums() for name in batches}
        for name, sums in metrics.items():
            for batch in batches[name]:
                sums.counts.update(batch.counts())
            for totals in (totals for worker in workers for totals in worker[name]):
                sums.add(totals)
        return metrics
