"""Cross-entropy for each token, from logits or fused with the output layer."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.core.projection import ProjectingModel


class TokenLosses(NamedTuple):
    """float32 [tokens] each, for the targets whose weight is not 0, in row-major order."""

    weights: tf.Tensor
    negative_log_likelihood: tf.Tensor
    smoothed: tf.Tensor  # the cross-entropy with the smoothed labels
    correct: tf.Tensor  # 1 where no logit is above the target's; computed only when it is used

    def total(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.weights * values)


def token_losses(
    model: keras.Model,
    inputs: dict[str, tf.Tensor],
    targets: tf.Tensor,
    weights: tf.Tensor,
    training: bool,
    smoothing: float = 0.0,
) -> TokenLosses:
    """Runs the model. `weights` is shaped like `targets` and may hold any numbers."""
    weights = tf.reshape(tf.cast(weights, tf.float32), [-1])
    real = tf.where(tf.not_equal(weights, 0))[:, 0]
    labels = tf.gather(tf.reshape(targets, [-1]), real)

    def real_rows(x: tf.Tensor) -> tf.Tensor:
        rows = tf.reshape(x, [-1, x.shape[-1] or tf.shape(x)[-1]])
        return tf.cast(_gather_distinct(rows, real), tf.float32)

    if isinstance(model, ProjectingModel):
        features = real_rows(model.output_features(inputs, training))
        losses = _from_features(features, model.output_table(), labels, smoothing)
    else:
        losses = _from_logits(real_rows(model(inputs, training=training)), labels, smoothing)
    return TokenLosses(tf.gather(weights, real), *losses)


def _from_logits(logits, labels, smoothing):
    plain = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    chosen = tf.gather(logits, labels, batch_dims=1)
    smoothed = plain
    if smoothing:
        smoothed += smoothing * (chosen - tf.reduce_mean(logits, axis=1))
    return plain, smoothed, _correct(logits, labels)


def _correct(logits, labels):
    return tf.cast(
        tf.equal(tf.argmax(logits, axis=1, output_type=labels.dtype), labels), tf.float32
    )


def _from_features(features, table, labels, smoothing):
    logits = tf.matmul(features, table, transpose_b=True)
    plain = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    smoothed = plain
    if smoothing:
        away = tf.gather(table, labels) - tf.reduce_mean(table, axis=0)
        smoothed += smoothing * tf.reduce_sum(features * away, axis=1)
    return plain, smoothed, _correct(logits, labels)


@tf.custom_gradient
def _gather_distinct(rows: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """`tf.gather` with a dense gradient."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, None]:
        return tf.scatter_nd(indices[:, None], upstream, tf.shape(rows, indices.dtype)), None

    return tf.gather(rows, indices), gradient
