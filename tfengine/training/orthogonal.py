"""Bringing all singular values of matrices near 1, with nothing but matrix products."""

import collections
from collections.abc import Sequence

import tensorflow as tf

from tfengine.core.products import narrowed, unfused, widened

# Of the quintic in Jordan et al. (2024), which trades exactness for a steep rise from 0.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_EPSILON = 1e-7


def orthogonalized(matrices: Sequence[tf.Tensor], dtype: str = "float32") -> list[tf.Tensor]:
    """Those of one shape are taken together, which leaves few ops to trace and to launch."""
    by_shape = collections.defaultdict(list)
    for position, matrix in enumerate(matrices):
        by_shape[tuple(matrix.shape)].append(position)
    results: dict[int, tf.Tensor] = {}
    for positions in by_shape.values():
        stack = _newton_schulz(tf.stack([matrices[position] for position in positions]), dtype)
        results.update(zip(positions, tf.unstack(stack), strict=True))
    return [results[position] for position in range(len(matrices))]


def _newton_schulz(x: tf.Tensor, dtype: str) -> tf.Tensor:
    """x: [matrices, rows, columns]. The squares are taken on the shorter side."""
    is_tall = x.shape[1] > x.shape[2]
    linear = _LINEAR * tf.eye(min(x.shape[1:]), dtype=dtype)
    x *= 1 / (tf.sqrt(tf.reduce_sum(tf.square(x), [1, 2], keepdims=True)) + _EPSILON)
    x = narrowed(x, dtype)
    for _ in range(_ITERATIONS):
        square = unfused(tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall))
        factor = unfused(square @ square) * _QUINTIC + (square * _CUBIC + linear)
        x = x @ factor if is_tall else factor @ x
    return widened(x)
