"""Scoring one model on any of its data sets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.memory import in_parts_that_fit
from tfengine.core.protocols import Objective
from tfengine.core.tally import Tally
from tfengine.data.corpus import Corpus, batch_spec
from tfengine.data.fields import Schema
from tfengine.data.plans import BatchingOptions, BatchPlan
from tfengine.evaluation.metrics import Evidence, Metric
from tfengine.evaluation.predictor import Predictor

Trace = dict[str, str]  # an example's inputs, its `reference` and the model's `output`


class Scores(NamedTuple):
    examples: int
    metrics: dict[str, float]
    traces: list[Trace]


class Scorer:
    def __init__(
        self,
        model: keras.Model,
        objective: Objective,
        predictor: Predictor | None,
        schema: Schema,
        batching: BatchingOptions,
    ) -> None:
        self._predictor = predictor
        self._batching = batching
        self.function = tf.function(
            lambda batch: objective(model, batch, False).logged,
            input_signature=[batch_spec(schema)],
            autograph=False,
        )

    def __call__(
        self,
        corpus: Corpus,
        metrics: Sequence[Metric],
        traces: int = 0,
        between_batches: Callable[[], None] = lambda: None,
    ) -> Scores:
        needs = {metric.reads_outputs for metric in metrics}
        means = self._means(corpus, between_batches) if False in needs else {}
        shown = np.unique(np.linspace(0, len(corpus) - 1, traces).astype(int))
        answered = np.arange(len(corpus)) if True in needs else shown
        outputs = self._outputs(corpus, answered, between_batches)
        references = corpus.examples.texts[corpus.schema.target_name]
        evidence = Evidence(means, list(outputs.values()), references)
        return Scores(
            len(corpus),
            {metric.name: float(metric.compute(evidence)) for metric in metrics},
            [
                {name: corpus.examples.texts[name][index] for name in corpus.schema.inputs}
                | {"reference": references[index], "output": outputs[index]}
                for index in shown
                if index in outputs
            ],
        )

    def _means(self, corpus: Corpus, between_batches: Callable[[], None]) -> dict[str, float]:
        tally = Tally()
        for indices in BatchPlan(self._batching, corpus.widths()).evaluation_batches():
            between_batches()
            for totals in in_parts_that_fit(
                lambda part: self.function(corpus.batch(part)), indices, corpus.place
            ):
                tally.add(totals)
        return tally.means()

    def _outputs(
        self, corpus: Corpus, indices: np.ndarray, between_batches: Callable[[], None]
    ) -> dict[int, str]:
        if self._predictor is None:
            return {}
        predictions = self._predictor(corpus.select(indices), between_batches)
        outputs = (str(prediction[self._predictor.main]) for prediction in predictions)
        return dict(zip(indices.tolist(), outputs, strict=True))
