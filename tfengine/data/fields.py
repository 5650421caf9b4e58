"""How a field's text becomes a model's tensors, in a corpus and in an exported graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfengine.core.spec import END_ID
from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.vocabulary.base import Vocabulary

_TEXTS_AT_ONCE = 20_000


class Field(Protocol):
    @property
    def spec(self) -> tf.TensorSpec:
        """Of a padded batch."""

    def column(self, examples: Examples, name: str) -> Column: ...

    def serve(self, texts: tf.Tensor) -> tf.Tensor:
        """The padded batch that `column` would give, computed in the graph."""


@dataclass(frozen=True)
class TextField:
    vocabulary: Vocabulary
    end_marker: bool
    cut_at: int | None = None

    @property
    def spec(self) -> tf.TensorSpec:
        return tf.TensorSpec([None, None], tf.int32)

    def column(self, examples: Examples, name: str) -> Column:
        texts, parts = examples.texts[name], []
        with tf.device("/CPU:0"):
            for start in range(0, len(texts) or 1, _TEXTS_AT_ONCE):
                chunk = tf.constant(texts[start : start + _TEXTS_AT_ONCE], tf.string)
                tokens = self.vocabulary.encode(chunk)
                ids = self._fitted(tokens)
                arrays = (ids.values, ids.row_lengths(), tokens.row_lengths())
                parts.append(Column.of(*map(np.asarray, arrays)))
        return Column.joined(parts)

    def serve(self, texts: tf.Tensor) -> tf.Tensor:
        ids = self._fitted(self.vocabulary.encode(texts)).to_tensor()
        return tf.pad(ids, [[0, 0], [0, tf.maximum(0, 1 - tf.shape(ids)[1])]])

    def _fitted(self, ids: tf.RaggedTensor) -> tf.RaggedTensor:
        if self.cut_at is not None:
            ids = ids[:, : self.cut_at]
        if self.end_marker:
            ids = tf.concat([ids, tf.fill([ids.nrows(), 1], END_ID)], axis=1)
        return ids


@dataclass(frozen=True)
class Schema:
    """The fields of a task, and the part that each plays."""

    inputs: Mapping[str, Field]
    target_name: str
    target: Field
    teacher_forced: bool  # whether the model also receives the target, shifted right

    @property
    def fields(self) -> dict[str, Field]:
        return {**self.inputs, self.target_name: self.target}
