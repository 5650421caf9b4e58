"""A gradient over all trainable weights, in few tensors.

Most weights share one flat vector, so that adding, weighing, measuring and reducing it are single
operations. A sparse embedding table has just the rows that a batch used.
"""

import functools
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import tensorflow as tf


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
    rows: dict[str, Rows]  # of the sparse tables that were reached

    def plus(self, other: "Gradient") -> "Gradient":
        joined = {
            name: Rows.summed(
                *(tf.concat(pair, 0) for pair in zip(mine, other.rows[name], strict=True))
            )
            for name, mine in self.rows.items()
            if name in other.rows
        }
        return Gradient(self.flat + other.flat, self.rows | other.rows | joined)

    def times(self, factor: tf.Tensor | float) -> "Gradient":
        rows = {name: Rows(each.indices, each.values * factor) for name, each in self.rows.items()}
        return Gradient(self.flat * factor, rows)

    def norm(self) -> tf.Tensor:
        """float64, as the host would compute it."""
        parts = [self.flat, *(each.values for each in self.rows.values())]
        halves = (tf.cast(tf.nn.l2_loss(part), tf.float64) for part in parts)
        return tf.sqrt(2 * functools.reduce(tf.add, halves))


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
        self._dense = {name: weight for name, weight in weights.items() if name not in sparse}
        self._scales = scales or {}

    def pack(self, gradients: Mapping[str, Any]) -> Gradient:
        """From what a tape returns. Making slices dense also sums their repeated rows."""
        parts = [
            tf.zeros([weight.shape.num_elements()])
            if gradients[name] is None
            else self._scaled(name, tf.reshape(gradients[name], [-1]))
            for name, weight in self._dense.items()
        ]
        rows = {}
        for name in self.sparse:
            if isinstance(given := gradients[name], tf.IndexedSlices):
                rows[name] = Rows.summed(given.indices, self._scaled(name, given.values))
            elif given is not None:
                rows[name] = Rows(tf.range(given.shape[0]), self._scaled(name, given))
        return Gradient(tf.concat([tf.zeros([0]), *parts], axis=0), rows)

    def spec(self, reached: Collection[str]) -> Gradient:
        indices = tf.TensorSpec([None], tf.int32)
        rows = {
            name: Rows(indices, tf.TensorSpec([None, *self.weights[name].shape[1:]]))
            for name in self.sparse
            if name in reached
        }
        return Gradient(tf.TensorSpec([None]), rows)

    def split(self, flat: tf.Tensor) -> dict[str, tf.Tensor]:
        sizes = [weight.shape.num_elements() for weight in self._dense.values()]
        parts = tf.split(flat, sizes) if sizes else []
        return {
            name: tf.reshape(part, weight.shape)
            for (name, weight), part in zip(self._dense.items(), parts, strict=True)
        }

    def by_weight(self, gradient: Gradient) -> dict[str, tf.Tensor]:
        """All dense, to be looked at."""
        return self.split(gradient.flat) | {
            name: tf.scatter_nd(indices[:, None], values, self.weights[name].shape)
            for name, (indices, values) in gradient.rows.items()
        }

    def _scaled(self, name: str, values: tf.Tensor) -> tf.Tensor:
        return values * self._scales[name] if self._scales.get(name, 1) != 1 else values
