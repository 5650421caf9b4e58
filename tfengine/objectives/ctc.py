"""Connectionist temporal classification (Graves et al., 2006)."""

from typing import Literal

import keras
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput, Total
from tfengine.objectives.penalties import CommonOptions

# The kernel takes a softmax in float32, where a smaller probability would round to 0.
_LEAST_LOG_PROBABILITY = -80.0


class CtcLossOptions(CommonOptions):
    type: Literal["ctc"] = "ctc"


class CtcLoss:
    """For a model that returns logits with the blank last, and the mask of their positions."""

    def __call__(self, model: keras.Model, batch: Batch, training: bool) -> LossOutput:
        logits, real = model(batch.inputs, training=training)
        losses, fits = ctc_losses(logits, real, batch.targets, batch.mask > 0)
        mask = batch.mask * tf.cast(fits, tf.float32)[:, None]
        loss = Total(tf.reduce_sum(losses * tf.reduce_max(mask, axis=1)), tf.reduce_sum(mask))
        return LossOutput(loss, {"loss": loss})


def ctc_losses(
    logits: tf.Tensor, real: tf.Tensor, targets: tf.Tensor, is_token: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Gives each row's negative log-likelihood over all alignments, and whether it fits.

    logits: [batch, positions, classes], with the mask `real`. targets: [batch, time], with the mask
    `is_token`. A target that is empty, or too long for any alignment, has the loss 0.
    """
    positions = _count(real)
    repeats = is_token[:, 1:] & tf.equal(targets[:, 1:], targets[:, :-1])
    fits = _count(is_token) + _count(repeats) <= positions  # A blank must part each repeat.
    fits &= is_token[:, 0]
    # The kernel wants a label even in a row that it passes over.
    places = tf.where((is_token & fits[:, None]) | (tf.range(tf.shape(targets)[1]) == 0))
    scores = tf.maximum(tf.nn.log_softmax(logits), _LEAST_LOG_PROBABILITY)
    # `tf.nn.ctc_loss` would choose another kernel on a GPU, which is not deterministic.
    losses, _ = tf.raw_ops.CTCLoss(
        inputs=tf.transpose(scores, [1, 0, 2]),
        labels_indices=places,
        labels_values=tf.cast(tf.gather_nd(targets, places), tf.int32),
        sequence_length=tf.where(fits, positions, 0),
        ignore_longer_outputs_than_inputs=True,
    )
    return losses, fits


def _count(mask: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(mask, tf.int32), axis=1)
