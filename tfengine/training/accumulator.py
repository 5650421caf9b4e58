"""Summing the gradients of one task's batches, over this worker's devices and cores."""

import concurrent.futures
import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput, Total
from tfengine.core.carry import CarriedState
from tfengine.core.errors import RunError
from tfengine.core.placement import is_on_gpu, on_device, uploaded_together
from tfengine.core.protocols import ShardableBatch
from tfengine.core.seeds import derive_seed
from tfengine.core.sharding import Shard, Sharding
from tfengine.core.variables import seed_states
from tfengine.runtime.devices import thread_pool
from tfengine.runtime.grappler import lightly_rewritten
from tfengine.runtime.out_of_memory import BatchSplitter, cause_of
from tfengine.runtime.process_group import ProcessGroup
from tfengine.training.gradients import Gradient, Packing
from tfengine.training.specs import TaskSpec

OBJECTIVE = "objective"  # the name under which the differentiated loss is logged

_SEEDS_PER_SHARD = 2**16


class GradientResult(NamedTuple):
    gradients: list[Gradient]  # of the summed loss times the loss scale, on each device
    outputs: list[LossOutput]  # of each shard
    statistics: dict[int, tf.Tensor]  # new values of non-trainable weights, by their position


def seeded(batch: Batch, seed: int, shard: int) -> Batch:
    """Gives each shard of a batch noise of its own."""
    first, second = divmod(seed % 2**60, 2**30)
    return batch._replace(seed=np.array([first + shard * _SEEDS_PER_SHARD, second], np.int32))


