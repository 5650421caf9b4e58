"""Each target's cross-entropy, for any model and any weights."""

from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.core.projection import ProjectingModel
from tfengine.objectives.fused_output import fused_cross_entropy


class TokenLosses(NamedTuple):
    """float32 [tokens] each, for the targets whose weight is not 0, in row-major order."""

    weights: tf.Tensor
    negative_log_likelihood: tf.Tensor
    smoothed: tf.Tensor  # the cross-entropy with the smoothed labels
    correct: tf.Tensor  # 1 where the target is the likeliest class; a graph computes it if used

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
    """Runs the model. `weights` is shaped like `targets`, and may be negative."""
    weights = tf.reshape(tf.cast(weights, tf.float32), [-1])
    real = tf.where(tf.not_equal(weights, 0))[:, 0]
    labels = tf.gather(tf.reshape(tf.cast(targets, tf.int32), [-1]), real)

    def real_rows(x: tf.Tensor) -> tf.Tensor:
        # Naming the number of rows makes an output of the wrong shape an error.
        rows = tf.reshape(x, [tf.size(weights), x.shape[-1] or tf.shape(x)[-1]])
        return tf.gather(tf.cast(rows, tf.float32), real)

    if isinstance(model, ProjectingModel):
        features = real_rows(model.output_features(inputs, training))
        plain, smoothed, logits = fused_cross_entropy(
            features, model.output_table(), labels, smoothing
        )
    else:
        logits = real_rows(model(inputs, training=training))
        plain = smoothed = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        if smoothing:
            lead = tf.gather(logits, labels, batch_dims=1) - tf.reduce_mean(logits, axis=1)
            smoothed = plain + smoothing * lead
    correct = tf.equal(tf.math.top_k(logits).indices[:, 0], labels)
    return TokenLosses(tf.gather(weights, real), plain, smoothed, tf.cast(correct, tf.float32))
