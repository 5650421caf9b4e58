"""The contracts between the engine, a loader, a model and an objective."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput
from tfengine.core.carry import Streams

State = Any  # a nest of batch-first tensors with a fixed structure


class ShardableBatch(Protocol):
    """A batch as a loader yields it. It is all that the training step knows of the data.

    `rows` are positions in the batch, in any order.
    """

    @property
    def ids(self) -> np.ndarray:
        """A number for each row, which tells its example from the others."""

    def __len__(self) -> int: ...

    def shard(self, rows: np.ndarray, shards: int) -> Batch:
        """Gives the tensors of these rows, which are one of this many shards."""

    def streams(self, rows: np.ndarray) -> Streams | None:
        """Says which stream each row continues, if the data is one continuous text."""

    def positions(self, rows: np.ndarray) -> int:
        """Counts the padded positions that these rows take, as a measure of their memory."""

    def counts(self) -> dict[str, int]:
        """Counts the examples and tokens, for the log."""

    def place(self, row: int) -> str:
        """Names the file and line of a row."""

    def show(self, row: int) -> str: ...

    def record(self) -> dict[str, Any]:
        """Gives all that a replay needs to make the batch again."""


class Loader(Protocol):
    """One task's training batches, from epoch to epoch."""

    @property
    def completed_epochs(self) -> int: ...

    @property
    def last_epoch(self) -> int:
        """That of the batch that was taken last."""

    @property
    def exhausted(self) -> bool: ...

    def take(self, count: int) -> Sequence[ShardableBatch]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None: ...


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
class BoundedModel(Protocol):
    """A model that has only so many positions."""

    def most_output_tokens(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        """int32, for all rows or for each."""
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
