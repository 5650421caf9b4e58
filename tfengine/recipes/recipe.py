"""What the engine needs to know about a kind of task."""

import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tfengine.core.spec import END_ID, PAD_ID
from tfengine.data.fields import FeatureField, Field, TextField
from tfengine.data.given import FEATURES
from tfengine.data.schema import Schema
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation.metrics import Metric
from tfengine.evaluation.options import EvalOptions
from tfengine.evaluation.predictor import Answerer

Inventories = Mapping[str, Any]  # by field: a Vocabulary, Labels or a FeatureCount
MetricMakers = Mapping[str, Callable[[], Metric]]


@dataclass(frozen=True)
class Recipe(abc.ABC):
    inputs: tuple[str, ...]

    target: ClassVar[str]
    target_kind: ClassVar[str | None]  # what is learnt from it: text, labels, tags or nothing
    default_metrics: ClassVar[tuple[str, ...]]
    default_too_long: ClassVar[str] = "drop"
    tokenizers: ClassVar[tuple[str, ...]] = ("sentencepiece", "words", "characters")
    objectives: ClassVar[tuple[str, ...]] = ("likelihood", "custom")  # The first is the default.

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.inputs, self.target)

    @property
    def kinds(self) -> dict[str, str]:
        """For each field that has an inventory, what that is."""
        kinds = {name: FEATURES if name == FEATURES else "text" for name in self.inputs}
        return kinds | ({self.target: self.target_kind} if self.target_kind else {})

    @property
    def text_fields(self) -> tuple[str, ...]:
        return tuple(name for name, kind in self.kinds.items() if kind == "text")

    def schema(self, inventories: Inventories, cut_at: int | None) -> Schema:
        generates = self.target_kind == "text"
        inputs: dict[str, TextField | FeatureField] = {
            name: FeatureField(inventories[name].size, cut_at)
            if name == FEATURES
            else TextField(inventories[name], generates, cut_at)
            for name in self.inputs
        }
        return Schema(inputs, self.target, self.target_field(inventories, cut_at), generates)

    @abc.abstractmethod
    def target_field(self, inventories: Inventories, cut_at: int | None) -> Field: ...

    @abc.abstractmethod
    def answerer(
        self, model: keras.Model, inventories: Inventories, decode: DecodeOptions
    ) -> Answerer | None:
        """None for a model that can be scored but gives no outputs."""

    @abc.abstractmethod
    def metrics(self, inventories: Inventories, options: EvalOptions) -> MetricMakers:
        """Those that read outputs. The objective offers the rest."""


def input_lengths(inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """int32 [batch]: the tokens or steps in each row's longest input, without an end marker."""
    real = [
        each if each.dtype == tf.bool else tf.not_equal(each, PAD_ID) & tf.not_equal(each, END_ID)
        for each in inputs.values()
        if not each.dtype.is_floating
    ]
    return tf.reduce_max([tf.reduce_sum(tf.cast(each, tf.int32), axis=1) for each in real], axis=0)
