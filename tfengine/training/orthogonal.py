"""Bringing all singular values of matrices near 1, with nothing but matrix products."""

import collections
import math
from collections.abc import Sequence

import tensorflow as tf

from tfengine.core.placement import is_on_gpu
from tfengine.core.products import narrowed, unfused, widened

# Of the quintic in Jordan et al. (2024), which trades exactness for a steep rise from 0.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_EPSILON = 1e-7


def orthogonalized(
    matrices: Sequence[tf.Tensor], dtype: str = "float32", block_size: int | None = None
) -> list[tf.Tensor]:
    """Cuts each matrix's shorter side into blocks of at most `block_size`, each taken alone."""
    axes = [int(matrix.shape[0] > matrix.shape[1]) for matrix in matrices]
    cut = [_blocks(matrix, axis, block_size) for matrix, axis in zip(matrices, axes, strict=True)]
    done = iter(_by_shape([block for blocks in cut for block in blocks], dtype))
    return [
        _joined([next(done) for _ in blocks], axis) for blocks, axis in zip(cut, axes, strict=True)
    ]


def _joined(blocks: list[tf.Tensor], axis: int) -> tf.Tensor:
    """Blocks share their main directions, and would add up to a larger singular value than 1."""
    return blocks[0] if len(blocks) == 1 else tf.concat(blocks, axis) * len(blocks) ** -0.5


def _blocks(matrix: tf.Tensor, axis: int, most: int | None) -> list[tf.Tensor]:
    length = matrix.shape[axis]
    if most is None or length <= most:
        return [matrix]
    count = math.ceil(length / most)
    return tf.split(matrix, [(length + block) // count for block in range(count)], axis)


def _by_shape(matrices: Sequence[tf.Tensor], dtype: str) -> list[tf.Tensor]:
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
    short, long = sorted(x.shape[1:])
    linear = _LINEAR * tf.eye(short, dtype=dtype)

    def square_of(x: tf.Tensor) -> tf.Tensor:
        return unfused(tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall))

    def factor_for(square: tf.Tensor) -> tf.Tensor:
        return unfused(square @ square) * _QUINTIC + (square * _CUBIC + linear)

    def times(factor: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        return x @ factor if is_tall else factor @ x

    x *= 1 / (tf.sqrt(tf.reduce_sum(tf.square(x), [1, 2], keepdims=True)) + _EPSILON)
    x = narrowed(x, dtype)
    # The factors can be found from the small square alone, but that needs all of float32's digits,
    # and a GPU's products keep fewer.
    if long < 2 * short or dtype != "float32" or is_on_gpu():
        for _ in range(_ITERATIONS):
            x = times(factor_for(square_of(x)), x)
        return widened(x)
    square = square_of(x)
    product = factor = factor_for(square)
    for _ in range(_ITERATIONS - 1):
        square = unfused(factor @ square @ factor)
        factor = factor_for(square)
        product = times(factor, product)
    return times(product, x)
