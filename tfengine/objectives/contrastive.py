"""Telling an input's own output from the other outputs in its batch."""

from dataclasses import dataclass
from typing import Literal

import keras
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput, Total
from tfengine.core.options import PositiveFloat
from tfengine.objectives.penalties import CommonOptions
from tfengine.objectives.ranking import ANSWERS, QUERIES

_EXCLUDED = -1e9


class ContrastiveOptions(CommonOptions):
    type: Literal["contrastive"] = "contrastive"
    temperature: PositiveFloat = 0.05


@dataclass(frozen=True)
class Contrastive:
    """For a model that gives queries, and has `embed(ids)` for the outputs."""

    options: ContrastiveOptions

    def __call__(self, model: keras.Model, batch: Batch, training: bool) -> LossOutput:
        queries, answers = (
            model(batch.inputs, training=training),
            model.embed(batch.targets, training),
        )
        weights, own = tf.reduce_max(batch.mask, axis=1), tf.range(tf.shape(queries)[0])
        # An output is no rival if it equals the example's own, or answers an equal input.
        is_right = _equal_rows(batch.targets) | _equal_rows(batch.inputs["source"])
        is_rival = ~is_right & (weights != 0)
        logits = tf.matmul(queries, answers, transpose_b=True) / self.options.temperature
        logits = tf.where(is_rival | (own[:, None] == own), logits, _EXCLUDED)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(own, logits)
        loss = Total(tf.reduce_sum(weights * losses), tf.reduce_sum(weights))
        return LossOutput(
            loss, {"loss": loss}, {} if training else {QUERIES: queries, ANSWERS: answers}
        )


def _equal_rows(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(ids[:, None] == ids, axis=2)
