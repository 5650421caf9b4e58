"""Beam search. Each hypothesis that ends narrows its row's beam by one."""

from typing import NamedTuple

import tensorflow as tf

from tfengine.core.protocols import State, StepwiseModel
from tfengine.core.spec import SpecialIds
from tfengine.decoding.loop import (
    IMPOSSIBLE,
    Hypotheses,
    SearchInputs,
    best_of,
    final_scores,
    gather_if,
    repeat_while,
    step_model,
    true_positions,
)
from tfengine.decoding.tokens import likeliest


class _Beams(NamedTuple):
    """A row has one slot at the first step, and `beam_size` slots from then on."""

    rows: tf.Tensor  # [live]: the unfinished rows of the batch
    room: tf.Tensor  # [live]: how many more hypotheses may end
    ids: tf.Tensor  # [live, slots, 1 + step], from the start marker on
    log_probabilities: tf.Tensor  # [live, slots]; -inf in an empty slot
    state: State  # [live * slots, ...]
    ended: Hypotheses  # the best so far, for the whole batch, with their start markers


class _Extensions(NamedTuple):
    """[live, beam_size] each, the likeliest first."""

    log_probabilities: tf.Tensor
    parents: tf.Tensor  # slots
    tokens: tf.Tensor


def beam_search(inputs: SearchInputs, beam_size: int, n_best: int) -> Hypotheses:
    model, state, limits, special, length_penalty = inputs

    def advance(beams: _Beams) -> _Beams:
        _, slots, length = tf.unstack(tf.shape(beams.ids), 3)
        row_limits = tf.gather(limits, beams.rows)
        logits, state = step_model(model, tf.reshape(beams.ids[:, :, -1], [-1]), beams.state)
        totals, parents, tokens = _extend(beams, logits, length > row_limits, beam_size, special)
        history = tf.gather(beams.ids, parents, batch_dims=1)

        ending = tf.equal(tokens, special.end) & (totals > IMPOSSIBLE)
        scores = tf.where(ending, final_scores(totals, length, length_penalty), IMPOSSIBLE)
        ended = _record(beams.ended, beams.rows, Hypotheses(history, scores), n_best, special.pad)
        totals = tf.where(ending, IMPOSSIBLE, totals)

        # Log-probabilities only fall, so no hypothesis can end above this.
        longest = tf.cast(row_limits, tf.float32) + 1
        best_possible = final_scores(tf.reduce_max(totals, axis=1), longest, length_penalty)
        going_on = best_possible > tf.gather(ended.scores[:, -1], beams.rows)
        kept = true_positions(going_on)
        room = beams.room - tf.reduce_sum(tf.cast(ending, tf.int32), axis=1)
        return _Beams(
            rows=tf.gather(beams.rows, kept),
            room=tf.gather(room, kept),
            ids=tf.gather(tf.concat([history, tokens[:, :, None]], axis=2), kept),
            log_probabilities=tf.gather(totals, kept),
            state=_follow_parents(model, beams.state, state, going_on, parents, slots),
            ended=ended,
        )

    batch = tf.shape(limits)[0]
    start = _Beams(
        rows=tf.range(batch),
        room=tf.fill([batch], beam_size),
        ids=tf.fill([batch, 1, 1], special.start),
        log_probabilities=tf.zeros([batch, 1]),
        state=state,
        ended=Hypotheses(
            tf.zeros([batch, n_best, 0], tf.int32), tf.fill([batch, n_best], IMPOSSIBLE)
        ),
    )
    ids, scores = repeat_while(lambda beams: tf.size(beams.rows) > 0, advance, start).ended
    return Hypotheses(ids[:, :, 1:], scores)


def _extend(
    beams: _Beams, logits: tf.Tensor, at_limit: tf.Tensor, beam_size: int, special: SpecialIds
) -> _Extensions:
    """Finds each row's best continuations. Those that it has no room for are impossible."""
    live, slots = tf.unstack(tf.shape(beams.log_probabilities), 2)
    values, tokens, normalizers = likeliest(logits, beam_size, special)
    values -= normalizers
    # A vocabulary smaller than the beam still has to fill every slot.
    filler = [[0, 0], [0, tf.maximum(beam_size - tf.shape(values)[1], 0)]]
    values = tf.reshape(tf.pad(values, filler, constant_values=IMPOSSIBLE), [live, slots, -1])
    tokens = tf.reshape(tf.pad(tokens, filler, constant_values=special.end), [live, slots, -1])

    per_slot = tf.shape(values)[2]
    end = tf.reshape(logits[:, special.end : special.end + 1] - normalizers, [live, slots, 1])
    only_end = tf.where(tf.equal(tf.range(per_slot), 0), end, IMPOSSIBLE)
    values = tf.where(at_limit[:, None, None], only_end, values)
    tokens = tf.where(at_limit[:, None, None], special.end, tokens)

    totals = tf.reshape(beams.log_probabilities[:, :, None] + values, [live, -1])
    # A diverged model's NaN would leave the order undefined.
    totals, chosen = tf.math.top_k(tf.where(tf.math.is_nan(totals), IMPOSSIBLE, totals), beam_size)
    return _Extensions(
        tf.where(tf.range(beam_size) < beams.room[:, None], totals, IMPOSSIBLE),
        chosen // per_slot,
        tf.gather(tf.reshape(tokens, [live, -1]), chosen, batch_dims=1),
    )


def _record(
    ended: Hypotheses, rows: tf.Tensor, new: Hypotheses, n_best: int, pad: int
) -> Hypotheses:
    """Lets the `new` hypotheses of these rows compete with those that ended earlier."""
    growth = tf.shape(new.ids)[2] - tf.shape(ended.ids)[2]
    ids = tf.pad(ended.ids, [[0, 0], [0, 0], [0, growth]], constant_values=pad)
    rivals = Hypotheses(
        tf.concat([tf.gather(ids, rows), new.ids], axis=1),
        tf.concat([tf.gather(ended.scores, rows), new.scores], axis=1),
    )
    best = best_of(rivals, n_best)
    return Hypotheses(
        tf.tensor_scatter_nd_update(ids, rows[:, None], best.ids),
        tf.tensor_scatter_nd_update(ended.scores, rows[:, None], best.scores),
    )


def _follow_parents(
    model: StepwiseModel,
    before: State,
    after: State,
    going_on: tf.Tensor,
    parents: tf.Tensor,
    slots: tf.Tensor,
) -> State:
    """Gives each new hypothesis its parent's state, and drops the rows that have finished.

    A tensor that `decode_step` hands back untouched, such as the encoded source, is the same in
    all slots of a row, so it is copied only when rows leave. A model that sets
    `shares_constant_state` gets just one row of such a tensor for each group of adjacent slots.
    """
    kept = true_positions(going_on)
    sources = tf.reshape(kept[:, None] * slots + tf.gather(parents, kept), [-1])
    leaves = tf.nest.flatten(after)
    is_constant = [new is old for new, old in zip(leaves, tf.nest.flatten(before), strict=True)]
    constants = [leaf for leaf, constant in zip(leaves, is_constant, strict=True) if constant]
    rows_leave = ~tf.reduce_all(going_on)
    if getattr(model, "shares_constant_state", False):
        constants = gather_if(rows_leave, constants, kept)
    else:
        widening = tf.not_equal(slots, tf.shape(parents)[1])
        constants = gather_if(rows_leave | widening, constants, sources)
    remaining = iter(constants)
    followed = [
        next(remaining) if constant else tf.gather(leaf, sources)
        for leaf, constant in zip(leaves, is_constant, strict=True)
    ]
    return tf.nest.pack_sequence_as(after, followed)
