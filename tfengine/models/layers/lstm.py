"""LSTMs. Inputs are projected before the time loop, and the four gates are one product."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.scan import real_lengths, reverse_real, scan


class LstmState(NamedTuple):
    hidden: tf.Tensor  # [batch, width]
    memory: tf.Tensor


class Lstm(LeafLayer):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.from_input = Linear(inputs, width, parts=4)
        self.from_state = Linear(width, width, parts=4, bias=False)

    def zero_state(self, batch: tf.Tensor) -> LstmState:
        zeros = tf.zeros([batch, self.width])
        return LstmState(zeros, zeros)

    def step(self, projected: tf.Tensor, state: LstmState) -> tuple[LstmState, tf.Tensor]:
        """`projected` has been through `from_input`. Also returns the input gate."""
        admit, candidate, keep, show = tf.split(projected + self.from_state(state.hidden), 4, 1)
        admit = tf.sigmoid(admit)
        memory = tf.sigmoid(keep + 1) * state.memory + admit * tf.tanh(candidate)
        return LstmState(tf.sigmoid(show) * tf.tanh(memory), memory), admit

    def call(
        self, x: tf.Tensor, *, state: LstmState, lengths: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, LstmState]:
        """x: [time, batch, inputs]. Returns [time, batch, width], and the state after `lengths`."""

        def step(now: list[tf.Tensor], before: LstmState) -> tuple[list[tf.Tensor], LstmState]:
            after, _ = self.step(now[0], before)
            if lengths is not None:
                after = LstmState(*map(tf.where, [now[1][:, None]] * 2, after, before))
            return [after.hidden], after

        real = [] if lengths is None else [tf.range(tf.shape(x)[0])[:, None] < lengths]
        (hidden,), state = scan(step, [self.from_input(x), *real], state, outputs=1)
        return hidden, state


class BiLstm(LeafLayer):
    """Both directions share one loop. Each meets the padding last, where it does no harm."""

    def __init__(self, inputs: int, width: int, gives_gates: bool = False) -> None:
        super().__init__()
        self.directions = [Lstm(inputs, width), Lstm(inputs, width)]
        self.gives_gates = gives_gates

    def call(self, x: tf.Tensor, *, lengths: tf.Tensor) -> list[tf.Tensor]:
        """x: [time, batch, inputs]. Returns the states, and then any input gates.

        Each is [time, batch, 2 * width], and means nothing on padding.
        """
        kinds = 1 + self.gives_gates

        def step(projected: Sequence[tf.Tensor], states: list[LstmState]) -> tuple[list, list]:
            stepped = list(map(Lstm.step, self.directions, projected, states))
            results = [each for state, gate in stepped for each in (state.hidden, gate)[:kinds]]
            return results, [state for state, _ in stepped]

        ahead, back = self.directions
        projected = [ahead.from_input(x), back.from_input(reverse_real(x, lengths))]
        results, _ = scan(step, projected, [ahead.zero_state(tf.shape(x)[1])] * 2, 2 * kinds)
        return [
            tf.concat([results[kind], reverse_real(results[kinds + kind], lengths)], axis=2)
            for kind in range(kinds)
        ]


class Reading(NamedTuple):
    states: tf.Tensor  # [batch, time, width], 0 on padding
    final: tf.Tensor  # [batch, width]: each direction's last


class Reader(LeafLayer):
    """A stack of bidirectional LSTMs, with residual connections above the first."""

    def __init__(self, inputs: int, width: int, layers: int) -> None:
        """The two directions share the `width`."""
        super().__init__()
        half = -(-width // 2)
        self.width = 2 * half
        self.lstms = [BiLstm(self.width if n else inputs, half) for n in range(layers)]

    def call(self, vectors: tf.Tensor, *, real: tf.Tensor) -> Reading:
        """vectors: [batch, time, inputs]. real: bool [batch, time]."""
        lengths = real_lengths(real)
        (x,) = self.lstms[0](tf.transpose(vectors, [1, 0, 2]), lengths=lengths)
        for lstm in self.lstms[1:]:
            x += lstm(x, lengths=lengths)[0]
        states = tf.transpose(x, [1, 0, 2]) * tf.cast(real, x.dtype)[:, :, None]
        ahead, back = tf.split(states, 2, axis=2)
        last = tf.gather(ahead, tf.maximum(lengths - 1, 0), batch_dims=1)
        return Reading(states, tf.concat([last, back[:, 0]], axis=1))
