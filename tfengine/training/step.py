"""The two graphs of a training step. Each is traced once, whatever the shapes of the batches."""

import functools
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch, Outcome
from tfengine.core.protocols import Objective
from tfengine.core.variables import WEIGHTS_PREFIX, seed_states
from tfengine.training.gradients import Gradient, Packing, Rows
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
        packing: Packing,
    ) -> None:
        self._strategy = strategy
        self._model = model
        self._objective = objective
        self._packing = packing
        self.replicas = strategy.num_replicas_in_sync
        self.reached: frozenset[str] = frozenset()  # known once traced
        signature = [spec] * self.replicas
        self.function = tf.function(self._over_replicas, input_signature=signature, autograph=False)

    def __call__(self, shares: Sequence[Batch], seed: int) -> tuple[Gradient, list[Outcome]]:
        """`shares` has each replica's part of the batch, and each gets its own outcome."""
        first = np.array(divmod(seed % 2**60, 2**30), np.int32)
        seeds = (
            first + np.array([n * _SEEDS_PER_REPLICA, 0], np.int32) for n in range(self.replicas)
        )
        return self.function(
            *(s._replace(seed=each) for s, each in zip(shares, seeds, strict=True))
        )

    def _over_replicas(self, *shares: Batch) -> tuple[Gradient, list[Outcome]]:
        strategy = self._strategy
        given = strategy.experimental_distribute_values_from_function(
            lambda context: shares[context.replica_id_in_sync_group]
        )
        (flat, rows), outcome, statistics = strategy.run(self._on_replica, (given,))
        flat = strategy.reduce("SUM", flat, axis=None)
        if self.replicas > 1:
            rows = {
                name: Rows.summed(*strategy.gather(each, axis=0)) for name, each in rows.items()
            }
        # Only after the gradient, so that a batch which runs out of memory leaves no mark.
        with tf.control_dependencies([flat]):
            for weight, value in zip(self._model.non_trainable_weights, statistics, strict=True):
                weight.value.assign(strategy.experimental_local_results(value)[0])
        return Gradient(flat, rows), list(strategy.experimental_local_results(outcome))

    def _on_replica(self, batch: Batch) -> tuple[Gradient, Outcome, list[tf.Tensor]]:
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
        gradients = tape.gradient(outcome.loss.sum, self._packing.weights)
        self.reached = frozenset(name for name, each in gradients.items() if each is not None)
        return self._packing.pack(gradients), outcome, statistics


class Optimizer:
    """Applies a gradient to the weights that it reaches. Momentum never moves the others."""

    def __init__(
        self, strategy: tf.distribute.Strategy, rule: UpdateRule, packing: Packing
    ) -> None:
        self._strategy = strategy
        self._rule = rule
        self._packing = packing
        self._weights = weights = packing.weights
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

    def apply(self, gradient: Gradient, rate: float, reached: frozenset[str]) -> None:
        self.function_for(reached)(gradient, np.float32(rate))

    def reset(self) -> None:
        self._counts.assign(tf.zeros_like(self._counts))
        for slots in self._slots.values():
            for slot, first in self._rule.slots().items():
                slots[slot].assign(tf.fill(slots[slot].shape, first))

    def _trace(self, reached: frozenset[str]) -> Callable[[Gradient, np.float32], None]:
        def apply(gradient: Gradient, rate: tf.Tensor) -> None:
            increments = tf.constant([int(name in reached) for name in self._weights], tf.int64)
            counts = tf.cast(self._counts.assign_add(increments), tf.float32)
            self._strategy.run(self._on_replica, (gradient, rate, counts, reached))

        signature = [self._packing.spec(reached), tf.TensorSpec([], tf.float32)]
        return tf.function(apply, input_signature=signature, autograph=False)

    def _on_replica(
        self, gradient: Gradient, rate: tf.Tensor, counts: tf.Tensor, reached: frozenset[str]
    ) -> None:
        parts = self._packing.split(gradient.flat)
        for (name, weight), count in zip(self._weights.items(), tf.unstack(counts), strict=True):
            if name not in reached:
                continue
            if decay := self._rule.weight_decay:
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=weight.handle, alpha=rate * decay, delta=weight
                )
            slots = {
                slot: each.handle for slot, each in {"var": weight, **self._slots[name]}.items()
            }
            if name in gradient.rows:
                self._rule.update_rows(slots, gradient.rows[name], rate)
            else:
                self._rule.update(slots, parts[name], rate, count)
