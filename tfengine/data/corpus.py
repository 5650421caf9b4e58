"""Examples that have been tokenised once, and batches gathered from them by index."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.spec import PAD_ID, START_ID
from tfengine.data.columns import Column, rounded_up
from tfengine.data.examples import Examples
from tfengine.data.fields import Schema


@dataclass(frozen=True, eq=False)
class Corpus:
    examples: Examples
    schema: Schema
    columns: Mapping[str, Column]
    pad_to_multiple: int = 1

    @classmethod
    def encode(cls, examples: Examples, schema: Schema, pad_to_multiple: int = 1) -> Self:
        columns = {name: schema.fields[name].column(examples, name) for name in examples.texts}
        return cls(examples, schema, columns, pad_to_multiple)

    def __len__(self) -> int:
        return len(self.examples)

    def select(self, indices: np.ndarray) -> Self:
        columns = {name: column.select(indices) for name, column in self.columns.items()}
        return type(self)(self.examples.select(indices), self.schema, columns, self.pad_to_multiple)

    def without_targets(self) -> Self:
        inputs = self.schema.inputs
        columns = {name: self.columns[name] for name in inputs}
        return type(self)(self.examples.only(inputs), self.schema, columns, self.pad_to_multiple)

    def widths(self) -> np.ndarray:
        """[examples, fields]: the positions that each would take in a batch of its own."""
        lengths = np.stack([column.lengths for column in self.columns.values()], axis=1)
        return rounded_up(np.maximum(lengths, 1), self.pad_to_multiple)

    def inputs(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        return {name: self._padded(name, indices)[0] for name in self.schema.inputs}

    def batch(self, indices: np.ndarray) -> Batch:
        inputs = self.inputs(indices)
        targets, real = self._padded(self.schema.target_name, indices)
        if self.schema.teacher_forced:
            shifted = np.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=START_ID)
            inputs[self.schema.target_name] = np.where(real, shifted, PAD_ID)
        return Batch(inputs, targets, real.astype(np.float32), indices.astype(np.int64))

    def tally(self, indices: np.ndarray) -> dict[str, int]:
        """What a batch holds. `tokens` counts every field."""
        lengths = {name: column.lengths[indices] for name, column in self.columns.items()}
        padded = {
            name: len(indices) * int(rounded_up(each.max(initial=1), self.pad_to_multiple))
            for name, each in lengths.items()
        }
        return {
            "examples": len(indices),
            "target_tokens": int(lengths[self.schema.target_name].sum()),
            "padded_target_tokens": padded[self.schema.target_name],
            "tokens": sum(int(each.sum()) for each in lengths.values()),
            "padded_tokens": sum(padded.values()),
        }

    def place(self, index: int) -> str:
        """The file and line of an example's longest field."""
        longest = max(self.columns, key=lambda name: self.columns[name].lengths[index])
        return self.examples.place(index, longest)

    def show(self, index: int) -> str:
        return "\n".join(
            f"{self.examples.place(index, name)}: {name}: {texts[index]}"
            for name, texts in self.examples.texts.items()
        )

    def _padded(self, name: str, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.columns[name].padded(indices, self.pad_to_multiple)


def input_specs(schema: Schema) -> dict[str, tf.TensorSpec]:
    return {name: field.spec for name, field in schema.inputs.items()}


def batch_spec(schema: Schema) -> Batch:
    """Open in its batch and time sizes, so that one trace serves every batch."""
    inputs, target = input_specs(schema), schema.target.spec
    if schema.teacher_forced:
        inputs[schema.target_name] = target
    return Batch(
        inputs, target, tf.TensorSpec(target.shape, tf.float32), tf.TensorSpec([None], tf.int64)
    )
