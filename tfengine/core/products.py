"""Matrix products, which may be taken in a narrower type than float32."""

import tensorflow as tf

from tfengine.core.placement import is_on_gpu

_ROW_MULTIPLE = 32


def product(
    a: tf.Tensor, b: tf.Tensor, dtype: str, transpose_a: bool = False, transpose_b: bool = False
) -> tf.Tensor:
    """Multiplies in `dtype`, a layer's `compute_dtype`, and returns float32."""
    a, b = narrowed(a, dtype), narrowed(b, dtype)
    if (a.shape.rank, b.shape.rank) != (2, 2) or (transpose_a and transpose_b):
        return widened(tf.matmul(a, b, transpose_a, transpose_b))
    padding = RowPadding(a, dtype)
    if transpose_a:
        return widened(tf.matmul(padding.pad(a), padding.pad(b), transpose_a=True))
    return widened(padding.crop(tf.matmul(padding.pad(a), b, transpose_b=transpose_b)))


class RowPadding:
    """Rounds a number of rows up for bfloat16 on a CPU, where each new shape compiles a kernel."""

    def __init__(self, x: tf.Tensor, dtype: str) -> None:
        pays = dtype == "bfloat16" and x.shape[0] is None and not is_on_gpu()
        self._rows = tf.shape(x)[:1] if pays else None
        if self._rows is not None:
            self._size = tf.concat([self._rows, [-1]], 0)
            self._margins = (-self._rows % _ROW_MULTIPLE) * [[0, 1], [0, 0]]

    def pad(self, x: tf.Tensor) -> tf.Tensor:
        """Adds rows of zeros to a matrix."""
        if self._rows is None:
            return x
        return tf.ensure_shape(tf.pad(x, self._margins), [None, x.shape[1]])

    def crop(self, x: tf.Tensor) -> tf.Tensor:
        """Undoes `pad`, without a copy."""
        if self._rows is None:
            return x
        return tf.ensure_shape(tf.slice(x, [0, 0], self._size), [None, x.shape[1]])


def widened(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.float32)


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
