"""A model's answers, in the order of their inputs."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.memory import Splitter
from tfengine.data.corpus import Corpus
from tfengine.data.plans import BatchingOptions
from tfengine.data.schema import Schema

# Scoring and prediction both sort this many examples at a time, so both form the same batches.
EXAMPLES_AT_ONCE = 10_000

Prediction = dict[str, Any]


class Answerer(Protocol):
    """Turns padded inputs into what a user gets, in the graph. An export returns the same."""

    @property
    def main(self) -> str:
        """The output that is compared with a reference."""

    def __call__(self, model: keras.Model, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Each output has one row for each example."""


class Predictor:
    def __init__(
        self,
        model: keras.Model,
        answerer: Answerer,
        schema: Schema,
        batching: BatchingOptions,
    ) -> None:
        self.main = answerer.main
        self._batching = batching
        self._in_parts = Splitter()
        self.function = tf.function(
            lambda inputs: answerer(model, inputs),
            input_signature=[schema.input_specs()],
            autograph=False,
        )

    def __call__(
        self, corpus: Corpus, between_batches: Callable[[], None] = lambda: None
    ) -> Iterator[Prediction]:
        inputs = corpus.without_targets()
        for start in range(0, len(inputs), EXAMPLES_AT_ONCE):
            chunk = np.arange(start, min(start + EXAMPLES_AT_ONCE, len(inputs)))
            yield from self._predict(inputs.select(chunk), between_batches)

    def _predict(self, corpus: Corpus, between_batches: Callable[[], None]) -> list[Prediction]:
        def answer(indices: np.ndarray) -> dict[int, Prediction]:
            outputs = self.function(corpus.inputs(indices))
            columns = {name: _plain(values.numpy()) for name, values in outputs.items()}
            return {
                index: {name: column[row] for name, column in columns.items()}
                for row, index in enumerate(indices.tolist())
            }

        predictions: dict[int, Prediction] = {}
        for indices in corpus.plan(self._batching).evaluation_batches():
            between_batches()
            for part in self._in_parts(answer, indices, corpus):
                predictions |= part
        return [predictions[index] for index in range(len(corpus))]


def _plain(values: np.ndarray) -> list[Any]:
    if values.dtype == object:
        decode = np.frompyfunc(lambda text: text.decode(errors="replace"), 1, 1)
        values = decode(values)
    return values.tolist()
