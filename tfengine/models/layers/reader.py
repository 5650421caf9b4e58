"""A stack of bidirectional LSTMs, with residual connections above the first."""

from typing import NamedTuple

import tensorflow as tf

from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.lstm import BiLstm


class Reading(NamedTuple):
    states: tf.Tensor  # [batch, time, width], 0 on padding
    final: tf.Tensor  # [batch, width]: each direction's last


class Reader(LeafLayer):
    def __init__(self, inputs: int, width: int, layers: int) -> None:
        """The two directions share the `width`."""
        super().__init__()
        half = -(-width // 2)
        self.width = 2 * half
        self.lstms = [BiLstm(self.width if n else inputs, half) for n in range(layers)]

    def call(self, vectors: tf.Tensor, *, real: tf.Tensor) -> Reading:
        """vectors: [batch, time, inputs]. real: bool [batch, time]."""
        lengths = tf.reduce_sum(tf.cast(real, tf.int32), axis=1)
        (x,) = self.lstms[0](tf.transpose(vectors, [1, 0, 2]), lengths=lengths)
        for lstm in self.lstms[1:]:
            x += lstm(x, lengths=lengths)[0]
        states = tf.transpose(x, [1, 0, 2]) * tf.cast(real, x.dtype)[:, :, None]
        ahead, back = tf.split(states, 2, axis=2)
        last = tf.gather(ahead, tf.maximum(lengths - 1, 0), batch_dims=1)
        return Reading(states, tf.concat([last, back[:, 0]], axis=1))
