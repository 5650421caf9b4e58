"""The loss for several labels, where each class is a decision of its own."""

from typing import Literal

import keras
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.objectives.penalties import CommonOptions


class BinaryCrossEntropyOptions(CommonOptions):
    type: Literal["binary_cross_entropy"] = "binary_cross_entropy"


def binary_cross_entropy(model: keras.Model, batch: Batch, training: bool) -> tf.Tensor:
    """Returns the negative log-likelihood of each decision, float32 [batch, classes]."""
    logits = tf.cast(model(batch.inputs, training=training), tf.float32)
    return tf.nn.sigmoid_cross_entropy_with_logits(batch.targets, logits)
