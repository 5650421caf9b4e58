"""Joining padded rows of ids end to end, in shapes that do not depend on their values."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf


class Segment(NamedTuple):
    ids: tf.Tensor  # int32 [batch, time], meaningless past each row's length
    lengths: tf.Tensor

    @classmethod
    def of(cls, ids: tf.Tensor, pad_id: int) -> "Segment":
        """A text may spell out the padding token, so a row ends at its last other id."""
        ends = tf.where(tf.not_equal(ids, pad_id), tf.range(tf.shape(ids)[1]) + 1, 0)
        return cls(ids, tf.reduce_max(ends, axis=1))

    @property
    def mask(self) -> tf.Tensor:
        return tf.range(tf.shape(self.ids)[1]) < self.lengths[:, None]

    def without_first(self, count: int) -> "Segment":
        return Segment(self.ids[:, count:], tf.maximum(self.lengths - count, 0))

    def then(self, other: "Segment") -> "Segment":
        both, lengths = tf.concat([self.ids, other.ids], axis=1), self.lengths[:, None]
        places = tf.range(width := tf.shape(both)[1])
        places = tf.where(places < lengths, places, places - lengths + tf.shape(self.ids)[1])
        ids = tf.gather(both, tf.minimum(places, width - 1), batch_dims=1)
        return Segment(tf.ensure_shape(ids, [None, None]), self.lengths + other.lengths)

    def between(self, before: Sequence[int], after: Sequence[int]) -> "Segment":
        """Puts the same ids around every row."""
        joined = self._repeated(before).then(self) if before else self
        return joined.then(self._repeated(after)) if after else joined

    def _repeated(self, ids: Sequence[int]) -> "Segment":
        batch = tf.shape(self.ids)[0]
        return Segment(
            tf.tile(tf.constant([ids], self.ids.dtype), [batch, 1]), tf.fill([batch], len(ids))
        )
