"""The three decoders of Chung, Cho and Bengio (2016), one step at a time.

A state is a tuple of [batch, width] tensors, which begins with each layer's output.
"""

import abc

import tensorflow as tf

from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.gru import Gru

CellState = tuple[tf.Tensor, ...]


class Cell(BuiltLayer, abc.ABC):
    layers = 2
    gates = 0  # further tensors in the state, which start at zero

    def __init__(self, context: int, width: int) -> None:
        super().__init__()
        self.from_source = Linear(context, width, parts=self.layers)

    def start(self, mean_annotation: tf.Tensor) -> CellState:
        outputs = tf.split(tf.tanh(self.from_source(mean_annotation)), self.layers, axis=1)
        return *outputs, *[tf.zeros_like(outputs[0])] * self.gates

    @abc.abstractmethod
    def project(self, embedded: tf.Tensor) -> tf.Tensor:
        """Computes all that can be done before the loop."""

    @abc.abstractmethod
    def step(self, projected: tf.Tensor, context: tf.Tensor, state: CellState) -> CellState: ...


class Conditional(Cell):
    layers = 1

    def __init__(self, embedding: int, context: int, width: int, normalised: bool) -> None:
        super().__init__(context, width)
        self.first = Gru(embedding, width, context, normalised)

    def project(self, embedded: tf.Tensor) -> tf.Tensor:
        return self.first.from_input(embedded)

    def step(self, projected: tf.Tensor, context: tf.Tensor, state: CellState) -> CellState:
        return (self.first.step(projected, state[0], context),)


class TwoLayer(Conditional):
    layers = 2

    def __init__(self, embedding: int, context: int, width: int, normalised: bool) -> None:
        super().__init__(embedding, context, width, normalised)
        self.second = Gru(width + context, width, normalised=normalised)

    def step(self, projected: tf.Tensor, context: tf.Tensor, state: CellState) -> CellState:
        (first,) = super().step(projected, context, state)
        from_below = self.second.from_input(tf.concat([first, context], axis=1))
        return first, self.second.step(from_below, state[1])


class BiScale(Cell):
    """The slow layer moves only where the fast one opens its gate."""

    gates = 2

    def __init__(self, embedding: int, context: int, width: int, normalised: bool) -> None:
        super().__init__(context, width)
        self.from_input = Linear(embedding, width, parts=2)
        self.fast = Linear(2 * width + context, width, parts=2, bias=False)
        self.slow = Linear(2 * width + context, width, parts=2)

    def project(self, embedded: tf.Tensor) -> tf.Tensor:
        return self.from_input(embedded)

    def step(self, projected: tf.Tensor, context: tf.Tensor, state: CellState) -> CellState:
        fast, slow, fast_gate, slow_gate = state
        seen = tf.concat([(1 - fast_gate) * fast, fast_gate * slow, context], axis=1)
        fast, fast_gate = _output_and_gate(projected + self.fast(seen))
        seen = tf.concat([fast_gate * fast, (1 - slow_gate) * slow, context], axis=1)
        candidate, slow_gate = _output_and_gate(self.slow(seen))
        return fast, slow + fast_gate * (candidate - slow), fast_gate, slow_gate


def _output_and_gate(both: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    output, gate = tf.split(both, 2, axis=1)
    return tf.tanh(output), tf.sigmoid(gate)


CELLS: dict[str, type[Conditional | BiScale]] = {
    "conditional": Conditional,
    "two_layer": TwoLayer,
    "bi_scale": BiScale,
}
