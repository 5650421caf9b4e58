"""Gathers a Dataset's examples into pools without padding, by `tf.data` ops alone.

`Dataset.batch` counts examples, whatever their size. So it only makes small chunks here, and
these are added to a pool until they weigh enough.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfengine.data.batching.leaves import Rows

Parts = tuple[tf.Tensor, ...]  # the row lengths of each ragged axis, and then the values

# These functions have no control flow for AutoGraph to convert, and it is slow to find that out.
as_written = tf.autograph.experimental.do_not_convert


def chunks_of(dataset: tf.data.Dataset, size: int, drop_remainder: bool = False) -> tf.data.Dataset:
    """Joins this many examples at a time. A chunk is a tuple of leaves."""

    @as_written
    def chunk(*window: Any) -> tf.data.Dataset:
        return tf.data.Dataset.zip(tuple(_joined(leaf, size) for leaf in tf.nest.flatten(window)))

    chunks = dataset.window(size, drop_remainder=drop_remainder).flat_map(chunk)
    return chunks.map(as_written(lambda *leaves: tuple(map(_ragged_if_sparse, leaves))))


def _joined(leaf: tf.data.Dataset, size: int) -> tf.data.Dataset:
    """Avoids `ragged_batch` where it can. Its function call for each example is slow."""
    spec = leaf.element_spec
    if isinstance(spec, tf.RaggedTensorSpec) or spec.shape.is_fully_defined():
        return leaf.batch(size)
    return leaf.ragged_batch(size) if spec.shape.rank > 1 else leaf.sparse_batch(size, [None])


def _ragged_if_sparse(rows: Rows | tf.SparseTensor) -> Rows:
    if not isinstance(rows, tf.SparseTensor):
        return rows
    numbers, count = rows.indices[:, 0], rows.dense_shape[0]
    return tf.RaggedTensor.from_value_rowids(rows.values, numbers, count, validate=False)


def pools_of(
    chunks: tf.data.Dataset, weigh: Callable[[Sequence[Rows]], tf.Tensor], limit: int
) -> tf.data.Dataset:
    """Joins chunks in order until their weights reach the limit. A pool is a tuple of leaves."""

    @as_written
    def weighed(*leaves: Rows) -> Any:
        return tuple(map(_parts, leaves)), tf.cast(weigh(leaves), tf.float64)

    chunks = chunks.map(weighed)
    specs, _ = chunks.element_spec

    def nothing() -> Any:
        return tf.nest.map_structure(lambda spec: tf.zeros([0, *spec.shape[1:]], spec.dtype), specs)

    def empty_pool() -> Any:
        return tf.nest.map_structure(_empty_list, specs), tf.constant(0, tf.float64)

    @as_written
    def add(pool: Any, chunk: Any) -> Any:
        (lists, total), (parts, weight) = pool, chunk
        lists, total = tf.nest.map_structure(_appended, lists, parts), total + weight
        return tf.cond(
            total >= limit,
            lambda: (empty_pool(), tf.nest.map_structure(_concatenated, lists, specs)),
            lambda: ((lists, total), nothing()),
        )

    # A last chunk of full weight closes the last pool.
    end = tf.data.Dataset.from_tensors((nothing(), tf.constant(limit, tf.float64)))
    return (
        chunks.concatenate(end)
        .scan(empty_pool(), add)
        .filter(as_written(lambda *leaves: tf.shape(leaves[0][0])[0] > 0))
        .map(as_written(lambda *leaves: tuple(map(_rows, leaves))))
    )


def _parts(rows: Rows) -> Parts:
    if isinstance(rows, tf.RaggedTensor):
        return (*rows.nested_row_lengths(), rows.flat_values)
    return (rows,)


def _rows(parts: Parts) -> Rows:
    *lengths, values = parts
    return tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)


def _list_shape(spec: tf.TensorSpec) -> tf.Tensor:
    return tf.constant([-1, *spec.shape[1:]], tf.int64)


def _empty_list(spec: tf.TensorSpec) -> tf.Tensor:
    """A list grows without copying its values, which `tf.concat` would do for every chunk."""
    return tf.raw_ops.EmptyTensorList(
        element_shape=_list_shape(spec), max_num_elements=-1, element_dtype=spec.dtype
    )


def _appended(tensors: tf.Tensor, tensor: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorListPushBack(input_handle=tensors, tensor=tensor)


def _concatenated(tensors: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    joined, _ = tf.raw_ops.TensorListConcatV2(
        input_handle=tensors,
        element_shape=_list_shape(spec),
        leading_dims=tf.zeros([0], tf.int64),
        element_dtype=spec.dtype,
    )
    return tf.ensure_shape(joined, [None, *spec.shape[1:]])
