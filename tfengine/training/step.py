"""The two graphs of a training step. Each is traced once, whatever the shapes of the batches.

A gradient is one flat vector over all trainable weights, so that adding, weighing, measuring and
reducing it are single operations.
"""

import functools
from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch, Outcome
from tfengine.core.protocols import Objective
from tfengine.core.variables import WEIGHTS_PREFIX, seed_states
from tfengine.training.optimizers import UpdateRule

OPTIMIZER_PREFIX = "optimizer/"
_SEEDS_PER_REPLICA = 2**16


class Differentiator:
    """The gradient of one batch's summed loss. It changes no trainable weight."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        model: keras.Model,
        objective: Objective,
        spec: Batch,
        weights: Mapping[str, tf.Variable],
    ) -> None:
        self._strategy = strategy
        self._model = model
        self._objective = objective
        self._weights = dict(weights)
        self.reached: frozenset[str] = frozenset()  # known once traced
        self.function = tf.function(self._over_replicas, input_signature=[spec], autograph=False)

    def __call__(self, batch: Batch, seed: int) -> tuple[tf.Tensor, Outcome]:
        return self.function(batch._replace(seed=np.array(divmod(seed % 2**60, 2**30), np.int32)))

    def _over_replicas(self, batch: Batch) -> tuple[tf.Tensor, Outcome]:
        strategy = self._strategy
        gradient, outcome, statistics = strategy.run(self._on_replica, (batch,))
        gradient, outcome = tf.nest.map_structure(
            lambda value: strategy.reduce("SUM", value, axis=None), (gradient, outcome)
        )
        # Only after the gradient, so that a batch which runs out of memory leaves no mark.
        with tf.control_dependencies([gradient]):
            for weight, value in zip(self._model.non_trainable_weights, statistics, strict=True):
                weight.value.assign(strategy.experimental_local_results(value)[0])
        return gradient, outcome

    def _on_replica(self, batch: Batch) -> tuple[tf.Tensor, Outcome, list[tf.Tensor]]:
        context = tf.distribute.get_replica_context()
        if context.num_replicas_in_sync > 1:
            batch = _share_of(batch, context.replica_id_in_sync_group, context.num_replicas_in_sync)
        seeds = [
            (state, tf.add(batch.seed, [number, 0]))
            for number, state in enumerate(seed_states(self._model), start=1)
        ]
        # Within the scope, Keras hands a regularizer only those weights that are mapped.
        regularized = [(w, w.value) for w in self._model.trainable_weights if w.regularizer]
        with (
            tf.GradientTape() as tape,
            keras.StatelessScope(seeds + regularized, collect_losses=True),
        ):
            outcome = self._objective(self._model, batch, True)
            statistics = [tf.identity(w.value) for w in self._model.non_trainable_weights]
        gradients = tape.gradient(outcome.loss.sum, self._weights)
        self.reached = frozenset(name for name, each in gradients.items() if each is not None)
        # Making a sparse gradient dense also sums its repeated rows.
        parts = [
            tf.reshape(gradients[name] if name in self.reached else tf.zeros(weight.shape), [-1])
            for name, weight in self._weights.items()
        ]
        return tf.concat(parts, axis=0), outcome, statistics


def _share_of(batch: Batch, replica: tf.Tensor, replicas: int) -> Batch:
    """One replica's rows. With too few to go round, it gets a row that counts for nothing."""
    rows = tf.shape(batch.indices)[0]
    first = tf.minimum(replica, rows - 1)
    inputs, targets, mask, indices = tf.nest.map_structure(lambda t: t[first::replicas], batch[:4])
    mask *= tf.cast(replica < rows, tf.float32)
    seed = batch.seed + tf.stack([replica * _SEEDS_PER_REPLICA, 0])
    return Batch(inputs, targets, mask, indices, seed)


class Optimizer:
    """Applies a gradient to the weights that it reaches. Momentum never moves the others."""

    def __init__(
        self, strategy: tf.distribute.Strategy, rule: UpdateRule, weights: Mapping[str, tf.Variable]
    ) -> None:
        self._strategy = strategy
        self._rule = rule
        self._weights = dict(weights)
        with strategy.scope():
            self._counts = tf.Variable(tf.zeros([len(weights)], tf.int64), trainable=False)
            self._slots = {
                name: {
                    slot: tf.Variable(tf.fill(weight.shape, first), trainable=False)
                    for slot, first in rule.slots().items()
                }
                for name, weight in weights.items()
            }
        self.function_for = functools.cache(self._trace)

    def variables(self) -> dict[str, tf.Variable]:
        return {f"{OPTIMIZER_PREFIX}updates": self._counts} | {
            f"{OPTIMIZER_PREFIX}{name.removeprefix(WEIGHTS_PREFIX)}/{slot}": variable
            for name, slots in self._slots.items()
            for slot, variable in slots.items()
        }

    def apply(self, gradient: tf.Tensor, rate: float, reached: frozenset[str]) -> None:
        self.function_for(reached)(gradient, np.float32(rate))

    def reset(self) -> None:
        self._counts.assign(tf.zeros_like(self._counts))
        for slots in self._slots.values():
            for slot, first in self._rule.slots().items():
                slots[slot].assign(tf.fill(slots[slot].shape, first))

    def _trace(self, reached: frozenset[str]) -> Callable[[tf.Tensor, np.float32], None]:
        def apply(gradient: tf.Tensor, rate: tf.Tensor) -> None:
            increments = tf.constant([int(name in reached) for name in self._weights], tf.int64)
            counts = tf.cast(self._counts.assign_add(increments), tf.float32)
            self._strategy.run(self._on_replica, (gradient, rate, counts, reached))

        signature = [tf.TensorSpec([None], tf.float32), tf.TensorSpec([], tf.float32)]
        return tf.function(apply, input_signature=signature, autograph=False)

    def _on_replica(
        self, gradient: tf.Tensor, rate: tf.Tensor, counts: tf.Tensor, reached: frozenset[str]
    ) -> None:
        parts = by_weight(gradient, self._weights)
        for (name, weight), count in zip(self._weights.items(), tf.unstack(counts), strict=True):
            if name not in reached:
                continue
            if decay := self._rule.weight_decay:
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=weight.handle, alpha=rate * decay, delta=weight
                )
            handles = {slot: variable.handle for slot, variable in self._slots[name].items()}
            self._rule.update({"var": weight.handle, **handles}, parts[name], rate, count)


def by_weight(gradient: tf.Tensor, weights: Mapping[str, tf.Variable]) -> dict[str, tf.Tensor]:
    parts = tf.split(gradient, [weight.shape.num_elements() for weight in weights.values()])
    return {
        name: tf.reshape(part, weight.shape)
        for (name, weight), part in zip(weights.items(), parts, strict=True)
    }
