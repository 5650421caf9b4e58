"""The fields of a task, and the tensors that its model receives."""

from collections.abc import Mapping
from dataclasses import dataclass

import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.data.fields import FeatureField, Field, TextField

# The optional field that weighs an example's loss.
WEIGHT = "weight"


@dataclass(frozen=True)
class Schema:
    inputs: Mapping[str, TextField | FeatureField]
    target_name: str
    target: Field
    teacher_forced: bool = False  # whether the model also receives the target, shifted right

    @property
    def fields(self) -> dict[str, Field]:
        return {**self.inputs, self.target_name: self.target}

    def mask_name(self, name: str) -> str | None:
        """Ids mark their own padding, which floats cannot."""
        return f"{name}_mask" if isinstance(self.inputs[name], FeatureField) else None

    def input_specs(self) -> dict[str, tf.TensorSpec]:
        """Open in their batch and time sizes, so that one trace serves every batch."""
        specs = {name: field.spec for name, field in self.inputs.items()}
        masks = filter(None, map(self.mask_name, self.inputs))
        return specs | dict.fromkeys(masks, tf.TensorSpec([None, None], tf.bool))

    def batch_spec(self) -> Batch:
        inputs, target = self.input_specs(), self.target.spec
        if self.teacher_forced:
            inputs[self.target_name] = target
        mask = tf.TensorSpec(target.shape, tf.float32)
        indices, seed = tf.TensorSpec([None], tf.int64), tf.TensorSpec([2], tf.int32)
        return Batch(inputs, target, mask, indices, seed)

    def serving_specs(self) -> list[tf.TensorSpec]:
        """What an export takes: strings for text, and features as they are."""
        return [
            tf.TensorSpec([None], tf.string, name)
            if isinstance(self.inputs.get(name), TextField)
            else tf.TensorSpec(spec.shape, spec.dtype, name)
            for name, spec in self.input_specs().items()
        ]

    def serve(self, given: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        inputs = {}
        for name, field in self.inputs.items():
            if isinstance(field, TextField):
                inputs[name] = field.serve(given[name])
            elif mask_name := self.mask_name(name):
                inputs[mask_name] = mask = given[mask_name][:, : field.cut_at]
                inputs[name] = tf.where(mask[:, :, None], given[name][:, : field.cut_at], 0.0)
        return inputs
