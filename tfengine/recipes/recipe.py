"""What the engine needs to know about a kind of task."""

import abc
from collections.abc import Callable, Mapping

import keras

from tfengine.data.fields import Schema
from tfengine.data.vocabulary.base import Vocabulary
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation.metrics import Metric
from tfengine.evaluation.options import EvalOptions
from tfengine.evaluation.predictor import Answerer

MetricMakers = Mapping[str, Callable[[], Metric]]


class Recipe(abc.ABC):
    inputs: tuple[str, ...]
    target: str
    text_fields: tuple[str, ...]  # those that a tokenizer splits
    default_metrics: tuple[str, ...]
    default_too_long = "drop"

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.inputs, self.target)

    @abc.abstractmethod
    def schema(self, vocabularies: Mapping[str, Vocabulary], cut_at: int | None) -> Schema: ...

    @abc.abstractmethod
    def answerer(
        self, model: keras.Model, vocabularies: Mapping[str, Vocabulary], decode: DecodeOptions
    ) -> Answerer | None:
        """None for a model that can be scored but gives no outputs."""

    @abc.abstractmethod
    def metrics(self, vocabularies: Mapping[str, Vocabulary], options: EvalOptions) -> MetricMakers:
        """Every metric that this kind of task offers."""
