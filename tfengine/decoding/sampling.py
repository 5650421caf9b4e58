"""Drawing sequences from the model's distribution.

Tokens are drawn by the Gumbel-max trick. Unlike a point on the cumulative distribution, it is
hardly ever swayed by the rounding that differs between batch sizes.
"""

import tensorflow as tf

from tfengine.core.spec import SpecialIds
from tfengine.decoding.greedy import greedy_search
from tfengine.decoding.loop import IMPOSSIBLE, Hypotheses, SearchInputs, best_of
from tfengine.decoding.noise import fold_in, gumbel
from tfengine.decoding.tokens import BLOCK, in_blocks, likeliest, without_banned


def sample(
    inputs: SearchInputs,
    keys: tf.Tensor,
    samples: int,
    temperature: float = 1.0,
    top_k: int | None = None,
) -> Hypotheses:
    """Draws independent samples for each row's key, scored without the temperature or `top_k`."""
    _, state, limits, special, _ = inputs
    batch = tf.shape(limits)[0]
    if samples > 1:
        copies = tf.range(batch * samples) // samples
        state, limits = tf.nest.map_structure(lambda x: tf.gather(x, copies), (state, limits))
    keys = tf.reshape(fold_in(keys[:, None], tf.range(samples)), [-1])

    def choose(logits: tf.Tensor, rows: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        step_keys = fold_in(tf.gather(keys, rows), step)[:, None]
        if top_k is None:
            return _draw_from_all(logits, temperature, step_keys, special)
        return _draw_from_top(logits, temperature, step_keys, top_k, special)

    ids, scores = greedy_search(inputs._replace(state=state, limits=limits), choose)
    drawn = Hypotheses(tf.reshape(ids, [batch, samples, -1]), tf.reshape(scores, [batch, samples]))
    return best_of(drawn, samples)


def _draw_from_top(
    logits: tf.Tensor, temperature: float, keys: tf.Tensor, top_k: int, special: SpecialIds
) -> tf.Tensor:
    values, ids, _ = likeliest(logits, min(top_k, 2**30), special)
    rank = tf.cumsum(tf.cast(values > IMPOSSIBLE, tf.int32), axis=1)
    values = _tempered(tf.where(rank <= top_k, values, IMPOSSIBLE), temperature)
    return tf.gather(ids, _draw(values, fold_in(keys, ids)), batch_dims=1)


def _draw_from_all(
    logits: tf.Tensor, temperature: float, keys: tf.Tensor, special: SpecialIds
) -> tf.Tensor:
    """Draws a block of ids, then an id within it, which takes far less noise than one draw."""
    allowed = without_banned(logits, tf.range(logits.shape[1] or tf.shape(logits)[1]), special)
    blocks = in_blocks(_tempered(allowed, temperature))
    masses = tf.math.log(tf.reduce_sum(tf.exp(blocks), axis=2))
    block = _draw(masses, fold_in(keys, BLOCK + tf.range(tf.shape(blocks)[1])))
    within = _draw(tf.gather(blocks, block, batch_dims=1), fold_in(keys, tf.range(BLOCK)))
    return block * BLOCK + within


def _tempered(values: tf.Tensor, temperature: float) -> tf.Tensor:
    """Moves the best value to 0 first, so that it survives any temperature."""
    within_float32 = min(max(temperature, 1e-30), 1e30)
    return (values - tf.reduce_max(values, axis=1, keepdims=True)) / within_float32


def _draw(log_weights: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    return tf.argmax(log_weights + gumbel(keys), axis=1, output_type=tf.int32)
