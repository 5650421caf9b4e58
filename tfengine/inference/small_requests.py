"""Answers a few short texts in one call of a graph that also tokenises them.

Outside a graph, each of a tokenizer's ops is a call of its own, and together they take several
times as long as a small model does.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfengine.data.batching.sampler import BatchingOptions, BatchSampler
from tfengine.data.examples import Cell
from tfengine.data.schema import Schema
from tfengine.evaluation.predictor import Prediction, Predictor, columns_of, row_of

# A text with more characters than this for each token of the limit is hardly ever within it.
_CHARACTERS_IN_A_TOKEN = 8


def takes_only_text(schema: Schema) -> bool:
    return schema.is_padded and all(each.dtype == tf.string for each in schema.serving_specs())


class SmallRequests:
    """`schema` cuts each field to its limit in tokens, so that no text can take all the memory."""

    def __init__(
        self,
        predictor: Predictor,
        schema: Schema,
        batching: BatchingOptions,
        limits: Mapping[str, int],
    ) -> None:
        self._classes = predictor.classes
        self._batching = batching
        self._limits = np.array([limits[name] for name in schema.inputs])

        def answer(*texts: tf.Tensor) -> tuple[dict[str, tf.Tensor | None], tf.Tensor]:
            inputs = schema.serve(dict(zip(schema.inputs, texts, strict=True)))
            tokens = [tf.shape(inputs[n])[1] - field.markers for n, field in schema.inputs.items()]
            return predictor.function(inputs), tf.stack(tokens)

        self.function = tf.function(answer, input_signature=schema.serving_specs(), autograph=False)
        self._graph = self.function.get_concrete_function()

    def __call__(self, rows: Sequence[Sequence[Cell]], may_cut: bool) -> list[Prediction] | None:
        """Returns None if the rows need sorting into batches, or a message about one of them."""
        if not self._fit_one_batch(rows, may_cut):
            return None
        try:
            outputs, tokens = self._graph(*map(tf.constant, zip(*rows, strict=True)))
        except tf.errors.OpError:
            return None
        if not may_cut and (tokens.numpy() >= self._limits).any():
            return None
        columns = columns_of(outputs)
        return [row_of(columns, row, self._classes) for row in range(len(rows))]

    def _fit_one_batch(self, rows: Sequence[Sequence[Cell]], may_cut: bool) -> bool:
        """Takes each character for a token, since the texts have not been tokenised yet."""
        characters = np.array([[max(1, len(text)) for text in row] for row in rows])
        if not may_cut and (characters > _CHARACTERS_IN_A_TOKEN * self._limits).any():
            return False
        if len(rows) == 1:
            return True
        return len(BatchSampler(self._batching, characters).evaluation_batches()) == 1
