"""Applying a gradient to the weights, by one of the update rules."""

import collections
from collections.abc import Callable, Mapping

import tensorflow as tf

from tfengine.core.variables import WEIGHTS_PREFIX, Network, Role
from tfengine.training.gradients import LARGE, Gradient, Packing
from tfengine.training.optimizers import Adam, Part, UpdateRule

OPTIMIZER_PREFIX = "optimizer/"


class Optimizer:
    """Applies a gradient to the weights that it reaches. Momentum never moves the others."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        rule: UpdateRule,
        network: Network,
        scales: Mapping[str, float],
        takes_rows: bool = False,
        precision: str = "float32",
    ) -> None:
        """`scales` slow some weights down, by name, and 0 freezes one."""
        self.rule = rule
        self.weights = {
            name: each
            for name, each in network.weights(Role.TRAINABLE).items()
            if scales.get(name, 1)
        }
        # Fine-tuning meets few of a published table's rows, and Adam leaves the others as they are.
        partly_seen = self._large(network, Role.PRETRAINED) if isinstance(rule, Adam) else []
        sparse = self._large(network, Role.ANY) if takes_rows and rule.takes_rows else []
        if takes_rows and isinstance(rule, Adam) and rule.skips_unseen_rows:
            sparse = partly_seen
        # Most rules divide a gradient by its own size, which would undo a scale on it.
        self.packing = Packing(self.weights, sparse, None if rule.scale_updates else scales)
        self._rate_scales = scales if rule.scale_updates else {}
        self._strategy = strategy
        # In float16, the squares of a normalised matrix would underflow.
        self._dtype = precision if precision == "bfloat16" else "float32"
        self._constrained = network.constrained()
        # A branch takes longer to trace, and to take it the host would have to wait for a GPU.
        moves_seen_rows = isinstance(rule, Adam) and sparse
        self.idles_without_branch = rule.can_idle and not (self._constrained or moves_seen_rows)
        self._kernels = network.weights(Role.KERNEL).keys()
        decayed = self.weights if rule.weight_decay_on == "all" else network.weights(Role.DECAYED)
        self._decays = {name: rule.decay_of(name in self._kernels) for name in decayed}
        with strategy.scope():
            self._counts = tf.Variable(tf.zeros([len(self.weights)], tf.int64), trainable=False)
            self._slots = {
                name: {
                    slot: tf.Variable(tf.fill(weight.shape, first), trainable=False)
                    for slot, first in self._first_slots(name).items()
                }
                for name, weight in self.weights.items()
            }
            # 1 for a row that has had a gradient. Workers cannot pass each other a bool.
            self._seen = {
                name: tf.Variable(tf.zeros(self.weights[name].shape[:1]), trainable=False)
                for name in partly_seen
            }

    def apply_if(
        self,
        ok: tf.Tensor,
        gradient: Gradient,
        factor: tf.Tensor,
        rate: tf.Tensor,
        reached: frozenset[str],
    ) -> None:
        """Applies the gradient times `factor`, or changes nothing. It may be distributed."""

        def scaled(multiply: Callable) -> Gradient:
            return self._strategy.run(lambda own: own.times(factor, multiply), (gradient,))

        if not self.idles_without_branch:
            tf.cond(ok, lambda: self.apply(scaled(tf.multiply), rate, reached), lambda: None)
            return
        factor, rate = (tf.where(ok, each, 0.0) for each in (factor, rate))
        self.apply(scaled(tf.math.multiply_no_nan), rate, reached, ok)

    def apply(
        self,
        gradient: Gradient,
        rate: tf.Tensor,
        reached: frozenset[str],
        ok: tf.Tensor | bool = True,
    ) -> None:
        """If not `ok`, the gradient and the rate must be 0."""
        increments = tf.constant([int(name in reached) for name in self.weights], tf.int64)
        counts = self._counts.assign_add(increments * tf.cast(ok, tf.int64))
        counts = tf.cast(tf.maximum(counts, 1), tf.float32)
        self._strategy.run(self._on_replica, (gradient, rate, counts, ok, reached))
        for name in self._seen.keys() - gradient.rows.keys():
            self._seen[name].assign(tf.ones(self._seen[name].shape))
        for weight in self._constrained:
            weight.assign(weight.constraint(weight))

    def variables(self) -> dict[str, tf.Variable]:
        return {f"{OPTIMIZER_PREFIX}updates": self._counts} | {
            f"{OPTIMIZER_PREFIX}{name.removeprefix(WEIGHTS_PREFIX)}/{slot}": variable
            for name, slots in self._slots.items()
            for slot, variable in (
                slots | ({"seen": self._seen[name]} if name in self._seen else {})
            ).items()
        }

    def reset(self) -> None:
        self._counts.assign(tf.zeros_like(self._counts))
        for name, slots in self._slots.items():
            for slot, first in self._first_slots(name).items():
                slots[slot].assign(tf.fill(slots[slot].shape, first))

    def _large(self, network: Network, role: Role) -> list[str]:
        """For a smaller table, finding the rows takes longer than updating them all."""
        tables = network.weights(Role.LOOKUP_ONLY | role).items()
        return [n for n, w in tables if n in self.weights and w.shape.num_elements() >= LARGE]

    def _first_slots(self, name: str) -> dict[str, float]:
        return self.rule.kernel_slots() if name in self._kernels else self.rule.slots()

    def _on_replica(
        self,
        gradient: Gradient,
        rate: tf.Tensor,
        counts: tf.Tensor,
        ok: tf.Tensor | bool,
        reached: frozenset[str],
    ) -> None:
        dense = self.packing.dense(gradient)
        rates = {1.0: rate} | {s: rate * s for s in self._rate_scales.values() if s != 1}
        kernels: dict[float, list[Part]] = collections.defaultdict(list)  # by their rate's scale
        others: dict[float, list[Part]] = collections.defaultdict(list)
        for (name, weight), count in zip(self.weights.items(), tf.unstack(counts), strict=True):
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
            if name in gradient.rows and isinstance(self.rule, Adam):
                self.rule.update_seen_rows(
                    slots, self._seen[name], gradient.rows[name], rates[scale], count
                )
            elif name in gradient.rows:
                self.rule.update_rows(slots, gradient.rows[name], rates[scale])
            else:
                (kernels if name in self._kernels else others)[scale].append(
                    Part(slots, dense[name], count)
                )
        for scale, parts in kernels.items():
            self.rule.update_kernels(parts, rates[scale], ok, self._dtype)
        for scale, parts in others.items():
            self.rule.update(parts, rates[scale], ok)
