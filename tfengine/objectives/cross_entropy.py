"""Each target's cross-entropy, for any model and any weights."""

from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.core.projection import ModelWithTerms, ProjectingModel, Terms
from tfengine.core.spec import SpecialIds
from tfengine.objectives.fused_output import fused_cross_entropy


class TokenLosses(NamedTuple):
    """float32 [tokens] each, for the targets whose weight is not 0, in row-major order."""

    weights: tf.Tensor
    negative_log_likelihood: tf.Tensor
    smoothed: tf.Tensor  # the cross-entropy with the smoothed labels
    correct: tf.Tensor  # 1 where the target is the likeliest class; a graph computes it if used
    terms: Terms  # the model's own

    def total(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.weights * values)


def shifted_right(targets: tf.Tensor, mask: tf.Tensor, special: SpecialIds) -> tf.Tensor:
    """Returns what a teacher-forced model reads: the targets behind the start marker."""
    shifted = tf.pad(targets[:, :-1], [[0, 0], [1, 0]], constant_values=special.start)
    return tf.where(mask, shifted, special.pad)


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

    terms_for, dtype = None, model.compute_dtype
    if isinstance(model, ProjectingModel):
        if isinstance(model, ModelWithTerms):
            features, terms_for = model.features_and_terms(inputs, training)
        else:
            features = model.output_features(inputs, training)
        plain, smoothed, logits = fused_cross_entropy(
            real_rows(features), model.output_table(), labels, smoothing, dtype
        )
    else:
        logits = real_rows(model(inputs, training=training))
        plain = smoothed = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        if smoothing:
            lead = tf.gather(logits, labels, batch_dims=1) - tf.reduce_mean(logits, axis=1)
            smoothed = plain + smoothing * lead
    correct = tf.equal(tf.math.top_k(logits).indices[:, 0], labels)
    terms = Terms({}, {})
    if terms_for is not None:
        rows, time = tf.unstack(tf.shape(targets, tf.int64), 2)
        terms = terms_for(tf.math.unsorted_segment_sum(plain, real // time, rows))
    weights = tf.gather(weights, real)
    return TokenLosses(weights, plain, smoothed, tf.cast(correct, tf.float32), terms)
