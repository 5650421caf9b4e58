"""The two graphs of a training step. Each is traced once, whatever the shapes of the batches."""

import collections
import contextlib
import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput
from tfengine.core.errors import RunError
from tfengine.core.protocols import Objective
from tfengine.core.variables import WEIGHTS_PREFIX, seed_states
from tfengine.runtime.grappler import lightly_rewritten
from tfengine.runtime.out_of_memory import cause_of
from tfengine.training.gradients import Gradient, Packing
from tfengine.training.optimizers import Part, UpdateRule

OPTIMIZER_PREFIX = "optimizer/"
_SEEDS_PER_SHARE = 2**16


class Derivative(NamedTuple):
    gradient: Gradient
    outputs: list[LossOutput]  # of each replica
    statistics: dict[int, tf.Tensor]  # new values of non-trainable weights, by their position


class Differentiator:
    """The gradient of one batch's summed loss, over this worker's devices. It changes nothing."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        model: keras.Model,
        objective: Objective,
        spec: Batch,
        packing: Packing,
        compiled: bool = False,
        is_lean: bool = False,
    ) -> None:
        self._strategy = strategy
        self._model = model
        self._objective = objective
        self._packing = packing
        self.compiled = compiled
        self._is_lean = is_lean and not compiled
        self.statistics = [weight.value for weight in model.non_trainable_weights]
        self.reached: frozenset[str] = frozenset()  # known once traced
        signature = [tf.TensorSpec([], tf.float32), *[spec] * len(strategy.extended.worker_devices)]
        self.function = tf.function(self._over_replicas, input_signature=signature, autograph=False)

    def __call__(self, shares: Sequence[Batch], loss_scale: float) -> Derivative:
        """`shares` has each replica's part of the batch."""
        try:
            with lightly_rewritten(self._strategy) if self._is_lean else contextlib.nullcontext():
                return self.function(np.float32(loss_scale), *shares)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            if not self.compiled:
                raise
            cause = re.search(r"unsupported operations .*?: (\w+) \(", error.message)
            raise RunError(
                "XLA cannot compile this model or objective, so turn train.xla off. "
                + (f"It has no kernel for {cause[1]}." if cause else cause_of(error))
            ) from error

    def _over_replicas(self, loss_scale: tf.Tensor, *shares: Batch) -> Derivative:
        strategy = self._strategy
        given = strategy.experimental_distribute_values_from_function(
            lambda context: shares[context.replica_id_in_sync_group % len(shares)]
        )
        results = strategy.run(self._compile_on_replica, (loss_scale, given))
        gradients, outputs, statistics = zip(
            *strategy.experimental_local_results(results), strict=True
        )
        return Derivative(functools.reduce(Gradient.plus, gradients), list(outputs), statistics[0])

    def _compile_on_replica(self, loss_scale: tf.Tensor, batch: Batch) -> tuple:
        if not self.compiled:
            return self._on_replica(loss_scale, batch)
        return tf.function(self._on_replica, jit_compile=True, autograph=False)(loss_scale, batch)

    def _on_replica(
        self, loss_scale: tf.Tensor, batch: Batch
    ) -> tuple[Gradient, LossOutput, dict[int, tf.Tensor]]:
        seeds = [
            (state, tf.add(batch.seed, [number, 0]))
            for number, state in enumerate(seed_states(self._model), start=1)
        ]
        # Within the scope, Keras hands a regularizer only those weights that are mapped.
        regularized = [(w, w.value) for w in self._model.trainable_weights if w.regularizer]
        with (
            tf.GradientTape() as tape,
            keras.StatelessScope(seeds + regularized, collect_losses=True) as scope,
        ):
            output = self._objective(self._model, batch, True)
        values = enumerate(map(scope.get_current_value, self._model.non_trainable_weights))
        statistics = {position: value for position, value in values if value is not None}
        gradients = tape.gradient(output.loss.sum, self._packing.weights, loss_scale)
        self.reached = frozenset(name for name, each in gradients.items() if each is not None)
        return self._packing.pack(gradients), output, statistics


def seeded(batch: Batch, seed: int, share: int) -> Batch:
    """Each share of a batch draws noise of its own."""
    first, second = divmod(seed % 2**60, 2**30)
    return batch._replace(seed=np.array([first + share * _SEEDS_PER_SHARE, second], np.int32))


