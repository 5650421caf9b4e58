"""Scoring one model on any of its data sets."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.batch import LossOutput
from tfengine.core.carry import CARRY, CarriedState
from tfengine.core.metric_sums import MetricSums
from tfengine.core.protocols import AttendingModel, Objective
from tfengine.data.batching.sampler import BatchingOptions
from tfengine.data.batching.windows import windows_to_score
from tfengine.data.corpus import Corpus
from tfengine.data.schema import Schema
from tfengine.evaluation.metrics import EvalPrediction, Metric
from tfengine.evaluation.predictor import Prediction, Predictor
from tfengine.runtime.out_of_memory import BatchSplitter

Trace = dict[str, str]  # an example's inputs, its `reference` and the model's `output`

_LARGEST_PICTURE = 1000  # tokens on both sides together


class Scores(NamedTuple):
    examples: int
    metrics: dict[str, float]
    classes: dict[str, Any]  # figures for each class, if a metric has them
    traces: list[Trace]
    alignments: list[np.ndarray]  # [reference, source] for each trace, if the model attends


class Scorer:
    def __init__(
        self,
        model: keras.Model,
        objective: Objective,
        predictor: Predictor | None,
        schema: Schema,
        batching: BatchingOptions,
    ) -> None:
        self.model = model
        self.predictor = predictor
        self._batching = batching
        self._splitter = BatchSplitter()
        self.function = tf.function(
            lambda batch: objective(model, batch, False),
            input_signature=[schema.batch_spec()],
            autograph=False,
        )
        self._attention = None
        # A user's model may well have a layer of that name.
        if isinstance(model, AttendingModel) and inspect.ismethod(model.attention):
            signature = [schema.batch_spec().inputs]
            self._attention = tf.function(
                model.attention, input_signature=signature, autograph=False
            )

    def __call__(
        self,
        corpus: Corpus,
        metrics: Sequence[Metric],
        traces: int = 0,
        between_batches: Callable[[], None] = lambda: None,
    ) -> Scores:
        needs = {metric.reads_outputs for metric in metrics}
        counted = windows_to_score(corpus)
        batches = counted.sampler(self._batching).evaluation_batches() if False in needs else []
        sums, rows = self.sum_metrics(counted, batches, between_batches)
        shown = np.unique(np.linspace(0, len(corpus) - 1, traces).astype(int))
        answered = np.arange(len(corpus)) if True in needs else shown
        by_class = any(metric.reads_probabilities for metric in metrics)
        predictions, outputs = self._answers(corpus, answered, between_batches, by_class)
        references = corpus.examples.texts[corpus.schema.target_name]
        inputs = {name: corpus.examples.texts[name] for name in corpus.schema.inputs}
        scored = EvalPrediction(
            sums.means(), [*outputs.values()], references, predictions, inputs, rows
        )
        return Scores(
            len(corpus),
            {metric.name: float(metric.compute(scored)) for metric in metrics},
            next((metric.by_class(scored) for metric in metrics if metric.by_class), {}),
            [
                {name: corpus.examples.text(index, name) for name in corpus.schema.inputs}
                | {"reference": references[index], "output": str(outputs[index])}
                for index in shown
                if index in outputs
            ],
            self._alignments(corpus, shown),
        )

    def sum_metrics(
        self,
        corpus: Corpus,
        batches: Iterable[np.ndarray],
        between_batches: Callable[[], None] = lambda: None,
    ) -> tuple[MetricSums, dict[str, np.ndarray]]:
        """The sums of all that the objective logs, and its rows in the corpus's order."""
        sums, carried_state = MetricSums(), CarriedState()
        rows: defaultdict[str, dict[int, np.ndarray]] = defaultdict(dict)

        def score(indices: np.ndarray) -> LossOutput:
            streams = corpus.streams(indices)
            output = self.function(carried_state.supply(corpus.batch(indices), streams))
            carried_state.keep(output, streams)
            for name in output.rows.keys() - {CARRY}:
                rows[name] |= zip(indices.tolist(), output.rows[name].numpy(), strict=True)
            return output

        for indices in batches:
            between_batches()
            for output in self._splitter(score, indices, corpus):
                sums.add(output.logged)
        return sums, {
            name: np.stack([each[i] for i in sorted(each)]) for name, each in rows.items()
        }

    def _alignments(self, corpus: Corpus, indices: np.ndarray) -> list[np.ndarray]:
        if self._attention is None or not corpus.schema.teacher_forced:
            return []
        small = [one for one in indices[:, None] if corpus.positions(one) <= _LARGEST_PICTURE]
        return [self._attention(corpus.batch(one).inputs)[0].numpy() for one in small]

    def _answers(
        self,
        corpus: Corpus,
        indices: np.ndarray,
        between_batches: Callable[[], None],
        by_class: bool,
    ) -> tuple[list[Prediction], dict[int, Any]]:
        """Also the main output of each, by its index."""
        if self.predictor is None:
            return [], {}
        predictions = list(self.predictor(corpus.select(indices), between_batches, by_class))
        outputs = (prediction[self.predictor.main] for prediction in predictions)
        return predictions, dict(zip(indices.tolist(), outputs, strict=True))
