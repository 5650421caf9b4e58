"""The output layer and its cross-entropy as one operation.

A `[tokens, vocabulary]` matrix dwarfs everything else in a step. Here only three matrix products
and one softmax touch it. Labels, smoothing and weights are all applied in `[tokens, width]` space.
"""

from collections.abc import Callable

import tensorflow as tf

# Well above the smallest float32, where a probability starts to lose digits.
_SMALLEST_EXACT_PROBABILITY = 1e-30


def fused_cross_entropy(
    features: tf.Tensor, table: tf.Tensor, labels: tf.Tensor, smoothing: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """features: [tokens, width]. table: [vocabulary, width]. labels: int32 [tokens].

    Returns the plain and the smoothed cross-entropy, each [tokens], and for ranking only, with no
    gradient, the probabilities [tokens, vocabulary].
    """
    probabilities = tf.nn.softmax(_logits(tf.stop_gradient(features), tf.stop_gradient(table)))

    @tf.custom_gradient
    def losses(features: tf.Tensor, table: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Callable]:
        plain = _negative_log_likelihood(probabilities, features, table, labels)
        label_rows = tf.gather(table, labels)
        # The label's logit leads the mean logit by `features · lead`.
        lead = label_rows - tf.reduce_mean(table, axis=0)
        smoothed = plain + smoothing * tf.reduce_sum(features * lead, axis=1)

        def gradient(
            to_plain: tf.Tensor, to_smoothed: tf.Tensor
        ) -> tuple[tf.Tensor, tf.IndexedSlices]:
            # For the logits it is `weight * probabilities - (weight - spread) * one_hot`,
            # less `spread / vocabulary`.
            weight = (to_plain + to_smoothed)[:, None]
            spread = smoothing * to_smoothed[:, None]
            to_features = weight * (tf.matmul(probabilities, table) - label_rows) + spread * lead
            size = tf.shape(table)[0]
            to_all = tf.matmul(probabilities, weight * features, transpose_a=True)
            to_all -= tf.reduce_sum(spread * features, axis=0) / tf.cast(size, table.dtype)
            # As slices, this joins the gradients of tied embeddings in a fixed order. Dense, the
            # three would meet in an AddN, whose order depends on which buffer it can reuse.
            return to_features, tf.IndexedSlices(
                tf.concat([to_all, (spread - weight) * features], axis=0),
                tf.concat([tf.range(size), labels], axis=0),
                tf.shape(table),
            )

        return (plain, smoothed), gradient

    return *losses(features, table), probabilities


def _logits(features: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
    return tf.matmul(features, table, transpose_b=True)


def _negative_log_likelihood(
    probabilities: tf.Tensor, features: tf.Tensor, table: tf.Tensor, labels: tf.Tensor
) -> tf.Tensor:
    """The rare label whose probability underflows is scored again, from its logits."""
    chosen = tf.gather(probabilities, labels, batch_dims=1)
    rare = tf.where(chosen < _SMALLEST_EXACT_PROBABILITY)
    exact = tf.nn.sparse_softmax_cross_entropy_with_logits(
        tf.gather_nd(labels, rare), _logits(tf.gather_nd(features, rare), table)
    )
    return tf.tensor_scatter_nd_update(-tf.math.log(chosen), rare, exact)