class GradientAccumulator:
    """Adds up the gradients of a summed loss. Its graph is traced once for all shapes.

    A lane is a thread that takes a shard of its own. On a CPU that is faster than giving every
    small op to all the cores.
    """

    def __init__(
        self, group: ProcessGroup, task: TaskSpec, packing: Packing, xla: bool, sharding: Sharding
    ) -> None:
        self.carried_state = CarriedState()
        self.reached: frozenset[str] = frozenset()  # the weights with a gradient, once traced
        self._group = group
        self._task = task
        self._packing = packing
        self._xla = xla
        self._sharding = sharding
        self._threads = thread_pool(max(1, sharding.lanes - 1), "lane")
        self._splitter = BatchSplitter()
        self._has_run = False
        # It seldom changes, so one upload serves many steps.
        self._on_device = functools.cache(lambda scale: tf.identity(np.float32(scale)))
        signature = [tf.TensorSpec([], tf.float32), *[task.batch_spec] * group.replicas]
        self.function = tf.function(self._over_replicas, input_signature=signature, autograph=False)
        self.reset()

    def reset(self) -> None:
        self.gradients: list[Gradient] = []  # on each device
        self.logged: list[Mapping[str, Total]] = []  # for each shard
        self.overwritten: dict[int, tf.Tensor] = {}  # the statistics as they were, by position

    def accumulate(
        self, batch: ShardableBatch, seed: Sequence[int | str], loss_scale: float
    ) -> None:
        """Adds this worker's part of a batch, in halves if it does not fit in memory."""
        group, everyone = self._group, np.arange(len(batch))
        mine = self._sharding.of_worker(len(batch))
        carried, statistics = self.carried_state.vectors, dict[int, tf.Tensor]()

        def compute(rows: np.ndarray) -> GradientResult:
            own_seed = derive_seed(*seed, 0 if len(rows) == len(batch) else int(batch.ids[rows[0]]))
            part = Shard(rows, mine.is_idle, mine.among * round(len(mine.rows) / len(rows)))
            return self._over_lanes(batch, part, own_seed, loss_scale)

        for gradients, outputs, statistics in self._splitter(compute, mine.rows, batch):
            self._add(gradients)
            self.logged += [{**each.logged, OBJECTIVE: each.loss} for each in outputs]
            self._assign(statistics)
        if group.size > 1:
            chiefs = group.broadcast(list(statistics.values()))
            self._assign(dict(zip(statistics, chiefs, strict=True)))
            if batch.streams(everyone) is not None:
                self.carried_state.merge(group.exchange(self.carried_state.state(since=carried)))

    def compute_gradients(self, shards: Sequence[Batch], loss_scale: float) -> GradientResult:
        """Takes a shard for each device, and changes nothing."""
        is_lean = self._task.is_lean and not self._xla
        try:
            with lightly_rewritten(self._group.strategy) if is_lean else contextlib.nullcontext():
                return self.function(self._on_device(loss_scale), *shards)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            if not self._xla:
                raise
            cause = re.search(r"unsupported operations .*?: (\w+) \(", error.message)
            raise RunError(
                "XLA cannot compile this model or objective, so turn train.xla off. "
                + (f"It has no kernel for {cause[1]}." if cause else cause_of(error))
            ) from error

    def _add(self, gradients: list[Gradient]) -> None:
        self.gradients = self._sum([self.gradients, gradients]) if self.gradients else gradients

    def _sum(self, terms: Sequence[list[Gradient]]) -> list[Gradient]:
        return self._group.map(lambda *own: functools.reduce(Gradient.plus, own), *terms)

    def _assign(self, statistics: Mapping[int, tf.Tensor]) -> None:
        if not statistics:
            return
        weights = self._task.model.non_trainable_weights  # Keras walks every layer for this.
        for position, value in statistics.items():
            variable = weights[position].value
            if position not in self.overwritten:
                self.overwritten[position] = tf.identity(variable)
            variable.assign(value)

    def _over_lanes(
        self, batch: ShardableBatch, part: Shard, seed: int, loss_scale: float
    ) -> GradientResult:
        replicas, shards = self._group.replicas, self._sharding.over_lanes(part)

        def tensors(number: int) -> Batch:
            rows, is_idle, among = shards[number]
            shard = batch.shard(rows, among)
            if is_idle:
                shard = shard._replace(mask=0 * shard.mask)
            return seeded(self.carried_state.supply(shard, batch.streams(rows)), seed, number)

        def lane(first: int) -> GradientResult:
            return self.compute_gradients([tensors(first + n) for n in range(replicas)], loss_scale)

        first, *others = range(0, len(shards), replicas)
        # One thread traces the graph, and the others wait for that.
        jobs = [self._threads.submit(lane, n) for n in others] if self._has_run else []
        try:
            results = [lane(first)]
        finally:
            concurrent.futures.wait(jobs)
        results += [job.result() for job in jobs] or map(lane, others)
        self._has_run = True

        result = _joined(results, self._sum([each.gradients for each in results]))
        for output, shard in zip(result.outputs, shards, strict=True):
            if not shard.is_idle:
                self.carried_state.keep(output, batch.streams(shard.rows))
        return result

    def _over_replicas(self, loss_scale: tf.Tensor, *shards: Batch) -> GradientResult:
        strategy = self._group.strategy
        given = self._group.distributed(shards)

        def compiled(*arguments: object) -> GradientResult:
            return tf.function(self._on_replica, jit_compile=True, autograph=False)(*arguments)

        results = strategy.run(compiled if self._xla else self._on_replica, (loss_scale, given))
        local = strategy.experimental_local_results(results)
        gradients, outputs, statistics = _joined(local, [each.gradients[0] for each in local])
        # To add losses from several devices outside the graph, the host would wait for each.
        with tf.device(strategy.extended.worker_devices[0]):
            losses = [Total(*map(tf.identity, each.loss)) for each in outputs]
        outputs = [each._replace(loss=loss) for each, loss in zip(outputs, losses, strict=True)]
        return GradientResult(gradients, outputs, statistics)

    def _on_replica(self, loss_scale: tf.Tensor, batch: Batch) -> GradientResult:
        model = self._task.model
        if self._task.takes_int64_ids and is_on_gpu():
            batch = uploaded_together(batch)
        seeds = [
            (state, tf.add(on_device(batch.seed), [number, 0]))
            for number, state in enumerate(seed_states(model), start=1)
        ]
        # Within the scope, Keras hands a regularizer only those weights that are mapped.
        regularized = [(w, w.value) for w in model.trainable_weights if w.regularizer]
        with (
            tf.GradientTape() as tape,
            keras.StatelessScope(seeds + regularized, collect_losses=True) as scope,
        ):
            output = self._task.objective(model, batch, True)
        values = enumerate(map(scope.get_current_value, model.non_trainable_weights))
        statistics = {position: value for position, value in values if value is not None}
        gradients = tape.gradient(output.loss.sum, self._packing.weights, loss_scale)
        self.reached = frozenset(name for name, each in gradients.items() if each is not None)
        return GradientResult([self._packing.pack(gradients)], [output], statistics)


def _joined(results: Sequence[GradientResult], gradients: list[Gradient]) -> GradientResult:
    """The first shard's running statistics stand for all."""
    outputs = [output for each in results for output in each.outputs]
    return GradientResult(gradients, outputs, results[0].statistics)
