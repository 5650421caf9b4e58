"""GRUs. Inputs are projected before the time loop, and the three gates are one product."""

from collections.abc import Sequence

import tensorflow as tf

from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.gru_gates import gate, unroll_gru
from tfengine.models.layers.normalization import LayerNorm
from tfengine.models.layers.scan import reverse_real, scan


class Gru(LeafLayer):
    """`late_inputs` are known only inside the loop, as an attention context is."""

    def __init__(
        self, inputs: int, width: int, late_inputs: int = 0, normalised: bool = False
    ) -> None:
        super().__init__()
        self.width = width
        self.from_input = Linear(inputs, width, parts=3)
        self.from_late = Linear(late_inputs, width, parts=3, bias=False) if late_inputs else None
        self.from_state = Linear(width, width, parts=3, bias=False)
        self.norms = [LayerNorm(3 * width) for _ in range(2 * normalised)]

    def step(
        self, projected: tf.Tensor, state: tf.Tensor, late: tf.Tensor | None = None
    ) -> tf.Tensor:
        """`projected` has been through `from_input`."""
        if self.from_late is not None:
            projected += self.from_late(late)
        recurrent = self.from_state(state)
        if self.norms:
            projected, recurrent = self.norms[0](projected), self.norms[1](recurrent)
        return gate(projected, recurrent, state)[0]


class BiGru(LeafLayer):
    """Each direction meets the padding last, where it does no harm."""

    def __init__(self, inputs: int, width: int, normalised: bool = False) -> None:
        super().__init__()
        self.directions = [Gru(inputs, width, normalised=normalised) for _ in range(2)]

    def call(self, x: tf.Tensor, *, lengths: tf.Tensor, training: bool = False) -> tf.Tensor:
        """x: [time, batch, inputs]. Returns [time, batch, 2 * width], meaningless on padding."""

        def step(projected: Sequence[tf.Tensor], states: list[tf.Tensor]) -> tuple[list, list]:
            states = list(map(Gru.step, self.directions, projected, states))
            return states, states

        ahead, back = self.directions
        projected = [ahead.from_input(x), back.from_input(reverse_real(x, lengths))]
        if training and not ahead.norms:
            states = [
                unroll_gru(each, gru.from_state.kernel.value, self.compute_dtype)
                for each, gru in zip(projected, self.directions, strict=True)
            ]
        else:
            states, _ = scan(step, projected, [tf.zeros([tf.shape(x)[1], ahead.width])] * 2, 2)
        return tf.concat([states[0], reverse_real(states[1], lengths)], axis=2)
