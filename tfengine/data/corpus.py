"""Examples that have been tokenised once, and batches gathered from them by index."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfengine.core.arrays import slices
from tfengine.core.batch import Batch
from tfengine.core.carry import Streams
from tfengine.data.batching.sampler import BatchingOptions, BatchSampler
from tfengine.data.columns import Column, rounded_up
from tfengine.data.encoding import encoded, thinned, weights_of
from tfengine.data.examples import Examples
from tfengine.data.fields import ClassField, LabelSetField
from tfengine.data.schema import Schema
from tfengine.data.tokenizers.labels import UNSEEN


@dataclass(frozen=True, eq=False)
class Corpus:
    examples: Examples
    schema: Schema
    columns: Mapping[str, Column]
    weights: np.ndarray  # float32 [examples]
    pad_to_multiple: int = 1
    class_weights: np.ndarray | None = None  # by the target's id
    trained_as: np.ndarray | None = None  # in a replay, each example's index in the whole corpus

    @classmethod
    def encode(cls, examples: Examples, schema: Schema, pad_to_multiple: int = 1) -> Self:
        pad_to_multiple = pad_to_multiple if schema.is_padded else 1
        fields = {name: field for name, field in schema.fields.items() if name in examples.texts}
        columns = {name: encoded(field, examples, name) for name, field in fields.items()}
        return cls(examples, schema, columns, weights_of(examples), pad_to_multiple)

    def __len__(self) -> int:
        return len(self.examples)

    def select(self, indices: np.ndarray) -> Self:
        return dataclasses.replace(
            self,
            examples=self.examples.select(indices),
            columns={name: column.select(indices) for name, column in self.columns.items()},
            weights=self.weights[indices],
        )

    def keeping(self, kept: np.ndarray) -> Self:
        """Selects most of a corpus that may not fit in memory. `kept` must ascend."""
        if len(kept) == len(self):
            return self
        columns = {
            name: thinned(self.schema.fields[name], self.examples, name, column, kept)
            for name, column in self.columns.items()
        }
        examples, weights = self.examples.select(kept), self.weights[kept]
        return dataclasses.replace(self, examples=examples, columns=columns, weights=weights)

    def without_targets(self) -> Self:
        columns = {name: self.columns[name] for name in self.schema.inputs}
        return dataclasses.replace(self, examples=self.examples.only(columns), columns=columns)

    def widths(self) -> np.ndarray:
        """Returns [examples, sequence fields]: the positions that each takes when it is alone."""
        lengths = [self.columns[name].lengths for name in self._sequences()]
        widths = np.empty((len(self), len(lengths)), np.int32)
        for field, each in enumerate(lengths):
            for start, part in slices(each):
                rounded = rounded_up(np.maximum(part, 1), self.pad_to_multiple)
                widths[start : start + len(part), field] = rounded
        return widths

    def sampler(
        self, options: BatchingOptions, seed: int = 0, sample: int | None = None
    ) -> BatchSampler:
        return BatchSampler(options, self.widths(), seed, sample, self.schema.is_padded)

    def streams(self, indices: np.ndarray) -> Streams | None:
        """Says which stream each example continues, if the corpus is continuous."""
        return None

    def inputs(self, indices: np.ndarray) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        for name, field in self.schema.inputs.items():
            inputs |= field.gather(name, self.columns[name], indices, self._multiple(name, indices))
        return inputs

    def batch(self, indices: np.ndarray) -> Batch:
        inputs = self.inputs(indices)
        targets, real = self._targets(indices)
        if self.schema.teacher_forced:
            special = self.schema.special_ids
            shifted = np.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=special.start)
            inputs[self.schema.target_name] = np.where(real, shifted, special.pad)
        if targets.dtype.kind == "i":  # A label that training never saw has no likelihood.
            real, targets = real & (targets >= 0), np.maximum(targets, 0)
        weights = self.weights[indices]
        if not self.schema.teacher_forced:  # A mean over no tokens is NaN in many a model.
            weights = weights * np.all(
                [self.columns[n].lengths[indices] for n in self.schema.inputs], 0
            )
        mask = (real.T * weights).T
        if self.class_weights is not None and isinstance(self.schema.target, ClassField):
            mask = mask * self.schema.target.weights(targets, self.class_weights)
        positions = indices if self.trained_as is None else self.trained_as[indices]
        return Batch(inputs, targets, mask.astype(np.float32), positions.astype(np.int64))

    def share(self, indices: np.ndarray, shares: int) -> Batch:
        """Gathers one shard of a batch that is split into this many."""
        return self.batch(indices)

    def counts(self, indices: np.ndarray) -> dict[str, int]:
        """Counts what a batch holds. `tokens` counts every sequence field."""
        real = {name: int(column.lengths[indices].sum()) for name, column in self.columns.items()}
        padded = self._positions_by_field(indices)
        return {
            "examples": len(indices),
            "target_tokens": real[self.schema.target_name],
            "padded_target_tokens": padded.get(self.schema.target_name, len(indices)),
            "tokens": sum(real[name] for name in padded),
            "padded_tokens": sum(padded.values()),
        }

    def positions(self, indices: np.ndarray) -> int:
        """Counts the positions in a padded batch, over all its sequence fields."""
        return sum(self._positions_by_field(indices).values())

    def unseen_labels(self) -> np.ndarray:
        """Finds the examples with a label or tag that the model does not have."""
        if not isinstance(self.schema.target, ClassField):
            return np.zeros(0, np.int64)
        return self.columns[self.schema.target_name].examples_with(UNSEEN)

    def place(self, index: int) -> str:
        """Names the file and line of an example's longest field."""
        longest = max(self.columns, key=lambda name: self.columns[name].lengths[index])
        return self.examples.place(index, longest)

    def record(self, indices: np.ndarray) -> dict[str, Any]:
        """Returns all that is needed to make this batch again."""
        weights = None if self.class_weights is None else self.class_weights.tolist()
        return {"class_weights": weights, **self.examples.select(indices).as_record()}

    def show(self, index: int) -> str:
        return "\n".join(
            f"{self.examples.place(index, name)}: {name}: {self.examples.text(index, name)}"
            for name in self.examples.texts
        )

    def _positions_by_field(self, indices: np.ndarray) -> dict[str, int]:
        columns = {name: self.columns[name] for name in self._sequences()}
        if not self.schema.is_padded:
            return {name: int(column.lengths[indices].sum()) for name, column in columns.items()}
        return {
            n: len(indices) * c.width(indices, self.pad_to_multiple) for n, c in columns.items()
        }

    def _multiple(self, name: str, indices: np.ndarray) -> int:
        return self.pad_to_multiple

    def _sequences(self) -> list[str]:
        one_target = not self.schema.has_target_sequence
        return [name for name in self.columns if name in self.schema.inputs or not one_target]

    def _targets(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        name = self.schema.target_name
        if isinstance(self.schema.target, LabelSetField):
            flags = self.schema.target.multi_hot(self.columns[name], indices)
            return flags, np.ones(flags.shape, bool)
        pad = self.schema.special_ids.pad if hasattr(self.schema.target, "tokenizer") else 0
        values, real = self.columns[name].padded(indices, self._multiple(name, indices), pad)
        return (values, real) if name in self._sequences() else (values[:, 0], real[:, 0])
