"""Offers padded batches on their own, for any `tf.data` pipeline or `keras.Model.fit`."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.seeds import random_generator
from tfengine.data.batching import transformation
from tfengine.data.batching.sampler import BatchingOptions, BatchSampler
from tfengine.data.columns import Column, rounded_up


def batches(examples: Iterable[Any], *, seed: int = 0, **batching: Any) -> tf.data.Dataset:
    """Padded batches of examples of like length. Each pass over the Dataset is a new epoch.

    An example is a list or an array, or a tuple or dict of those and of scalars. Whatever varies
    in length is padded with zeros. `batching` takes the keys of a config's `batching` section.
    A `tf.data.Dataset` of examples is read lazily, a pool at a time, and may be endless.
    """
    options = BatchingOptions(**batching)
    if isinstance(examples, tf.data.Dataset):
        return transformation.batched(examples, options, seed)
    examples = list(examples)
    if not examples:
        raise ValueError("There are no examples to batch.")
    leaves: list[_Leaf] = []  # `sort_by` needs the written order, and keras.tree sorts keys.

    def transposed(values: list[Any]) -> Any:
        if isinstance(values[0], Mapping):
            return {key: transposed([value[key] for value in values]) for key in values[0]}
        if isinstance(values[0], tuple):
            return tuple(transposed([value[n] for value in values]) for n in range(len(values[0])))
        leaves.append(_Leaf(values, options.pad_to_multiple))
        return leaves[-1]

    tree = transposed(examples)
    uneven = [leaf for leaf in leaves if leaf.is_uneven] or leaves
    sampler = BatchSampler(options, np.stack([leaf.widths() for leaf in uneven], axis=1), seed)
    first, epochs = sampler.batches(1), itertools.count(1)
    if not first:
        raise ValueError(
            f"exact=True needs one full batch, and there are {len(examples)} examples."
        )

    def generate() -> Iterator[Any]:
        batched = sampler.batches(epoch := next(epochs))
        # Keras counts on one length for every epoch, which a token budget can miss by a batch.
        if len(batched) != len(first):
            batched = _reshuffled(first, sampler.widths, random_generator(seed, "again", epoch))
        for indices in batched:
            yield keras.tree.map_structure(functools.partial(_Leaf.batch, indices=indices), tree)

    signature = keras.tree.map_structure(lambda leaf: leaf.spec, tree)
    dataset = tf.data.Dataset.from_generator(generate, output_signature=signature)
    return dataset.apply(tf.data.experimental.assert_cardinality(len(first))).prefetch(2)


def _reshuffled(
    batched: list[np.ndarray], widths: np.ndarray, random: np.random.Generator
) -> list[np.ndarray]:
    """Gives batches of the same shapes in a new order, with examples of equal widths swapped."""
    swapped = np.empty(len(widths), int)
    swapped[np.lexsort(widths.T)] = np.lexsort([random.random(len(widths)), *widths.T])
    return [swapped[batched[position]] for position in random.permutation(len(batched))]


class _Leaf:
    """Holds one part of every example, and pads it for a batch."""

    def __init__(self, parts: list[Any], multiple: int) -> None:
        arrays = [np.asarray(part) for part in parts]
        self._is_scalar = arrays[0].ndim == 0
        rows = [array[None] if self._is_scalar else array for array in arrays]
        lengths = np.array([len(row) for row in rows])
        # An empty list has no type or further axes of its own to join with.
        values = np.concatenate([row for row in rows if len(row)] or rows)
        if values.dtype.kind not in "biuf":
            raise ValueError(f"Examples must hold numbers, not {values.dtype}. Map text to ids.")
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        self._column = Column.of(values, lengths, lengths)
        self.is_uneven = bool(lengths.min() != lengths.max())
        self._multiple = multiple if self.is_uneven else 1
        time = [] if self._is_scalar else [None if self.is_uneven else max(1, lengths[0])]
        self.spec = tf.TensorSpec([None, *time, *values.shape[1:]], values.dtype)

    def widths(self) -> np.ndarray:
        return rounded_up(np.maximum(self._column.lengths, 1), self._multiple)

    def batch(self, indices: np.ndarray) -> np.ndarray:
        padded, _ = self._column.padded(indices, self._multiple)
        return padded[:, 0] if self._is_scalar else padded
