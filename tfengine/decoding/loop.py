"""What every method of search shares: its inputs, its results and its loop in the graph."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import tensorflow as tf

from tfengine.core.protocols import State, StepwiseModel
from tfengine.core.spec import SpecialIds

IMPOSSIBLE = float("-inf")

Progress = TypeVar("Progress")


class SearchInputs(NamedTuple):
    """What every method of search starts from."""

    model: StepwiseModel
    state: State  # from `model.start_decoding`
    limits: tf.Tensor  # int32 [batch]: the most tokens that each row may emit
    special_ids: SpecialIds
    length_penalty: float = 0.0


class Hypotheses(NamedTuple):
    """The best first. Where fewer than `n_best` sequences exist, the rest are empty, at -inf."""

    ids: tf.Tensor  # int32 [batch, n_best, time]: no start or end marker, then padding
    scores: tf.Tensor  # float32 [batch, n_best]


def final_scores(log_probabilities: tf.Tensor, lengths: tf.Tensor, penalty: float) -> tf.Tensor:
    """Applies the length penalty. The `lengths` include the end marker."""
    return log_probabilities / tf.cast(lengths, tf.float32) ** penalty


def best_of(hypotheses: Hypotheses, count: int) -> Hypotheses:
    """Keeps the best `count` of each row. Of equal scores the earlier wins."""
    scores, order = tf.math.top_k(hypotheses.scores, count)
    return Hypotheses(tf.gather(hypotheses.ids, order, batch_dims=1), scores)


def trimmed(hypotheses: Hypotheses, pad_id: int) -> Hypotheses:
    """Removes the columns that hold only padding."""
    used = tf.reduce_any(tf.not_equal(hypotheses.ids, pad_id), axis=[0, 1])
    time = tf.reduce_sum(tf.cast(used, tf.int32))
    return hypotheses._replace(ids=hypotheses.ids[:, :, :time])


def repeat_while(
    unfinished: Callable[[Progress], tf.Tensor],
    advance: Callable[[Progress], Progress],
    start: Progress,
) -> Progress:
    """Advances at least once. That first step shows which dimensions grow, as a cache does."""
    first = advance(start)
    shapes = tf.nest.map_structure(_lasting_shape, start, first)
    (last,) = tf.while_loop(
        unfinished,
        lambda progress: (advance(progress),),
        (first,),
        shape_invariants=(shapes,),
        parallel_iterations=1,
    )
    return last


def _lasting_shape(before: tf.Tensor, after: tf.Tensor) -> tf.TensorShape:
    shape = before.shape.most_specific_compatible_shape(after.shape)
    return tf.TensorShape([None, *shape[1:]]) if shape.rank else shape


def step_model(model: StepwiseModel, tokens: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
    """Gives the model containers of its own, since it may fill them in place."""
    logits, state = model.decode_step(tokens, tf.nest.map_structure(lambda leaf: leaf, state))
    return tf.cast(logits, tf.float32), state


def gather_if(needed: tf.Tensor, tensors: list[tf.Tensor], rows: tf.Tensor) -> list[tf.Tensor]:
    """Takes `rows` of each tensor, or copies nothing."""
    if not tensors:
        return []
    taken = tf.cond(needed, lambda: [tf.gather(x, rows) for x in tensors], lambda: tensors)
    return tf.nest.flatten(taken)  # tf.cond unwraps a list of one


def true_positions(flags: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.where(flags)[:, 0], tf.int32)
