"""A product with one kernel at every depth, whose kernel's gradient is a single product at the end.

Near the roots a depth has few rows. Making and adding up a gradient of the kernel's size for each
would cost more than all else. Instead the backward pass notes each row's input and gradient in two
more tables, which go along the same thread as the others.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tfengine.core.products import RowPadding, narrowed
from tfengine.graphs.tables import Tables, threaded


class SharedProduct:
    def __init__(
        self, kernel: tf.Variable, calls: tf.Tensor, keys: tuple[int, int], dtype: str
    ) -> None:
        """`keys` are for its tables, and must be no type's. It multiplies in `dtype`."""

        @tf.custom_gradient
        def tables(kernel: tf.Tensor) -> tuple[list[tf.Tensor], Callable]:
            # Only their gradients are ever filled in.
            blank = [tf.raw_ops.Empty(shape=[calls, n], dtype=kernel.dtype) for n in kernel.shape]
            return blank, gradient

        def gradient(inputs: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
            pad = RowPadding(inputs, dtype).pad
            return tf.matmul(pad(inputs), pad(upstream), transpose_a=True)

        kernel = narrowed(kernel, dtype)
        self.tables = dict(zip(keys, tables(kernel), strict=True))
        self._kernel = tf.stop_gradient(kernel)
        self._transposed = tf.transpose(self._kernel)  # once, and not inside every product

    def __call__(self, rows: tf.Tensor, tables: Tables, x: tf.Tensor) -> tuple[Tables, tf.Tensor]:
        """`rows` are these calls' places among all of the operation's."""
        dtype, x = x.dtype, tf.cast(x, self._kernel.dtype)

        def multiply(given: Tables, values: Sequence[tf.Tensor]) -> tuple[Tables, list]:
            return given, [_times(values[0], self._kernel)]

        def gradient(to_tables: Tables, upstream: Sequence[tf.Tensor]) -> tuple[Tables, list]:
            notes = zip(self.tables, (x, upstream[0]), strict=True)
            noted = {
                key: tf.raw_ops.InplaceUpdate(x=to_tables[key], i=rows, v=v) for key, v in notes
            }
            return noted, [_times(upstream[0], self._transposed)]

        own, (product,) = threaded(
            {key: tables[key] for key in self.tables}, [x], multiply, gradient
        )
        return tables | own, tf.cast(product, dtype)


def _times(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    padding = RowPadding(x, kernel.dtype.name)
    return padding.crop(tf.matmul(padding.pad(x), kernel))
