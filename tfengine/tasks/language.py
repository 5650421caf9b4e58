"""Text on its own: its probability, and how it may go on."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.data.lengths import MaxLength
from tfengine.data.options import DataOptions
from tfengine.data.schema import WEIGHT, Schema
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation.options import EvalOptions
from tfengine.objectives.cross_entropy import shifted_right, token_losses
from tfengine.tasks.sequences import Sequences
from tfengine.tasks.task import (
    FieldVocabularies,
    MetricMakers,
    Task,
    TaskPredictStep,
    TaskSettings,
    Tensors,
)


@dataclass(frozen=True)
class LanguageModelling(Sequences):
    """The one field is the target in training, and the prompt in prediction."""

    window: int | None

    target = "text"
    default_metrics = ("perplexity", "loss")
    objectives = ("likelihood",)
    decode_methods = ("sampling", "beam", "score")

    @classmethod
    def from_options(cls, model: Any, data: DataOptions) -> Task:
        return cls((cls.target,), data.window)

    @property
    def defaults(self) -> Mapping[str, Any]:  # type: ignore[override]
        """A trace would only continue a line that has ended. In a stream, no line is too long."""
        always = {"objective": {"label_smoothing": 0}, "eval": {"traces": 0}}
        in_streams = {"data": {"max_length": 2**30}, "decode": {"max_length": 256}}
        return always | (in_streams if self.window else {})

    @property
    def fields(self) -> tuple[str, ...]:
        return self.inputs

    def validate(self, settings: TaskSettings) -> None:
        data, batching = settings.data, settings.batching
        reordered = data.sample or batching.autobatch or batching.exact
        if self.window and (reordered or WEIGHT in data.train.fields):
            raise UsageError(
                f"{settings.key}data.window reads one continuous text, whole and in order. Remove "
                "data.sample, the field weight, batching.exact and batching.autobatch."
            )

    def schema(self, vocabularies: FieldVocabularies, cut_at: MaxLength | None) -> Schema:
        return dataclasses.replace(super().schema(vocabularies, cut_at), window=self.window)

    def main_output(self, model: keras.Model, decode: DecodeOptions) -> str:
        return "log_probability" if decode.method == "score" else "text"

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        """Scores each input as a whole line. Unless the method is `score`, also continues it."""
        ids = inputs[self.target]
        real = step.special_ids.mask(ids) & ~step.is_blank(inputs)[:, None]

        def costs() -> tf.Tensor:
            shifted = {self.target: shifted_right(ids, real, step.special_ids)}
            losses = token_losses(model, shifted, ids, real, False).negative_log_likelihood
            return tf.math.unsorted_segment_sum(losses, tf.where(real)[:, 0], tf.shape(ids)[0])

        # No model has to cope with an empty batch.
        cost = tf.cond(tf.reduce_any(real), costs, lambda: tf.zeros(tf.shape(ids)[:1]))
        scored = {"log_probability": 0 - cost, "tokens": tf.reduce_sum(tf.cast(real, tf.int32), 1)}
        if step.decode.method == "score":
            return scored
        return super().predict(model, inputs, step) | scored

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        return {}
