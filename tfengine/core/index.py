"""Training examples that a model looks up, each under a vector."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import keras
import numpy as np
import tensorflow as tf


class Index(tf.Module):
    """Variables, so that a traced graph sees new vectors and an export holds them all."""

    def __init__(self) -> None:
        super().__init__()
        self._arrays: dict[str, tf.Variable] = {}

    def __getitem__(self, name: str) -> tf.Tensor:
        """`FIELD_texts`, `vectors`, `neighbours`, or `distinct`: whether a target is a new one."""
        return tf.convert_to_tensor(self._arrays[name])

    def __setitem__(self, name: str, array: np.ndarray) -> None:
        if name in self._arrays:
            self._arrays[name].assign(array)
        else:
            self._arrays[name] = tf.Variable(array, trainable=False)

    def fill(self, field: str, texts: Sequence[str], ids: np.ndarray, lengths: np.ndarray) -> None:
        self[f"{field}_texts"] = np.array(texts, object)
        self[f"{field}_ids"] = ids
        self[f"{field}_ends"] = np.cumsum([0, *lengths])

    def ids(self, field: str, entries: tf.Tensor) -> tf.RaggedTensor:
        parts = self[f"{field}_ids"], self[f"{field}_ends"]
        return tf.gather(tf.RaggedTensor.from_row_splits(*parts, validate=False), entries)

    def size(self) -> tf.Tensor:
        return tf.size(self["distinct"])


@runtime_checkable
class IndexedModel(Protocol):
    index: Index
    needs_neighbours: bool  # in training: each entry's nearest other one

    def index_vectors(self, entries: tf.Tensor) -> tf.Tensor:
        """Returns float32 [entries, width]. The nearest vector has the largest dot product."""
        ...

    def index_weights(self) -> Sequence[keras.Variable]:
        """Lists all the weights that those vectors depend on."""
        ...
