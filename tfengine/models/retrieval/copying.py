"""Copy tokens: one for each position of each sequence that a decoder reads.

The decoder's ids are the vocabulary's, and then the copy tokens. A word keeps its id in the
vocabulary if it has one, and otherwise goes by its first copy token.
"""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.spec import DEFAULT_IDS, FIRST_UNLISTED_ID

NO_COPY = -1


class Copies(NamedTuple):
    """[batch, positions] each, with the sequences end to end."""

    words: tf.Tensor  # as they were given, with unlisted ids
    tokens: tf.Tensor  # each position's copy token, counted from 0, or NO_COPY

    @classmethod
    def of(cls, sequences: Sequence[tf.Tensor], positions: int) -> "Copies":
        """Gives each sequence copy tokens for its first `positions`."""
        tokens = []
        for number, ids in enumerate(sequences):
            places = tf.range(tf.shape(ids)[1])
            usable = DEFAULT_IDS.is_token(ids) & (places < positions)
            tokens.append(tf.where(usable, number * positions + places, NO_COPY))
        return cls(tf.concat(sequences, axis=1), tf.concat(tokens, axis=1))

    def first(self, words: tf.Tensor) -> tf.Tensor:
        """Returns the first copy token of each of [batch, time] words."""
        same = (words[:, :, None] == self.words[:, None]) & (self.tokens != NO_COPY)[:, None]
        first = tf.reduce_min(tf.where(same, self.tokens[:, None], tf.int32.max), axis=2)
        return tf.where(first == tf.int32.max, NO_COPY, first)

    def decoder_ids(self, words: tf.Tensor, vocabulary: int) -> tf.Tensor:
        first = self.first(words)
        copied = tf.where(first == NO_COPY, DEFAULT_IDS.unknown, vocabulary + first)
        return tf.where(words < FIRST_UNLISTED_ID, words, copied)


def merged(
    logits: tf.Tensor, copy_logits: tf.Tensor, copied_ids: tf.Tensor, size: int
) -> tf.Tensor:
    """Returns log-probabilities [batch, time, size], in which a word's tokens are added up.

    logits: [batch, time, vocabulary]. copy_logits: [batch, time, positions]. copied_ids: [batch,
    positions], the decoder's id of the word at each.
    """
    vocabulary, batch = logits.shape[2], tf.shape(logits)[0]
    probabilities = tf.nn.softmax(tf.concat([logits, copy_logits], axis=2))
    listed, copied = tf.split(tf.transpose(probabilities, [0, 2, 1]), [vocabulary, -1], axis=1)
    places = copied_ids + size * tf.range(batch)[:, None]
    summed = tf.math.unsorted_segment_sum(copied, places, batch * size)
    summed = tf.reshape(summed, [batch, size, tf.shape(logits)[1]])
    summed += tf.pad(listed, [[0, 0], [0, size - vocabulary], [0, 0]])
    return tf.ensure_shape(tf.math.log(tf.transpose(summed, [0, 2, 1]) + 1e-30), [None, None, size])
