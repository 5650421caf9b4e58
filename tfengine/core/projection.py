"""The contracts by which a model helps an objective with its loss."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import tensorflow as tf

from tfengine.core.batch import Total


@runtime_checkable
class ProjectingModel(Protocol):
    """A model whose logits are `output_features(...) @ transpose(output_table())`.

    An objective calls these two in place of the model, and never computes logits for padding.
    """

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        """Returns float32, shaped like the targets with a last axis of `width`."""
        ...

    def output_table(self) -> tf.Tensor:
        """Returns float32 [vocabulary, width]."""
        ...


class Terms(NamedTuple):
    """Every tensor is float32, with a row for each example."""

    penalties: dict[str, tf.Tensor]  # added to each example's loss in training, and logged
    figures: dict[str, Total]  # only logged
    rows: Mapping[str, tf.Tensor] = {}  # handed on as `LossOutput.rows`


@runtime_checkable
class ModelWithTerms(ProjectingModel, Protocol):
    def features_and_terms(
        self, inputs: dict[str, tf.Tensor], training: bool
    ) -> tuple[tf.Tensor, Callable[[tf.Tensor], Terms]]:
        """Returns `output_features`, and a function from each example's summed loss to `Terms`.

        Under the likelihood objective, `inputs["carry"]` is `Batch.carry`.
        """
        ...
