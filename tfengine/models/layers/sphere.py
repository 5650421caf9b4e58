"""Random directions."""

import math

import keras
import tensorflow as tf

# Each is accepted about two times in three, or more often.
_PROPOSALS = 24


def von_mises_fisher(
    means: tf.Tensor, concentration: float, seeds: keras.random.SeedGenerator
) -> tf.Tensor:
    """Draws a unit vector near each row of `means`, which are unit vectors or zero."""
    means = or_random(means, seeds)
    noise = tf.random.stateless_normal(tf.shape(means), seeds.next())
    sideways = tf.math.l2_normalize(noise - means * tf.reduce_sum(noise * means, 1, True), axis=1)
    cosines = _cosines(tf.shape(means)[0], means.shape[1] - 1, concentration, seeds)[:, None]
    return cosines * means + tf.sqrt(tf.maximum(1 - tf.square(cosines), 0.0)) * sideways


def or_random(directions: tf.Tensor, seeds: keras.random.SeedGenerator) -> tf.Tensor:
    random = tf.random.stateless_normal(tf.shape(directions), seeds.next())
    is_zero = tf.reduce_all(tf.equal(directions, 0), axis=1, keepdims=True)
    return tf.ensure_shape(
        tf.where(is_zero, tf.math.l2_normalize(random, 1), directions), directions.shape
    )


def _cosines(rows: tf.Tensor, n: int, kappa: float, seeds: keras.random.SeedGenerator) -> tf.Tensor:
    """Wood's rejection sampler, with all proposals drawn at once so that there is no loop."""
    b = n / (math.hypot(2 * kappa, n) + 2 * kappa)
    x = (1 - b) / (1 + b)
    shape = [rows, _PROPOSALS]
    first, second = (
        tf.random.stateless_gamma(shape, seeds.next(), n / 2, dtype=tf.float64) for _ in range(2)
    )
    beta = first / (first + second)
    w = (1 - (1 + b) * beta) / (1 - (1 - b) * beta)
    threshold = tf.math.log(tf.random.stateless_uniform(shape, seeds.next(), dtype=tf.float64))
    accepted = kappa * (w - x) + n * tf.math.log((1 - x * w) / (1 - x * x)) >= threshold
    first_accepted = tf.argmax(tf.cast(accepted, tf.int32) * tf.range(_PROPOSALS, 0, -1), axis=1)
    return tf.cast(tf.gather(w, first_accepted, batch_dims=1), tf.float32)
