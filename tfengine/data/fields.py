"""How each kind of field becomes numbers."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.standardization import Standardization
from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.numbers import numbers_of
from tfengine.data.readers.label_sets import names_in
from tfengine.data.signals.cells import signal_of
from tfengine.data.signals.column import SignalColumn
from tfengine.data.signals.files import SignalFile
from tfengine.data.tokenizers.base import Tokenizer, emptied_if_blank
from tfengine.data.tokenizers.labels import UNSEEN, Labels


class Field(Protocol):
    """A target."""

    @property
    def spec(self) -> tf.TensorSpec:
        """The signature of a padded batch: `[batch]`, `[batch, classes]` or `[batch, time]`."""

    @property
    def identity(self) -> Any:
        """As for an `Input`."""

    def column(self, examples: Examples, name: str) -> Column: ...


class Input(abc.ABC):
    """A field that the model reads. It may become several tensors, each under a name."""

    is_padded = True  # Otherwise an example takes only its own length in a batch.

    @property
    def identity(self) -> Any:
        """JSON data for all that decides its column, which is then made in parts and cached.

        None if the column is more than plain arrays, and so is made whole and held in memory.
        """
        return None

    @property
    def markers(self) -> int:
        """How many ids it adds to an example's own tokens."""
        return 0

    @abc.abstractmethod
    def column(self, examples: Examples, name: str) -> Column: ...

    @abc.abstractmethod
    def specs(self, name: str) -> dict[str, Any]:
        """Describes its tensors, with batch and time open so that one trace serves every batch."""

    @abc.abstractmethod
    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        """Gathers one batch, with its time padded to a `multiple`."""

    def serving_specs(self, name: str) -> dict[str, tf.TensorSpec]:
        """Describes the tensors that an export takes."""
        return {name: tf.TensorSpec([None], tf.string)}

    @abc.abstractmethod
    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        """Computes in the graph what `column` and `gather` would make of an export's input."""


@dataclass(frozen=True)
class TextField(Input):
    tokenizer: Tokenizer
    end_marker: bool
    cut_at: int | None = None
    spec = tf.TensorSpec([None, None], tf.int32)

    @property
    def identity(self) -> Any:
        return ["text", self.tokenizer.identity, self.end_marker, self.cut_at]

    @property
    def markers(self) -> int:
        return int(self.end_marker)

    def column(self, examples: Examples, name: str) -> Column:
        with tf.device("/CPU:0"):
            tokens = self._encode(tf.constant(list(examples.texts[name]), tf.string))
            ids = self._fitted(tokens)
            arrays = (ids.values, ids.row_lengths(), tokens.row_lengths())
        return Column.of(*map(np.asarray, arrays))

    def specs(self, name: str) -> dict[str, Any]:
        return {name: self.spec}

    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        return {name: column.padded(rows, multiple, self.tokenizer.special_ids.pad)[0]}

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        ids = self._fitted(self._encode(given[name]))
        shape = tf.maximum(ids.bounding_shape(), [0, 1])
        return {name: ids.to_tensor(self.tokenizer.special_ids.pad, shape=tf.unstack(shape))}

    def _encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self.tokenizer.encode(emptied_if_blank(texts))

    def _fitted(self, ids: tf.RaggedTensor) -> tf.RaggedTensor:
        if self.cut_at is not None:
            ids = ids[:, : self.cut_at]
        if self.end_marker:
            ids = tf.concat(
                [ids, tf.fill([ids.nrows(), 1], self.tokenizer.special_ids.end)], axis=1
            )
        return ids


class TemplateField(TextField):
    """Puts a published tokenizer's markers around each text, in place of an end marker."""

    @property
    def identity(self) -> Any:
        return ["template", self.tokenizer.identity, self.cut_at]

    @property
    def markers(self) -> int:
        return self.tokenizer.template.markers

    def _fitted(self, ids: tf.RaggedTensor) -> tf.RaggedTensor:
        before, after = map(np.array, self.tokenizer.template[:2])
        return framed(ids if self.cut_at is None else ids[:, : self.cut_at], before, after)


def framed(rows: tf.RaggedTensor, before: np.ndarray, after: np.ndarray) -> tf.RaggedTensor:
    """Puts these values around each row. An empty row stays empty, which marks it as blank."""
    has_tokens = tf.cast(rows.row_lengths() > 0, tf.int64)

    def repeated(values: np.ndarray) -> tf.RaggedTensor:
        counts = [tf.reduce_sum(has_tokens), *[1] * (values.ndim - 1)]
        flat = tf.tile(values.astype(np.int32), tf.stack(counts))
        return tf.RaggedTensor.from_row_lengths(flat, has_tokens * len(values), validate=False)

    return tf.concat([repeated(before), rows, repeated(after)], axis=1)


