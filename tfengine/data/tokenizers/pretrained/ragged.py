"""Graph ops on ragged tensors, which take memory in proportion to their values."""

import tensorflow as tf


def selected(mask: tf.Tensor, *vectors: tf.Tensor) -> list[tf.Tensor]:
    """Like tf.boolean_mask on each vector, and much quicker to trace."""
    places = tf.where(mask)
    return [tf.raw_ops.GatherNd(params=vector, indices=places) for vector in vectors]


def row_ids(parts: tf.RaggedTensor) -> tf.Tensor:
    """Like value_rowids, which takes memory for every row as if it were the longest."""
    splits = parts.row_splits
    starts = tf.math.unsorted_segment_sum(tf.ones_like(splits), splits, tf.size(parts.values) + 1)
    return tf.cumsum(starts[:-1]) - 1


def grouped(values: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> tf.RaggedTensor:
    """Groups `values` into `count` rows, by their ascending `rows`."""
    lengths = tf.math.unsorted_segment_sum(tf.ones_like(rows, tf.int64), rows, count)
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def kept(parts: tf.RaggedTensor, mask: tf.Tensor) -> tf.RaggedTensor:
    """Keeps the values whose place in the flat `mask` is true."""
    before = tf.pad(tf.cumsum(tf.cast(mask, tf.int64)), [[1, 0]])
    splits = tf.gather(before, parts.row_splits)
    return tf.RaggedTensor.from_row_splits(*selected(mask, parts.values), splits, validate=False)


def regrouped(parts: tf.RaggedTensor, smaller: tf.RaggedTensor) -> tf.RaggedTensor:
    """Replaces each value of `parts` with its row of `smaller`."""
    splits = tf.gather(smaller.row_splits, parts.row_splits)
    return tf.RaggedTensor.from_row_splits(smaller.values, splits, validate=False)


def positions(parts: tf.RaggedTensor) -> tf.Tensor:
    """Gives the place of each value in its row, as int64."""
    return tf.ragged.range(parts.row_lengths()).values


def fused(ids: tf.RaggedTensor, is_unknown: tf.Tensor) -> tf.RaggedTensor:
    """Keeps only the first of each run of unknown ids."""
    return kept(ids, ~(is_unknown & tf.roll(is_unknown, 1, 0) & (positions(ids) > 0)))


def overridden(ids: tf.RaggedTensor, single: tf.Tensor) -> tf.RaggedTensor:
    """Gives an empty row its id in `single`, which is negative for all other rows."""
    lengths = ids.row_lengths() + tf.cast(single >= 0, tf.int64)
    rows = tf.ragged.range(lengths)
    values = tf.gather(single, row_ids(rows))
    values = tf.tensor_scatter_nd_update(values, tf.where(values < 0), ids.values)
    return rows.with_values(values)
