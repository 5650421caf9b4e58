"""The contracts between the engine, a model and an objective."""

from typing import Any, Protocol, runtime_checkable

import keras
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput

State = Any  # a nest of batch-first tensors with a fixed structure


class Objective(Protocol):
    def __call__(self, model: keras.Model, batch: Batch, training: bool) -> LossOutput: ...


@runtime_checkable
class StepwiseModel(Protocol):
    """A model that search can drive, one token at a time."""

    def start_decoding(self, inputs: dict[str, tf.Tensor]) -> State: ...

    def decode_step(self, tokens: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        """tokens: int32 [batch]. Returns logits, float32 [batch, vocabulary], and the new state."""
        ...


@runtime_checkable
class AttendingModel(Protocol):
    def attention(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        """float32 [batch, target time, source time], summing to 1 over the source."""
        ...


@runtime_checkable
class PreparingModel(Protocol):
    """A model whose targets depend on its inputs, as they do when it may copy."""

    def prepare(self, batch: Batch, training: bool) -> Batch: ...