class Optimizer:
    """Applies a gradient to the weights that it reaches. Momentum never moves the others."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        rule: UpdateRule,
        packing: Packing,
        constrained: Sequence[keras.Variable] = (),
        tables: Collection[str] = (),
        biases_and_gains: Collection[str] = (),
        rate_scales: Mapping[str, float] | None = None,
    ) -> None:
        self._rate_scales = rate_scales or {}
        self._constrained = constrained
        self._strategy = strategy
        self._rule = rule
        self._packing = packing
        self._weights = weights = packing.weights
        self._kernels = {
            name
            for name, weight in weights.items()
            if weight.shape.rank == 2 and min(weight.shape) > 1 and name not in tables
        }
        self._decays = {
            name: rule.decay_of(name in self._kernels)
            for name, weight in weights.items()
            if rule.weight_decay_on == "all"
            or (weight.shape.rank > 1 and name not in biases_and_gains)
        }
        with strategy.scope():
            self._counts = tf.Variable(tf.zeros([len(weights)], tf.int64), trainable=False)
            self._slots = {
                name: {
                    slot: tf.Variable(tf.fill(weight.shape, first), trainable=False)
                    for slot, first in self._first_slots(name).items()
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

    def apply(
        self,
        gradient: Gradient,
        rate: float,
        reached: frozenset[str],
        only_if: tf.Tensor | None = None,
    ) -> None:
        with lightly_rewritten(self._strategy):
            if only_if is None:
                self.function_for(reached)(gradient, np.float32(rate))
            else:
                self.function_for(reached, True)(gradient, np.float32(rate), only_if)

    def reset(self) -> None:
        self._counts.assign(tf.zeros_like(self._counts))
        for name, slots in self._slots.items():
            for slot, first in self._first_slots(name).items():
                slots[slot].assign(tf.fill(slots[slot].shape, first))

    def _first_slots(self, name: str) -> dict[str, float]:
        return self._rule.kernel_slots() if name in self._kernels else self._rule.slots()

    def _trace(self, reached: frozenset[str], conditional: bool = False) -> Callable[..., None]:
        def apply(gradient: Gradient, rate: tf.Tensor, *only_if: tf.Tensor) -> None:
            if only_if:
                tf.cond(only_if[0], lambda: apply(gradient, rate), lambda: None)
                return
            increments = tf.constant([int(name in reached) for name in self._weights], tf.int64)
            counts = tf.cast(self._counts.assign_add(increments), tf.float32)
            self._strategy.run(self._on_replica, (gradient, rate, counts, reached))
            for weight in self._constrained:
                weight.assign(weight.constraint(weight))

        signature = [self._packing.spec(reached), tf.TensorSpec([], tf.float32)]
        signature += [tf.TensorSpec([], tf.bool)] * conditional
        return tf.function(apply, input_signature=signature, autograph=False)

    def _on_replica(
        self, gradient: Gradient, rate: tf.Tensor, counts: tf.Tensor, reached: frozenset[str]
    ) -> None:
        dense = self._packing.split(gradient.flat)
        rates = {1.0: rate} | {s: rate * s for s in self._rate_scales.values() if s != 1}
        kernels: dict[float, list[Part]] = collections.defaultdict(list)  # by their rate's scale
        others: dict[float, list[Part]] = collections.defaultdict(list)
        for (name, weight), count in zip(self._weights.items(), tf.unstack(counts), strict=True):
            if name not in reached:
                continue
            scale = self._rate_scales.get(name, 1.0)
            if decay := self._decays.get(name):
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=weight.handle, alpha=rates[scale] * decay, delta=weight
                )
            slots = {
                slot: each.handle for slot, each in {"var": weight, **self._slots[name]}.items()
            }
            if name in gradient.rows:
                self._rule.update_rows(slots, gradient.rows[name], rates[scale])
            else:
                (kernels if name in self._kernels else others)[scale].append(
                    Part(slots, dense[name], count)
                )
        for scale, parts in kernels.items():
            self._rule.update_kernels(parts, rates[scale])
        for scale, parts in others.items():
            self._rule.update(parts, rates[scale])
