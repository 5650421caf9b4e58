"""The tensors of a Dataset's examples, joined without padding and padded for a batch."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tfengine.data.columns import rounded_up

Rows = Any  # one leaf of many examples: a RaggedTensor if its shape varies, or else a Tensor

_STRING_OVERHEAD = 24  # bytes
_LONG_TEXT, _LONG_SIGNAL = 2**12, 2**20  # positions


class Leaf:
    """Describes one tensor of an example. Its length is its first axis of unknown size."""

    def __init__(self, spec: tf.TensorSpec | tf.RaggedTensorSpec, multiple: int) -> None:
        self.dtype = spec.dtype
        self._shape = spec.shape.as_list()
        self._multiple = multiple
        self.is_uneven = None in self._shape

    def likely_bytes(self, max_tokens: int | None) -> int:
        """Estimates what a long example takes, before any has been read."""
        frame = self.dtype.size * math.prod(size or 1 for size in self._shape)
        if not self.is_uneven:
            return frame
        return frame * (max_tokens or (_LONG_SIGNAL if self.dtype.is_floating else _LONG_TEXT))

    def widths(self, rows: Rows) -> tf.Tensor:
        """Gives the positions that each example takes when it is alone, as int64."""
        if not self.is_uneven:
            length = self._shape[0] if self._shape else 1
            return tf.fill([count_of(rows)], tf.constant(max(1, length), tf.int64))
        axis = self._shape.index(None) + 1
        lengths = tf.cast(rows.row_lengths(axis), tf.int64)
        if axis > 1:
            lengths = tf.reduce_max(lengths, list(range(1, axis)))
        return rounded_up(tf.maximum(lengths, 1), self._multiple)

    def padded(self, rows: Rows, count: int | None) -> tf.Tensor:
        """Pads the rows with zeros. `count` is their number, if every batch has the same."""
        if isinstance(rows, tf.RaggedTensor):
            sizes = [-1 if size is None else size for size in self._shape]
            if self.is_uneven:
                sizes[sizes.index(-1)] = tf.reduce_max(self.widths(rows))
            rows = rows.to_tensor(shape=tf.stack([tf.cast(n, tf.int64) for n in [-1, *sizes]]))
        rows = tf.ensure_shape(rows, [count, *self._shape])
        return tf.cast(rows, tf.float32) if self.dtype == tf.float64 else rows


def count_of(rows: Rows) -> tf.Tensor:
    if isinstance(rows, tf.RaggedTensor):
        return rows.nrows(tf.int64)
    return tf.shape(rows, tf.int64)[0]


def bytes_of(rows: Rows) -> tf.Tensor:
    values = rows.flat_values if isinstance(rows, tf.RaggedTensor) else rows
    if values.dtype == tf.string:
        return tf.reduce_sum(tf.cast(tf.strings.length(values), tf.int64) + _STRING_OVERHEAD)
    return tf.size(values, tf.int64) * values.dtype.size


def written_order(structure: Any) -> list[int]:
    """Lists each leaf's place in `tf.nest.flatten`, which sorts keys, in the written order."""

    def walk(node: Any) -> Iterator[int]:
        if not isinstance(node, Mapping | tuple):
            yield node
            return
        for child in node.values() if isinstance(node, Mapping) else node:
            yield from walk(child)

    places = range(len(tf.nest.flatten(structure)))
    return list(walk(tf.nest.pack_sequence_as(structure, list(places))))


def with_known_ranks(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Makes sparse tensors dense, and gives a shape to those that have none.

    `tf.py_function` leaves none. The first example then shows it, except for its length.
    """
    structure = dataset.element_spec
    specs = tf.nest.flatten(structure)
    for spec in specs:
        if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec):
            raise ValueError(f"Examples must hold tensors, not {spec}. Map it away.")
    shapes = [spec.shape for spec in specs]
    if any(shape.rank is None for shape in shapes):
        first = next(iter(dataset), None)
        if first is None:
            raise ValueError("There are no examples to batch.")
        for place, value in enumerate(tf.nest.flatten(first)):
            if shapes[place].rank is None:
                shapes[place] = [None, *value.shape[1:]] if value.shape.rank else []
    elif not any(isinstance(spec, tf.SparseTensorSpec) for spec in specs):
        return dataset

    def shaped(value: Any, shape: Any) -> Any:
        value = tf.sparse.to_dense(value) if isinstance(value, tf.SparseTensor) else value
        return value if isinstance(value, tf.RaggedTensor) else tf.ensure_shape(value, shape)

    @tf.autograph.experimental.do_not_convert
    def example(*parts: Any) -> Any:
        return tf.nest.pack_sequence_as(
            structure, list(map(shaped, tf.nest.flatten(parts), shapes))
        )

    return dataset.map(example)
