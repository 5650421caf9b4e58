"""Objectives that give a loss for each target: squared error, and a user's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import keras
import tensorflow as tf
from pydantic import Field, JsonValue

from tfengine.core.batch import Batch, LossOutput, Total
from tfengine.core.errors import UsageError
from tfengine.core.imports import ImportPath
from tfengine.core.options import Fixed, PositiveFloat
from tfengine.core.standardization import Standardization
from tfengine.objectives.penalties import CommonOptions

# Losses shaped like the targets, or one for each example; or several of those, by name.
LossFunction = Callable[[keras.Model, Batch, bool], tf.Tensor | Mapping[str, tf.Tensor]]


class SquaredErrorOptions(CommonOptions):
    type: Literal["squared_error"] = "squared_error"
    # The model learns (value - offset) / scale. The first start chooses both.
    offset: Annotated[float | None, Fixed.WITH_WEIGHTS] = None
    scale: Annotated[PositiveFloat | None, Fixed.WITH_WEIGHTS] = None

    @property
    def standardization(self) -> Standardization:
        return Standardization(self.offset or 0.0, self.scale or 1.0)


class CustomObjectiveOptions(CommonOptions):
    type: Literal["custom"] = "custom"
    function: ImportPath
    options: dict[str, JsonValue] = Field(default_factory=dict)


@dataclass(frozen=True)
class SquaredError:
    """Trains on standardized values, and logs the loss in the user's units."""

    scale: float

    def __call__(self, model: keras.Model, batch: Batch, training: bool) -> LossOutput:
        estimates = tf.cast(model(batch.inputs, training=training), tf.float32)
        errors = tf.reshape(estimates, tf.shape(batch.targets)) - batch.targets
        total, count = _masked_sum(tf.square(errors), batch.mask), tf.reduce_sum(batch.mask)
        return LossOutput(Total(total, count), {"loss": Total(total * self.scale**2, count)})


@dataclass(frozen=True)
class Elementwise:
    """Masks, weighs and sums. Named losses are added up, and each is logged as `NAME_loss`."""

    function: LossFunction

    def __call__(self, model: keras.Model, batch: Batch, training: bool) -> LossOutput:
        losses, count = self.function(model, batch, training), tf.reduce_sum(batch.mask)
        if not isinstance(losses, Mapping):
            total = Total(_masked_sum(losses, batch.mask), count)
            return LossOutput(total, {"loss": total})
        sums = {f"{name}_loss": _masked_sum(each, batch.mask) for name, each in losses.items()}
        total = Total(sum(sums.values(), tf.zeros([])), count)
        return LossOutput(total, {"loss": total} | {n: Total(s, count) for n, s in sums.items()})


def _masked_sum(losses: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    rank = losses.shape.rank if tf.is_tensor(losses) else 0
    if rank == 1 and mask.shape.rank == 2:
        mask = tf.reduce_max(mask, axis=1)
    if rank not in (None, mask.shape.rank):
        raise UsageError(
            "objective.function must return a loss for each target, shaped like batch.targets, "
            "or one for each example, or a dict of those. Leave the sum and the mean to tfengine."
        )
    return tf.reduce_sum(tf.where(mask > 0, tf.cast(losses, tf.float32), 0.0) * mask)
