"""A model's answers, in the order of their inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.data.batching.sampler import BatchingOptions
from tfengine.data.corpus import Corpus
from tfengine.data.fields import ClassField
from tfengine.data.schema import Schema
from tfengine.runtime.out_of_memory import BatchSplitter

# Scoring and prediction both sort this many examples at a time, so both form the same batches.
EXAMPLES_AT_ONCE = 10_000
_PROBABILITIES_AT_ONCE = 2**23

CLASSES, PROBABILITIES = "classes", "probabilities"

Prediction = dict[str, Any]
_Columns = dict[str, np.ndarray | None]


class PredictStep(Protocol):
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
        predict_step: PredictStep,
        schema: Schema,
        batching: BatchingOptions,
    ) -> None:
        self.main = predict_step.main
        self.classes = schema.target.labels.names if isinstance(schema.target, ClassField) else ()
        fitting = _PROBABILITIES_AT_ONCE // max(1, len(self.classes))
        self.at_once = min(EXAMPLES_AT_ONCE, max(1, fitting))
        self._batching = batching
        self._splitter = BatchSplitter()

        def answer(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor | None]:
            # Every row has the same classes, so the graph need not copy them for each.
            return {k: None if k == CLASSES else v for k, v in predict_step(model, inputs).items()}

        self.function = tf.function(answer, input_signature=[schema.input_specs()], autograph=False)

    @property
    def outputs(self) -> list[str]:
        """The keys of every prediction."""
        return list(self.function.get_concrete_function().structured_outputs)

    def __call__(
        self,
        corpus: Corpus,
        between_batches: Callable[[], None] = lambda: None,
        by_class: bool = True,
    ) -> Iterator[Prediction]:
        """Yields each example's outputs, without those for every class unless `by_class`."""
        inputs, left_out = self._needed(corpus), () if by_class else (CLASSES, PROBABILITIES)
        for start in range(0, len(inputs), self.at_once):
            chunk = inputs.select(np.arange(start, min(start + self.at_once, len(inputs))))
            for columns, row in self._predict(chunk, between_batches, left_out):
                yield row_of(columns, row, self.classes)

    def _run(self, corpus: Corpus, indices: np.ndarray) -> dict[str, tf.Tensor | None]:
        return self.function(corpus.inputs(indices))

    def _needed(self, corpus: Corpus) -> Corpus:
        return corpus.without_targets()

    def _predict(
        self, corpus: Corpus, between_batches: Callable[[], None], left_out: tuple[str, ...]
    ) -> list[tuple[_Columns, int]]:
        """Gives each example's batch and row. Python's numbers would take eight times the room."""

        def answer(indices: np.ndarray) -> dict[int, tuple[_Columns, int]]:
            outputs = self._run(corpus, indices).items()
            columns = columns_of({name: each for name, each in outputs if name not in left_out})
            return {index: (columns, row) for row, index in enumerate(indices.tolist())}

        found: dict[int, tuple[_Columns, int]] = {}
        for indices in corpus.sampler(self._batching).evaluation_batches():
            between_batches()
            for part in self._splitter(answer, indices, corpus):
                found |= part
        return [found[index] for index in range(len(corpus))]


class BatchPredictor(Predictor):
    """Runs a function of whole batches, whose examples keep their targets."""

    def __init__(
        self,
        compute: Callable[[Batch], dict[str, tf.Tensor]],
        main: str,
        schema: Schema,
        batching: BatchingOptions,
    ) -> None:
        self.main, self.classes, self.at_once = main, (), EXAMPLES_AT_ONCE
        self._batching = batching
        self._splitter = BatchSplitter()
        self.function = tf.function(compute, input_signature=[schema.batch_spec()], autograph=False)

    def _run(self, corpus: Corpus, indices: np.ndarray) -> dict[str, tf.Tensor | None]:
        return self.function(corpus.batch(indices))

    def _needed(self, corpus: Corpus) -> Corpus:
        return corpus


def columns_of(outputs: Mapping[str, tf.Tensor | None]) -> _Columns:
    return {k: None if each is None else _decoded(each.numpy()) for k, each in outputs.items()}


def row_of(columns: _Columns, row: int, classes: Sequence[str] = ()) -> Prediction:
    """Gives one example's outputs as Python's own values. A column of None holds the classes."""
    return {k: list(classes) if each is None else _plain(each, row) for k, each in columns.items()}


def _decoded(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return values
    return np.frompyfunc(lambda text: text.decode(errors="replace"), 1, 1)(values)


def _plain(column: np.ndarray, row: int) -> Any:
    return column.item(row) if column.ndim == 1 else column[row].tolist()
