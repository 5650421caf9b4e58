"""The output layer and its cross-entropy as one operation.

A `[tokens, vocabulary]` matrix dwarfs everything else in a step. Here only three matrix products
and one softmax touch it. Labels, smoothing and weights are all applied in `[tokens, width]` space.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfengine.core.placement import is_on_gpu, positions_of
from tfengine.core.processor import has_fast_bfloat16
from tfengine.core.products import RowPadding, column_sums, narrowed, widened

# Well above the smallest float32, where a probability starts to lose digits.
_SMALLEST_EXACT_PROBABILITY = 1e-30


def fused_cross_entropy(
    features: tf.Tensor, table: tf.Tensor, labels: tf.Tensor, smoothing: float, dtype: str
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """features: [tokens, width]. table: [vocabulary, width]. labels: [tokens].

    Returns the plain and the smoothed cross-entropy, each [tokens], and for ranking only, with no
    gradient, the probabilities [tokens, vocabulary]. The three products are taken in `dtype`.
    """
    narrow_table = narrowed(tf.stop_gradient(table), dtype)
    padding, is_compiled = RowPadding(features, dtype), tf.__internal__.get_enclosing_xla_context()
    padded = padding.pad(narrowed(tf.stop_gradient(features), dtype))
    logits = tf.matmul(padded, narrow_table, transpose_b=True)
    # Only oneDNN's softmax is known to add up in float32 whatever it is given.
    if dtype != "bfloat16" or is_compiled or is_on_gpu() or not has_fast_bfloat16():
        logits = widened(logits)
    padded_probabilities = tf.nn.softmax(logits)
    probabilities = padding.crop(padded_probabilities)

    @tf.custom_gradient
    def losses(
        features: tf.Tensor, table: tf.Tensor, label_rows: tf.Tensor
    ) -> tuple[tuple[tf.Tensor, ...], Callable]:
        if is_compiled:
            # XLA shares this with the softmax, but would score the rare labels at full size.
            plain = -tf.gather(padding.crop(tf.nn.log_softmax(logits)), labels, batch_dims=1)
        elif is_on_gpu():
            # The best probability cannot underflow, and gives the normaliser.
            best = tf.reduce_max(logits, axis=1) - tf.math.log(tf.reduce_max(probabilities, axis=1))
            plain = best - tf.gather(logits, labels, batch_dims=1)
        else:
            plain = _negative_log_likelihood(probabilities, features, table, labels)
        share = 1 / (table.shape[0] or tf.cast(tf.shape(table)[0], tf.float32))
        # The label's logit leads the mean logit by `features · lead`.
        lead = label_rows - share * column_sums(table)
        smoothed = plain + smoothing * tf.reduce_sum(features * lead, axis=1)

        def gradient(to_plain: tf.Tensor, to_smoothed: tf.Tensor) -> tuple[Any, ...]:
            # For the logits it is `weight * probabilities - (weight - spread) * one_hot`,
            # less `spread / vocabulary`.
            weight = (to_plain + to_smoothed)[:, None]
            spread = smoothing * to_smoothed[:, None]
            narrow = narrowed(padded_probabilities, dtype)
            expected = widened(padding.crop(tf.matmul(narrow, narrow_table)))
            to_features = weight * (expected - label_rows) + spread * lead
            weighted = padding.pad(narrowed(weight * features, dtype))
            to_all = widened(tf.matmul(narrow, weighted, transpose_a=True))
            to_all -= share * column_sums(spread * features)
            # As slices, this joins the gradients of tied embeddings in a fixed order. Dense, the
            # three would meet in an AddN, whose order depends on which buffer it can reuse.
            to_table = tf.IndexedSlices(to_all, positions_of(table, 0), tf.shape(table))
            return to_features, to_table, (spread - weight) * features

        return (plain, smoothed), gradient

    return *losses(features, table, tf.gather(table, labels)), probabilities


def _negative_log_likelihood(
    probabilities: tf.Tensor, features: tf.Tensor, table: tf.Tensor, labels: tf.Tensor
) -> tf.Tensor:
    """The rare label whose probability underflows is scored again, from its logits."""
    chosen = widened(tf.gather(probabilities, labels, batch_dims=1))
    rare = tf.where(chosen < _SMALLEST_EXACT_PROBABILITY)
    exact = tf.nn.sparse_softmax_cross_entropy_with_logits(
        tf.gather_nd(labels, rare), tf.matmul(tf.gather_nd(features, rare), table, transpose_b=True)
    )
    return tf.tensor_scatter_nd_update(-tf.math.log(chosen), rare, exact)
