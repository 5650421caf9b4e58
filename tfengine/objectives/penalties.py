"""Penalties, and the count that a loss is divided by. Every objective trains through these."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

import keras
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput, Total
from tfengine.core.options import Fixed, NonNegativeFloat, Options
from tfengine.core.protocols import AttendingModel, Objective
from tfengine.core.spec import SpecialIds


class CommonOptions(Options):
    """The options that every objective has."""

    type: Annotated[str, Fixed.ON_RESUME]
    mean_over: Literal["tokens", "examples", "nothing"] = "tokens"
    weight_penalty: NonNegativeFloat = 0.0
    attention_penalty: NonNegativeFloat = 0.0


@dataclass(frozen=True)
class Penalised:
    objective: Objective
    options: CommonOptions
    special_ids: SpecialIds

    def __call__(self, model: keras.Model, batch: Batch, training: bool) -> LossOutput:
        (total, count), logged, rows = output = self.objective(model, batch, training)
        if not training:
            return output
        if self.options.mean_over == "examples":
            count = tf.reduce_sum(_counted_rows(batch))
        # A mean is multiplied by the count, so that it comes out whole however batches are joined.
        penalties = {}
        if model.losses:
            penalties["model_losses"] = count * _sum(tf.reduce_sum(x) for x in model.losses)
        if strength := self.options.weight_penalty:
            squares = _sum(tf.nn.l2_loss(weight.value) for weight in model.trainable_weights)
            penalties["weight_penalty"] = count * (2 * strength) * squares
        if strength := self.options.attention_penalty:
            unevenness = uneven_attention(model, batch, self.special_ids)
            penalties["attention_penalty"] = strength * unevenness
        named = {name: Total(value, count) for name, value in penalties.items()}
        return LossOutput(Total(_sum([total, *penalties.values()]), count), logged | named, rows)


def uneven_attention(model: AttendingModel, batch: Batch, special: SpecialIds) -> tf.Tensor:
    """Sums each source token's squared distance from its even share of attention."""
    source = tf.cast(special.mask(batch.inputs["source"]), tf.float32)
    target = tf.cast(batch.mask > 0, tf.float32)
    received = tf.reduce_sum(model.attention(batch.inputs) * target[:, :, None], axis=1)
    share = tf.math.divide_no_nan(tf.reduce_sum(target, axis=1), tf.reduce_sum(source, axis=1))
    return tf.reduce_sum(source * tf.square(share[:, None] - received))


def _counted_rows(batch: Batch) -> tf.Tensor:
    rows = tf.reshape(batch.mask, [tf.shape(batch.mask)[0], -1])
    return tf.cast(tf.reduce_any(rows > 0, axis=1), tf.float32)


def _sum(terms: Iterable[tf.Tensor]) -> tf.Tensor:
    return functools.reduce(tf.add, (tf.cast(term, tf.float32) for term in terms))
