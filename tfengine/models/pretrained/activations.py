"""Activation functions. The smooth ones have their gradients written out, to save passes."""

import math
from collections.abc import Callable

import tensorflow as tf

# Each smooth activation is `x * gate(x)`. These give the gate, and a function for its slope.
_Gate = tuple[tf.Tensor, Callable[[], tf.Tensor]]

_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def activated(x: tf.Tensor, name: str, training: bool) -> tf.Tensor:
    if name not in _GATES:
        return {"relu": tf.nn.relu, "tanh": tf.tanh}[name](x)
    if not training:  # The graph may be exported, and should then hold no Python gradient.
        return x * _GATES[name](x)[0]

    @tf.custom_gradient
    def with_gradient(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        gate, slope = _GATES[name](x)
        # Computed now, while `x` is in the cache. It is then all that the backward pass keeps.
        derivative = slope() * x + gate
        return x * gate, lambda upstream: upstream * derivative

    return with_gradient(x)


def _normal(x: tf.Tensor) -> _Gate:
    z = x * -math.sqrt(0.5)
    return 0.5 * tf.math.erfc(z), lambda: tf.exp(-0.5 * math.log(2 * math.pi) - tf.square(z))


def _nearly_normal(x: tf.Tensor) -> _Gate:
    """GELU's approximation by tanh, which is a sigmoid of twice the argument."""
    square = tf.square(x)
    gate = tf.sigmoid((square * _CUBIC + _LINEAR) * x)
    return gate, lambda: tf.raw_ops.SigmoidGrad(y=gate, dy=square * (3 * _CUBIC) + _LINEAR)


def _logistic(x: tf.Tensor) -> _Gate:
    gate = tf.sigmoid(x)
    return gate, lambda: (1 - gate) * gate


_GATES = {"gelu": _normal, "gelu_tanh": _nearly_normal, "silu": _logistic}