@dataclass(frozen=True)
class FeatureField(Input):
    """Floats cannot mark their own padding, so they reach the model with a mask beside them."""

    count: int
    cut_at: int | None = None

    @property
    def identity(self) -> Any:
        return ["features", self.count, self.cut_at]

    def column(self, examples: Examples, name: str) -> Column:
        signals: list[Any] = [
            signal_of(examples, name, i, self.count) for i in range(len(examples))
        ]
        if any(isinstance(each, SignalFile) for each in signals):
            return SignalColumn.holding(signals, self.count, self.cut_at)
        return column_of(signals, self.cut_at)

    def specs(self, name: str) -> dict[str, Any]:
        mask = tf.TensorSpec([None, None], tf.bool)
        return {name: tf.TensorSpec([None, None, self.count]), f"{name}_mask": mask}

    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        return dict(zip(self.specs(name), column.padded(rows, multiple), strict=True))

    def request(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        """Gathers one batch in the form that an export takes."""
        return self.gather(name, column, rows, multiple)

    def serving_specs(self, name: str) -> dict[str, tf.TensorSpec]:
        return self.specs(name)

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        values, mask = (given[each][:, : self.cut_at] for each in self.specs(name))
        return {name: tf.where(mask[:, :, None], values, 0.0), f"{name}_mask": mask}


@dataclass(frozen=True)
class ClassField:
    """A target whose ids are classes."""

    labels: Labels

    @property
    def identity(self) -> Any:
        return None

    def weights(self, targets: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """Gives the weight of each target in a batch."""
        return class_weights[targets]

    def balanced(self, column: Column) -> np.ndarray:
        """Finds the weights that give each class the same total, with a mean of 1."""
        counts = column.counts(self.labels.size)
        return counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)


class LabelField(ClassField):
    spec = tf.TensorSpec([None], tf.int32)

    @property
    def identity(self) -> Any:
        return ["label", self.labels.fingerprint]

    def column(self, examples: Examples, name: str) -> Column:
        names = [text.strip() for text in examples.texts[name]]
        lengths = np.array([bool(each) for each in names], np.int64)
        return Column.of(self.labels.ids(filter(None, names)), lengths, lengths)


class LabelSetField(ClassField):
    """Its column holds ids, and a batch has a 1 for each class that an example has."""

    @property
    def spec(self) -> tf.TensorSpec:
        return tf.TensorSpec([None, self.labels.size], tf.float32)

    @property
    def identity(self) -> Any:
        return ["labels", self.labels.fingerprint]

    def column(self, examples: Examples, name: str) -> Column:
        """A set counts as one token, so that it is neither blank when empty, nor ever too long."""
        rows = list(map(names_in, examples.texts[name]))
        ids = self.labels.ids(name for row in rows for name in row)
        return Column.of(
            ids, np.array(list(map(len, rows)), np.int64), np.ones(len(rows), np.int64)
        )

    def multi_hot(self, column: Column, indices: np.ndarray) -> np.ndarray:
        ids, _ = column.padded(indices, 1, UNSEEN)
        rows, places = np.nonzero(ids != UNSEEN)
        targets = np.zeros((len(indices), self.labels.size), np.float32)
        targets[rows, ids[rows, places]] = 1
        return targets

    def weights(self, targets: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        return np.where(targets > 0, class_weights, 1)

    def balanced(self, column: Column) -> np.ndarray:
        """Makes the examples that have a class weigh as much as those that lack it."""
        counts = column.counts(self.labels.size)
        return np.maximum(len(column.lengths) - counts, 1) / np.maximum(counts, 1)


@dataclass(frozen=True)
class TagField(ClassField):
    words: str  # the field that is tagged
    cut_at: int | None = None
    spec = tf.TensorSpec([None, None], tf.int32)

    @property
    def identity(self) -> Any:
        return ["tags", self.labels.fingerprint, self.words, self.cut_at]

    def column(self, examples: Examples, name: str) -> Column:
        rows = []
        pairs = zip(examples.texts[self.words], examples.texts[name], strict=True)
        for index, pair in enumerate(pairs):
            words, tags = (text.split() for text in pair)
            if words and tags and len(words) != len(tags):
                raise UsageError(
                    f"{examples.place(index, name)}: {len(tags)} tags for {len(words)} words. "
                    "Give each word one tag, with white space between them."
                )
            rows.append(self.labels.ids(tags if words else ()))
        return column_of(rows, self.cut_at)


@dataclass(frozen=True)
class ValueField:
    standardization: Standardization
    spec = tf.TensorSpec([None], tf.float32)

    @property
    def identity(self) -> Any:
        return ["value", *self.standardization]

    def column(self, examples: Examples, name: str) -> Column:
        values = self.standardization.apply(numbers_of(examples, name, np.float64))
        given = ~np.isnan(values)
        lengths = given.astype(np.int64)
        return Column.of(values[given].astype(np.float32), lengths, lengths)


def column_of(rows: Sequence[np.ndarray], cut_at: int | None) -> Column:
    cut = [row[:cut_at] for row in rows]
    lengths, tokens = (np.array([len(row) for row in each], np.int64) for each in (cut, rows))
    return Column.of(np.concatenate(cut), lengths, tokens)
