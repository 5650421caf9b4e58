"""The pieces of a Transformer in training, each with its gradient written out.

A piece returns its result and a pullback, which turns that result's gradient into those of its
arguments. They make fewer passes over the activations than autodiff, and far fewer ops to trace.
Within a branch, activations and their gradients keep the `dtype` of the products. Norms, softmax,
the residual stream and the gradients of weights are float32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfengine.core.products import column_sums, narrowed, product, unfused, widened
from tfengine.models.layers.dropout import Mask
from tfengine.models.layers.normalization import row_means, standardized

Pulled = tuple[tf.Tensor, Callable[[tf.Tensor], Any]]


class Affine(NamedTuple):
    kernel: tf.Tensor
    bias: tf.Tensor


class NormalizedAffine(NamedTuple):
    gain: tf.Tensor  # [inputs, 1]
    kernel: tf.Tensor
    bias: tf.Tensor


def affine(x: tf.Tensor, weights: Affine, gradient_scale: float = 1.0) -> Pulled:
    """`gradient_scale` multiplies the gradient of `x`, at the price of a pass over the kernel."""
    kernel = narrowed(weights.kernel, x.dtype)

    def pull(upstream: tf.Tensor) -> tuple[tf.Tensor, Affine]:
        back = kernel if gradient_scale == 1 else kernel * gradient_scale
        to_x = tf.matmul(upstream, back, transpose_b=True)
        to_kernel = widened(tf.matmul(x, upstream, transpose_a=True))
        return to_x, Affine(to_kernel, widened(column_sums(upstream)))

    return _shifted(tf.matmul(x, kernel), weights.bias), pull


def normalized_affine(x: tf.Tensor, weights: NormalizedAffine, dtype: str) -> Pulled:
    """The gain scales the kernel, and not the activations."""
    y, scale = standardized(x)
    narrow_y, kernel = narrowed(y, dtype), weights.gain * weights.kernel

    def pull(upstream: tf.Tensor) -> tuple[tf.Tensor, NormalizedAffine]:
        # Centring the kernel over its inputs centres the product, as the norm's gradient must.
        centered = kernel - column_sums(kernel) * (1 / kernel.shape[0])
        to_y = widened(tf.matmul(upstream, narrowed(centered, dtype), transpose_b=True))
        to_x = (to_y - y * row_means(to_y * y)) * scale
        to_kernel = widened(tf.matmul(narrow_y, upstream, transpose_a=True))
        to_gain = tf.reduce_sum(to_kernel * weights.kernel, axis=1, keepdims=True)
        to_bias = widened(column_sums(upstream))
        return to_x, NormalizedAffine(to_gain, to_kernel * weights.gain, to_bias)

    return _shifted(tf.matmul(narrow_y, narrowed(kernel, dtype)), weights.bias), pull


def attention(
    queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, bias: tf.Tensor, mask: Mask
) -> Pulled:
    """All are [batch, heads, time, depth]."""
    scale, dtype = queries.shape[3] ** -0.5, queries.dtype
    scores = unfused(product(queries, keys, dtype, transpose_b=True))
    weights = tf.nn.softmax(scores * scale + bias)
    kept = mask(weights)
    narrow_kept = narrowed(kept, dtype)

    def pull(upstream: tf.Tensor) -> list[tf.Tensor]:
        weighted = product(upstream, values, dtype, transpose_b=True) * kept
        to_scores = weighted - weights * tf.reduce_sum(weighted, axis=3, keepdims=True)
        to_scores = narrowed(to_scores * scale, dtype)
        return [
            tf.matmul(to_scores, keys),
            tf.matmul(to_scores, queries, transpose_a=True),
            tf.matmul(narrow_kept, upstream, transpose_a=True),
        ]

    return tf.matmul(narrow_kept, values), pull


def residual(branch: Callable[..., Pulled], mask: Mask, x: tf.Tensor, *arguments: Any) -> tf.Tensor:
    """`x + mask(branch(x, *arguments))`, of which a tape sees only the branch's pullback."""

    @tf.custom_gradient
    def step(x: tf.Tensor, *arguments: Any) -> Pulled:
        update, pull_branch = branch(x, *arguments)

        def pull(upstream: tf.Tensor) -> list[tf.Tensor]:
            to_x, *others = pull_branch(mask(narrowed(upstream, update.dtype)))
            return [to_x + upstream, *tf.nest.flatten(others)]

        return widened(mask(update)) + x, pull

    return step(x, *arguments)


def _shifted(x: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(unfused(x), narrowed(bias, x.dtype))
