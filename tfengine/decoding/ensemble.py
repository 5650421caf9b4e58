"""Several models as one, which gives the mean of their distributions."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.protocols import BoundedModel, PreparingModel, State
from tfengine.decoding.loop import step_model

_UNLIMITED = 2**30


def mixed(logits: Iterable[tf.Tensor]) -> tf.Tensor:
    """Returns the logarithm of the mean of the distributions along the last axis."""
    each = [tf.nn.log_softmax(tf.cast(x, tf.float32)) for x in logits]
    return tf.reduce_logsumexp(tf.stack(each), axis=0) - math.log(len(each))


class Ensemble:
    """Is called as its members are. They must read the same inputs and have the same classes."""

    compute_dtype = "float32"

    def __init__(self, members: Sequence[keras.Model]) -> None:
        self.members = members

    def __call__(self, inputs: dict[str, Any], training: bool = False) -> tf.Tensor:
        return mixed(member(inputs, training=training) for member in self.members)

    def prepare(self, batch: Batch, training: bool) -> Batch:
        first = self.members[0]
        return first.prepare(batch, training) if isinstance(first, PreparingModel) else batch


class StepwiseEnsemble(Ensemble):
    """A `StepwiseModel` whose state is the list of its members' states."""

    @property
    def shares_constant_state(self) -> bool:
        return all(getattr(each, "shares_constant_state", False) for each in self.members)

    def start_decoding(self, inputs: dict[str, tf.Tensor]) -> list[State]:
        return [member.start_decoding(inputs) for member in self.members]

    def decode_step(self, tokens: tf.Tensor, state: list[State]) -> tuple[tf.Tensor, list[State]]:
        pairs = zip(self.members, state, strict=True)
        steps = [step_model(member, tokens, own) for member, own in pairs]
        return mixed(logits for logits, _ in steps), [own for _, own in steps]

    def most_output_tokens(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        limits = [m.most_output_tokens(inputs) for m in self.members if isinstance(m, BoundedModel)]
        return functools.reduce(tf.minimum, limits, tf.constant(_UNLIMITED))
