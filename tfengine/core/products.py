"""Matrix products, which are all that mixed precision changes in the built-in models."""

import tensorflow as tf


def product(
    a: tf.Tensor, b: tf.Tensor, dtype: str, transpose_a: bool = False, transpose_b: bool = False
) -> tf.Tensor:
    """Multiplies in `dtype`, a layer's `compute_dtype`, and returns float32."""
    a, b = narrowed(a, dtype), narrowed(b, dtype)
    return tf.cast(tf.matmul(a, b, transpose_a, transpose_b), tf.float32)


def narrowed(x: tf.Tensor, dtype: str) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(x), dtype)


def rows(x: tf.Tensor) -> tf.Tensor:
    """Makes one axis of all but the last."""
    return tf.reshape(x, [-1, x.shape[-1]])


def kernel_gradient(inputs: tf.Tensor, upstream: tf.Tensor, dtype: str) -> tf.Tensor:
    """Returns the gradient of a kernel that has mapped the last axis of `inputs`."""
    return product(rows(inputs), rows(upstream), dtype, transpose_a=True)


def column_sums(x: tf.Tensor) -> tf.Tensor:
    """Sums over the rows, with an op that is faster on a CPU than a general sum."""
    return tf.raw_ops.BiasAddGrad(out_backprop=x)


def unfused(x: tf.Tensor) -> tf.Tensor:
    """Keeps a product apart from the next op. oneDNN would compile the pair for each new shape."""
    return tf.ensure_shape(x, x.shape)
