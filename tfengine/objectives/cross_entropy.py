"""Each target's cross-entropy, for any model and any weights."""

from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.core.placement import is_on_gpu, on_device, summed
from tfengine.core.projection import ModelWithTerms, ProjectingModel, Terms
from tfengine.core.spec import SpecialIds
from tfengine.objectives.fused_output import fused_cross_entropy


class TokenLosses(NamedTuple):
    """float32 [tokens] each, for the targets whose weight is not 0, in row-major order.

    Training on a GPU has every position, with 0 at those that have no weight.
    """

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
    counts = tf.not_equal(weights, 0)
    # To pick the real targets out, the host would have to wait for a GPU to count them.
    real = None if is_on_gpu() else tf.where(counts)[:, 0]

    def of_real(x: tf.Tensor) -> tf.Tensor:
        if real is not None:
            return tf.gather(x, real)
        return tf.where(counts if x.shape.rank == 1 else counts[:, None], x, tf.zeros([], x.dtype))

    labels = of_real(
        tf.reshape(tf.cast(on_device(targets), tf.int64 if is_on_gpu() else tf.int32), [-1])
    )

    def real_rows(x: tf.Tensor) -> tf.Tensor:
        # Naming the number of rows makes an output of the wrong shape an error.
        rows = tf.reshape(x, [tf.size(weights), x.shape[-1] or tf.shape(x)[-1]])
        return of_real(tf.cast(rows, tf.float32))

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
            smoothed = plain + smoothing * _lead(logits, labels)
    correct = tf.equal(tf.cast(tf.math.top_k(logits).indices[:, 0], labels.dtype), labels)
    if real is None:
        plain, smoothed = of_real(plain), of_real(smoothed)
    terms = Terms({}, {})
    if terms_for is not None:
        if real is None:
            terms = terms_for(summed(tf.reshape(plain, tf.shape(targets)), 1))
        else:
            rows, time = tf.unstack(tf.shape(targets, tf.int64), 2)
            terms = terms_for(tf.math.unsorted_segment_sum(plain, real // time, rows))
    weights = of_real(weights)
    return TokenLosses(weights, plain, smoothed, tf.cast(correct, tf.float32), terms)


def _lead(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """How far each label's logit is above the mean.

    It reads the logits once, so that their gradient is a sum of two, whose order cannot vary.
    """
    classes = logits.shape[1] or tf.shape(logits)[1]
    share = 1 / tf.cast(classes, tf.float32)
    return summed(logits * tf.one_hot(labels, classes, 1 - share, -share), 1)
