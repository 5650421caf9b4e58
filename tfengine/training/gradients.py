"""A gradient over all trainable weights, in few tensors.

Small weights share one flat vector, so that adding, weighing, measuring and reducing it are single
operations. A large weight is spared the copies. A sparse table has just the rows that a batch used.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

# From here on, copying a gradient takes longer than starting a few more ops.
LARGE = 2**17


class Rows(NamedTuple):
    indices: tf.Tensor  # int32, without repeats
    values: tf.Tensor

    @classmethod
    def summed(cls, indices: tf.Tensor, values: tf.Tensor) -> "Rows":
        """Repeated rows would give the wrong norm, and an optimizer would take each for a step."""
        distinct, places = tf.unique(tf.cast(indices, tf.int32))
        return cls(distinct, tf.math.unsorted_segment_sum(values, places, tf.size(distinct)))


class Gradient(NamedTuple):
    flat: tf.Tensor
    large: dict[str, tf.Tensor]  # of the large weights that were reached
    rows: dict[str, Rows]  # of the sparse tables that were reached

    def plus(self, other: "Gradient") -> "Gradient":
        joined = {
            name: Rows.summed(
                *(tf.concat(pair, 0) for pair in zip(mine, other.rows[name], strict=True))
            )
            for name, mine in self.rows.items()
            if name in other.rows
        }
        sums = {
            name: mine + other.large[name]
            for name, mine in self.large.items()
            if name in other.large
        }
        return Gradient(
            self.flat + other.flat, self.large | other.large | sums, self.rows | other.rows | joined
        )

    def times(self, factor: tf.Tensor | float, multiply: Callable = tf.multiply) -> "Gradient":
        rows = {
            name: Rows(each.indices, multiply(each.values, factor))
            for name, each in self.rows.items()
        }
        large = {name: multiply(each, factor) for name, each in self.large.items()}
        return Gradient(multiply(self.flat, factor), large, rows)

    def norm(self) -> tf.Tensor:
        """float64, as the host would compute it."""
        parts = [self.flat, *self.large.values(), *(each.values for each in self.rows.values())]
        halves = tf.cast(tf.stack([tf.nn.l2_loss(part) for part in parts]), tf.float64)
        return tf.sqrt(2 * tf.reduce_sum(halves))


class Packing:
    """Where each weight's gradient lies, and what it is multiplied by."""

    def __init__(
        self,
        weights: Mapping[str, tf.Variable],
        sparse: Collection[str] = (),
        scales: Mapping[str, float] | None = None,
    ) -> None:
        self.weights = dict(weights)
        self.sparse = [name for name in weights if name in sparse]
        dense = {name: weight for name, weight in weights.items() if name not in sparse}
        self._large = [name for name, each in dense.items() if each.shape.num_elements() >= LARGE]
        self._small = {name: each for name, each in dense.items() if name not in self._large}
        self._scales = scales or {}

    def pack(self, gradients: Mapping[str, Any]) -> Gradient:
        """From what a tape returns. Making slices dense also sums their repeated rows."""
        parts = [
            tf.zeros([weight.shape.num_elements()])
            if gradients[name] is None
            else self._scaled(name, tf.reshape(gradients[name], [-1]))
            for name, weight in self._small.items()
        ]
        large = {
            name: self._scaled(name, tf.reshape(gradients[name], self.weights[name].shape))
            for name in self._large
            if gradients[name] is not None
        }
        rows = {}
        for name in self.sparse:
            if isinstance(given := gradients[name], tf.IndexedSlices):
                rows[name] = Rows.summed(given.indices, self._scaled(name, given.values))
            elif given is not None:
                rows[name] = Rows(tf.range(given.shape[0]), self._scaled(name, given))
        return Gradient(tf.concat([tf.zeros([0]), *parts], axis=0), large, rows)

    def spec(self, reached: Collection[str]) -> Gradient:
        indices = tf.TensorSpec([None], tf.int32)
        rows = {
            name: Rows(indices, tf.TensorSpec([None, *self.weights[name].shape[1:]]))
            for name in self.sparse
            if name in reached
        }
        large = {n: tf.TensorSpec(self.weights[n].shape) for n in self._large if n in reached}
        return Gradient(tf.TensorSpec([None]), large, rows)

    def dense(self, gradient: Gradient) -> dict[str, tf.Tensor]:
        """Gives the gradient of each weight but the sparse tables."""
        sizes = [weight.shape.num_elements() for weight in self._small.values()]
        parts = tf.split(gradient.flat, sizes) if sizes else []
        return gradient.large | {
            name: tf.reshape(part, weight.shape)
            for (name, weight), part in zip(self._small.items(), parts, strict=True)
        }

    def by_weight(self, gradient: Gradient) -> dict[str, tf.Tensor]:
        """All dense, to be looked at."""
        return self.dense(gradient) | {
            name: tf.scatter_nd(indices[:, None], values, self.weights[name].shape)
            for name, (indices, values) in gradient.rows.items()
        }

    def _scaled(self, name: str, values: tf.Tensor) -> tf.Tensor:
        return values * self._scales[name] if self._scales.get(name, 1) != 1 else values
