"""Batches a `tf.data.Dataset` lazily, in graph ops, as `BatchSampler` does one pool of it."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfengine.core.seeds import derive_seed
from tfengine.data.batching.leaves import (
    Leaf,
    Rows,
    bytes_of,
    count_of,
    with_known_ranks,
    written_order,
)
from tfengine.data.batching.pools import as_written, chunks_of, pools_of
from tfengine.data.batching.sampler import BatchingOptions

# Without `sort_window`, a pool ends at the first of these three limits, but has a few batches.
_POOL_BATCHES, _POOL_EXAMPLES, _POOL_BYTES = 128, 2**16, 2**27
_FEWEST_POOL_BATCHES = 4
_MOST_IN_A_CHUNK = 128


def batched(dataset: tf.data.Dataset, options: BatchingOptions, seed: int) -> tf.data.Dataset:
    with tf.device("/CPU:0"):
        dataset = with_known_ranks(dataset)
        batches = _Batcher(dataset.element_spec, options, seed)(dataset)
        if (count := _cardinality(dataset, options)) is not None:
            batches = batches.apply(tf.data.experimental.assert_cardinality(count))
        return batches.prefetch(2)


class _Batcher:
    def __init__(self, structure: Any, options: BatchingOptions, seed: int) -> None:
        self._structure = structure
        self._options = options
        self._seed = derive_seed(seed, "pools") % 2**31
        self._size = _fixed_size(options)
        self._leaves = [Leaf(spec, options.pad_to_multiple) for spec in tf.nest.flatten(structure)]
        written = written_order(structure)
        uneven = [place for place in written if self._leaves[place].is_uneven]
        self._measured = uneven or written  # the leaves that have a length, from source to target
        has_text = any(leaf.dtype == tf.string for leaf in self._leaves)
        if has_text and not uneven and options.max_tokens:
            raise ValueError("A token budget cannot count whole strings. Map text to ids.")

    def __call__(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        options = self._options
        if self._size and not (options.shuffle or options.is_bucketed):
            chunks = chunks_of(dataset, self._size, options.exact)
            return chunks.map(as_written(lambda *chunk: self._padded(chunk)))
        chunks = chunks_of(dataset, self._chunk_size())
        pools = pools_of(chunks, self._weight, options.sort_window or _POOL_BATCHES)
        draws = tf.data.Dataset.random(self._seed, rerandomize_each_iteration=True)
        # No pool is prefetched: Python hangs at exit while a thread still reads a generator.
        numbered = tf.data.Dataset.zip(pools, draws).enumerate()
        return numbered.flat_map(as_written(lambda number, drawn: self._batches(number, *drawn)))

    def _chunk_size(self) -> int:
        """Whole batches if they have one size, so that only the last pool has a short one."""
        options = self._options
        size = 1 if options.max_tokens else options.size or options.average_size or 1
        if options.sort_window and not options.max_tokens:
            return size
        largest = sum(leaf.likely_bytes(options.max_tokens) for leaf in self._leaves)
        return size * max(1, min(_POOL_BYTES // largest, _MOST_IN_A_CHUNK) // size)

    def _weight(self, chunk: Sequence[Rows]) -> tf.Tensor:
        """Says how many of a pool's batches the chunk counts as."""
        options, examples = self._options, count_of(chunk[0])
        batches = tf.constant(0, tf.float64)
        if size := options.size or options.average_size:
            batches = examples / size
        if budget := options.max_tokens:
            tokens = tf.reduce_sum(tf.minimum(self._costs(self._widths(chunk)), budget))
            batches = tf.maximum(batches, tokens / budget)
        if options.sort_window:
            return batches
        share = tf.maximum(sum(map(bytes_of, chunk)) / _POOL_BYTES, examples / _POOL_EXAMPLES)
        share = tf.minimum(share, batches / _FEWEST_POOL_BATCHES)
        return tf.maximum(batches, share * _POOL_BATCHES)

    def _batches(self, number: tf.Tensor, pool: Sequence[Rows], draw: tf.Tensor) -> tf.data.Dataset:
        options, widths = self._options, self._widths(pool)
        order = tf.range(tf.shape(widths)[0])
        if options.shuffle:
            order = _shuffled(order, draw if options.repack else number + self._seed, 0)
        if options.exact:
            # Dropping before sorting spares the longest examples from going every time.
            order = order[: tf.size(order) // self._size * self._size]
        if options.is_bucketed:
            order = tf.gather(order, tf.argsort(self._ranks(tf.gather(widths, order)), stable=True))
        starts = self._starts(tf.gather(widths, order))
        bounds = tf.concat([starts, [tf.size(order)]], 0)
        turns = tf.range(tf.size(starts))
        if options.shuffle:
            # A batch that falls short of the size stays last.
            full = tf.size(order) // self._size if self._size else tf.size(turns)
            turns = tf.concat([_shuffled(turns[:full], draw, 1), turns[full:]], 0)

        @as_written
        def batch(start: tf.Tensor, end: tf.Tensor) -> Any:
            indices = order[start:end]
            return self._padded([tf.gather(rows, indices) for rows in pool])

        spans = tf.gather(bounds, turns), tf.gather(bounds, turns + 1)
        return tf.data.Dataset.from_tensor_slices(spans).map(batch)

    def _widths(self, leaves: Sequence[Rows]) -> tf.Tensor:
        """Returns [examples, measured leaves]."""
        return tf.stack([self._leaves[n].widths(leaves[n]) for n in self._measured], axis=1)

    def _costs(self, widths: tf.Tensor) -> tf.Tensor:
        reduce = tf.reduce_sum if self._options.token_count == "sum" else tf.reduce_max
        return reduce(widths, axis=1)

    def _ranks(self, widths: tf.Tensor) -> tf.Tensor:
        longest = tf.reduce_max(widths, axis=1)
        first, second = self._options.sort_keys(widths[:, 0], widths[:, -1], longest)
        ranks = first * (2 * tf.reduce_max(longest) + 1) + second
        return -ranks if self._options.descending else ranks

    def _starts(self, widths: tf.Tensor) -> tf.Tensor:
        """Finds where each batch starts. An example that is over the budget goes alone."""
        options, count = self._options, tf.shape(widths)[0]
        if self._size:
            return tf.range(0, count, self._size)
        costs = self._costs(widths)
        budget = options.max_tokens or tf.cast(
            tf.round(options.average_size * tf.reduce_mean(tf.cast(costs, tf.float64))), tf.int64
        )
        most = tf.cast(tf.minimum(budget // costs, tf.cast(count, tf.int64)), tf.int32)
        most = tf.minimum(most, options.size or count)

        def cut(start: tf.Tensor, starts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            padded = self._costs(_running_maximum(widths[start : start + most[start]]))
            totals = padded * tf.range(1, tf.size(padded, tf.int64) + 1)
            rows = tf.math.count_nonzero(totals <= budget, dtype=tf.int32)
            return start + tf.maximum(rows, 1), tf.concat([starts, [start]], 0)

        _, starts = tf.while_loop(
            lambda start, _: start < count,
            cut,
            (0, tf.zeros([0], tf.int32)),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
        )
        return starts

    def _padded(self, leaves: Sequence[Rows]) -> Any:
        count = self._size if self._options.exact else None
        padded = [leaf.padded(rows, count) for leaf, rows in zip(self._leaves, leaves, strict=True)]
        return tf.nest.pack_sequence_as(self._structure, padded)


def _fixed_size(options: BatchingOptions) -> int | None:
    return None if options.max_tokens else options.size


def _cardinality(dataset: tf.data.Dataset, options: BatchingOptions) -> int | None:
    """Counts the batches, if that is possible without reading the examples."""
    examples = tf.get_static_value(dataset.cardinality())
    if examples == tf.data.INFINITE_CARDINALITY:
        return tf.data.INFINITE_CARDINALITY
    if examples in (None, tf.data.UNKNOWN_CARDINALITY) or not (size := _fixed_size(options)):
        return None
    return examples // size if options.exact else -(-examples // size)


def _shuffled(values: tf.Tensor, seed: tf.Tensor, purpose: int) -> tf.Tensor:
    return tf.random.experimental.stateless_shuffle(values, tf.stack([seed, purpose]))


def _running_maximum(widths: tf.Tensor) -> tf.Tensor:
    """TensorFlow has no such op. At this scale, a log-sum-exp is within 0.5 of the maximum."""
    scale = 64
    smooth = tf.math.cumulative_logsumexp(tf.cast(widths, tf.float64) * scale) / scale
    return tf.cast(tf.round(smooth), tf.int64)
