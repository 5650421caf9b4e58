"""The Unigram model."""

import numpy as np
import tensorflow as tf

from tfengine.data.tokenizers.pretrained import ragged, strings
from tfengine.data.tokenizers.pretrained.components import Component, Unsupported, refuse_options

_UNKNOWN_PENALTY = 10.0
_PREFIX, _ABSENT = -1, -2  # in place of an id: what only starts a token, and what does not


class Unigram(tf.Module):
    def __init__(self, model: Component) -> None:
        super().__init__()
        refuse_options(model, "Unigram", "byte_fallback")
        if model.get("unk_id") is None:
            raise Unsupported("Unigram without unk_id")
        tokens, scores = zip(*model["vocab"], strict=True)
        self.unknown_id = range(len(tokens))[model["unk_id"]]
        entries = {token[:end]: _PREFIX for token in tokens for end in range(1, len(token))}
        entries.update((token, id_) for id_, token in enumerate(tokens))
        self._ids = strings.table(entries, _ABSENT)
        self._scores = tf.constant(np.array(scores, np.float64))
        self._unknown_score = tf.constant(min(scores) - _UNKNOWN_PENALTY, tf.float64)

    def __call__(self, words: tf.Tensor) -> tf.RaggedTensor:
        characters = strings.characters(words)
        ends, lengths, ids = self._matches(characters)
        scores = tf.where(ids < 0, self._unknown_score, tf.gather(self._scores, tf.maximum(ids, 0)))
        best = _best_lengths(characters, ends, lengths, scores)
        ends, ids = ragged.selected(lengths == tf.gather(best, ends), ends, ids)
        ids = tf.scatter_nd(ends[:, None], ids, tf.shape(best))
        ids = characters.with_values(tf.where(ids < 0, self.unknown_id, ids))
        ids = ragged.kept(ids, _on_best_path(characters, best))
        return ragged.fused(ids, ids.values == self.unknown_id)

    def _matches(self, characters: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Gives the last character, length and id of every token in the words.

        Every single character is among them, with a negative id if it is unknown.
        """
        singles = characters.values
        is_last = tf.roll(ragged.positions(characters) == 0, -1, 0)

        def extend(length: tf.Tensor, ends: tf.Tensor, texts: tf.Tensor, found: tuple) -> tuple:
            ends, texts = ragged.selected(~tf.gather(is_last, ends), ends + 1, texts)
            texts += tf.gather(singles, ends)
            ids = self._ids.lookup(texts)
            more = ragged.selected(ids >= 0, ends, tf.fill(tf.shape(ends), length), ids)
            found = tuple(tf.concat(pair, 0) for pair in zip(found, more, strict=True))
            return length + 1, *ragged.selected(ids != _ABSENT, ends, texts), found

        ends, vector = tf.range(tf.size(singles)), tf.TensorShape([None])
        return tf.while_loop(
            lambda length, ends, *_: tf.size(ends) > 0,
            extend,
            (2, ends, singles, (ends, tf.ones_like(ends), self._ids.lookup(singles))),
            shape_invariants=(tf.TensorShape([]), vector, vector, (vector,) * 3),
        )[-1]


def _best_lengths(
    characters: tf.RaggedTensor, ends: tf.Tensor, lengths: tf.Tensor, scores: tf.Tensor
) -> tf.Tensor:
    """Viterbi's algorithm: the length of the last token on the best path to each character.

    Rounding decides near ties, so scores are added from the start of the word, in float64.
    """
    # Characters are laid out by position and then longest word first, so a step reads one slice.
    positions = tf.cast(ragged.positions(characters), tf.int32)
    counts = tf.math.bincount(positions)
    offsets = tf.cumsum(counts, exclusive=True)
    turns = tf.math.invert_permutation(tf.argsort(-characters.row_lengths()))
    slots = tf.gather(offsets, positions) + tf.gather(turns, ragged.row_ids(characters))
    width = tf.maximum(tf.reduce_max(lengths), 1)
    cells = tf.stack([tf.gather(slots, ends), width - lengths], 1)  # The longest token wins a tie.
    lattice = tf.fill([tf.size(slots), width], tf.constant(-np.inf, tf.float64))
    lattice = tf.tensor_scatter_nd_update(lattice, cells, scores)

    corners, sizes = tf.stack([offsets, 0 * offsets], 1), tf.stack([counts, 0 * counts + width], 1)

    def advance(step: tf.Tensor, recent: tf.Tensor, choices: tf.TensorArray) -> tuple:
        size = tf.gather(sizes, step)
        recent = tf.slice(recent, [0, 1], size)
        totals = recent + tf.slice(lattice, tf.gather(corners, step), size)
        recent = tf.concat([recent, tf.reduce_max(totals, 1, keepdims=True)], 1)
        return step + 1, recent, choices.write(step, tf.argmax(totals, 1, tf.int32))

    steps = tf.size(counts)
    choices = tf.TensorArray(tf.int32, steps, infer_shape=False, element_shape=[None])
    *_, choices = tf.while_loop(
        lambda step, *_: step < steps,
        advance,
        (0, tf.zeros([tf.size(turns), width + 1], tf.float64), choices),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None]), tf.TensorShape(None)),
        parallel_iterations=1,
    )
    return width - tf.gather(choices.concat(), slots)


def _on_best_path(characters: tf.RaggedTensor, lengths: tf.Tensor) -> tf.Tensor:
    """Marks where tokens end, going back from each word's end in jumps that double."""
    count = tf.size(lengths)
    is_first = tf.cast(lengths, tf.int64) > ragged.positions(characters)
    jumps = tf.concat([tf.where(is_first, count, tf.range(count) - lengths), [count]], 0)

    def double(ends: tf.Tensor, jumps: tf.Tensor) -> tuple:
        earlier = tf.gather(jumps, ends)
        return tf.concat([ends, *ragged.selected(earlier < count, earlier)], 0), tf.gather(
            jumps, jumps
        )

    ends, _ = tf.while_loop(
        lambda ends, jumps: tf.reduce_any(jumps < count),
        double,
        (tf.cast(characters.row_limits(), tf.int32) - 1, jumps),
        shape_invariants=(tf.TensorShape([None]),) * 2,
    )
    return tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, count) > 0
