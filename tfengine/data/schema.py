"""The fields of a task, and the tensors that its model receives."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.errors import UsageError
from tfengine.core.spec import DEFAULT_IDS, SpecialIds
from tfengine.data.fields import Field, Input

# Fields that any split may have. One weighs an example's loss, and one names it in a submission.
WEIGHT, ID = "weight", "id"


@dataclass(frozen=True)
class Schema:
    inputs: Mapping[str, Input]
    target_name: str
    target: Field
    teacher_forced: bool = False  # whether the model also receives the target, shifted right
    window: int | None = None  # tokens at a time, if the targets are one continuous text

    @property
    def fields(self) -> dict[str, Input | Field]:
        return {**self.inputs, self.target_name: self.target}

    @property
    def is_padded(self) -> bool:
        return all(field.is_padded for field in self.inputs.values())

    @functools.cached_property
    def has_target_sequence(self) -> bool:
        return not self.target.spec.shape[1:].is_fully_defined()

    @functools.cached_property
    def special_ids(self) -> SpecialIds:
        """The special ids of the text fields' tokenizers."""
        fields = self.fields.values()
        found = {field.tokenizer.special_ids for field in fields if hasattr(field, "tokenizer")}
        if len(found) > 1:
            raise UsageError("The tokenizers of one task must have the same special ids.")
        return found.pop() if found else DEFAULT_IDS

    def input_specs(self) -> dict[str, Any]:
        return {k: v for name, field in self.inputs.items() for k, v in field.specs(name).items()}

    def batch_spec(self) -> Batch:
        inputs, target = self.input_specs(), self.target.spec
        if self.teacher_forced:
            inputs[self.target_name] = target
        mask = tf.TensorSpec(target.shape, tf.float32)
        indices, seed = tf.TensorSpec([None], tf.int64), tf.TensorSpec([2], tf.int32)
        return Batch(inputs, target, mask, indices, seed, tf.TensorSpec([None, None]))

    def serving_specs(self) -> list[tf.TensorSpec]:
        return [
            tf.TensorSpec(spec.shape, spec.dtype, key)
            for name, field in self.inputs.items()
            for key, spec in field.serving_specs(name).items()
        ]

    def serve(self, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        return {
            k: v for name, each in self.inputs.items() for k, v in each.serve(name, given).items()
        }
