import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfengine.training.orthogonal import orthogonalized


def by_singular_values(matrix):
    """Five rounds of Muon's quintic, applied to each singular value in float64."""
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


def by_blocks(matrix, most):
    if matrix.shape[0] > matrix.shape[1]:
        return by_blocks(matrix.T, most).T
    count = -(-len(matrix) // (most or len(matrix)))
    upside_down = np.array_split(matrix[::-1], count)  # The last blocks are the larger ones.
    return np.concatenate([by_singular_values(block) for block in upside_down])[::-1] / count**0.5


@given(
    st.lists(st.tuples(st.integers(1, 12), st.integers(1, 30)), min_size=1, max_size=3),
    st.none() | st.integers(1, 8),
    st.booleans(),
)
def test_each_block_gets_the_quintic_of_its_singular_values(shapes, block_size, is_turned):
    draw = np.random.default_rng(0)
    matrices = [draw.normal(size=shape[::-1] if is_turned else shape) for shape in shapes]
    found = orthogonalized([tf.constant(x, tf.float32) for x in matrices], block_size=block_size)
    for matrix, result in zip(matrices, found, strict=True):
        np.testing.assert_allclose(result, by_blocks(matrix, block_size), atol=2e-4)


def test_a_gradient_of_low_rank_stays_accurate():
    draw = np.random.default_rng(0)
    matrix = draw.normal(size=(128, 2)) @ draw.normal(size=(2, 512))
    matrix += 1e-3 * draw.normal(size=matrix.shape)
    (result,) = orthogonalized([tf.constant(matrix, tf.float32)])
    expected = by_singular_values(matrix)
    assert np.linalg.norm(result - expected) < 0.01 * np.linalg.norm(expected)
