"""The vectors that a trained model's encoder gives to new inputs."""

import dataclasses
from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.imports import wrap_user_errors
from tfengine.core.spec import SpecialIds
from tfengine.core.variables import Network
from tfengine.data.lengths import MaxLength
from tfengine.data.schema import Schema
from tfengine.decoding.ensemble import Ensemble
from tfengine.evaluation.predictor import Prediction, Predictor
from tfengine.inference.predict import InferenceModel
from tfengine.tasks.embedding import Embedder, embedder_of
from tfengine.tasks.task import Tensors, input_lengths

EMBEDDING = "embedding"


class _EmbedStep(NamedTuple):
    embedder: Embedder
    special_ids: SpecialIds
    main: str = EMBEDDING

    def __call__(self, model: keras.Model, inputs: Tensors) -> Tensors:
        with wrap_user_errors("The model's method embed", "It gets the dict that `call` gets."):
            vectors = self.embedder.vectors(inputs)
        if not tf.is_tensor(vectors) or vectors.shape.rank != 2:
            raise UsageError("The model's method embed must return a tensor of [batch, width].")
        is_blank = input_lengths(inputs, self.special_ids) == 0
        return {EMBEDDING: tf.where(is_blank[:, None], 0.0, tf.cast(vectors, tf.float32))}


class EmbeddingModel(InferenceModel):
    """Answers with an `embedding`. That of a blank input is all zeros."""

    def _predictor_for(self, network: Network) -> Predictor:
        model = network.models[self._task]
        if isinstance(model, Ensemble):
            raise UsageError("An ensemble cannot embed, since each run has a space of its own.")
        if (embedder := embedder_of(model, self.task.inputs)) is None:
            raise UsageError(
                "This model has no encoder to embed with. If it is your own, give it the method "
                "embed(inputs), which returns [batch, width]."
            )
        self._read = embedder.fields
        schema = self._schema_cut_at(None)
        return Predictor(model, _EmbedStep(embedder, schema.special_ids), schema, self._batching)

    def _schema_cut_at(self, tokens: MaxLength | None) -> Schema:
        schema = self._builder.schema(self._task, tokens)
        return dataclasses.replace(schema, inputs={n: schema.inputs[n] for n in self._read})

    @property
    def submission_header(self) -> None:
        return None

    def for_blank(self, answer: Prediction) -> Prediction:
        return answer

    def as_line(self, answer: Prediction) -> str:
        # Nine digits tell any two float32 numbers apart.
        return " ".join(f"{number:.9g}" for number in answer[EMBEDDING])
