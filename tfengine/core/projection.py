"""The contract that lets an objective fuse a model's output layer with its loss."""

from typing import Protocol, runtime_checkable

import tensorflow as tf


@runtime_checkable
class ProjectingModel(Protocol):
    """A model whose logits are `output_features(...) @ transpose(output_table())`.

    An objective calls these two in place of the model, and never computes logits for padding.
    """

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        """float32, shaped like the targets with a last axis of `width`."""
        ...

    def output_table(self) -> tf.Tensor:
        """float32 [vocabulary, width]."""
        ...
