"""What the engine needs to know about a kind of task."""

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import keras
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.protocols import PreparingModel
from tfengine.core.spec import SpecialIds
from tfengine.data.batching.sampler import BatchingOptions
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.fields import FeatureField, Field, Input, TemplateField, TextField
from tfengine.data.lengths import MaxLength, limit_of
from tfengine.data.options import DataOptions
from tfengine.data.readers.in_memory import FEATURES
from tfengine.data.schema import Schema
from tfengine.data.signals.audio_field import AudioField
from tfengine.data.tokenizers.labels import AudioFrames
from tfengine.decoding.ensemble import Ensemble
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation.metrics import Metric
from tfengine.evaluation.options import EvalOptions
from tfengine.graphs.layout import CALLS
from tfengine.objectives.cross_entropy import token_losses
from tfengine.objectives.penalties import CommonOptions
from tfengine.storage.run_directory import RunDirectory
from tfengine.tasks.assets import Assets
from tfengine.training.options import TrainOptions

# By field: a Vocabulary, or for a number its Standardization.
FieldVocabularies = Mapping[str, Any]
Tensors = dict[str, Any]
MetricMakers = Mapping[str, Callable[[], Metric]]


class TaskSettings(NamedTuple):
    """The sections of a config that one task must agree with."""

    key: str  # what comes before `data` in its keys
    model: Any
    data: DataOptions
    batching: BatchingOptions
    objective: CommonOptions
    decode: DecodeOptions
    train: TrainOptions


@dataclass(frozen=True)
class Task(abc.ABC):
    """A kind of task: how its fields are encoded, and how a model's outputs are read and scored.

    A subclass sets `target`, `target_kind` and `default_metrics`, and writes the abstract methods.
    """

    inputs: tuple[str, ...]

    default_inputs: ClassVar[tuple[str, ...]] = ("text",)  # those of a built-in model
    target: ClassVar[str]
    target_kind: ClassVar[str | None]  # what is learnt from it, as in `kinds`, or nothing
    default_metrics: ClassVar[tuple[str, ...]]
    default_too_long: ClassVar[str] = "drop"
    default_lowercase: ClassVar[bool] = False
    default_epochs: ClassVar[int] = 20
    fewest_steps: ClassVar[int] = 1000  # by default, however small the data is
    gains_from_lanes: ClassVar[bool] = False  # as a built-in model, under likelihood
    can_truncate: ClassVar[bool] = True
    # By section, for the keys that a config leaves out.
    defaults: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    tokenizers: ClassVar[tuple[str, ...]] = ("sentencepiece", "words", "characters")
    splits_words: ClassVar[bool] = True  # or the data says where each word ends
    needs_shared_vocabulary: ClassVar[bool] = False
    objectives: ClassVar[tuple[str, ...]] = ("likelihood", "custom")  # The first is the default.
    decode_methods: ClassVar[tuple[str, ...]] = ("beam", "sampling")  # likewise
    remembers_examples: ClassVar[bool] = False  # whether its model looks training examples up
    prelude: ClassVar[str | None] = None  # an attribute of the model that is trained first, alone
    submission_header: ClassVar[tuple[str, str] | None] = None  # if a CSV is just ids and outputs

    @classmethod
    def from_options(cls, model: Any, data: DataOptions) -> "Task":
        """Makes the task of a built-in model from the config's `model` and `data` sections."""
        return cls(cls.default_inputs)

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that are read from a split."""
        return (*self.inputs, self.target)

    @property
    def needed_fields(self) -> tuple[str, ...]:
        """The fields that every config must name, even one that reads no split."""
        return self.fields

    @property
    def scored_fields(self) -> tuple[str, ...]:
        """The fields of an example whose log-probability is asked for. Empty if it has none."""
        return self.fields

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each field's vocabulary: text, labels, label sets, tags or features."""
        kinds = {name: FEATURES if name == FEATURES else "text" for name in self.inputs}
        return kinds | ({self.target: self.target_kind} if self.target_kind else {})

    @property
    def text_fields(self) -> tuple[str, ...]:
        return tuple(name for name, kind in self.kinds.items() if kind == "text")

    @property
    def limited_fields(self) -> tuple[str, ...]:
        """The fields that may each have their own `data.max_length`."""
        return tuple(dict.fromkeys([*self.inputs, *self.text_fields]))

    @property
    def reads_frames(self) -> bool:
        """Whether features are its only input."""
        return self.inputs == (FEATURES,)

    def impossible(self, corpus: Corpus) -> dict[int, str]:
        """Gives, by index, the reasons why the model can never produce some examples' targets."""
        return {}

    def validate(self, settings: TaskSettings) -> None:
        """Refuses settings for reasons of its own, beyond those of `check_settings`."""
        return

    def assets(self, run: RunDirectory, examples: Examples | None) -> Assets:
        """Makes the assets from the training examples, or without those reads the run's."""
        return Assets()

    def metrics_for(self, references: Sequence[str], options: EvalOptions) -> tuple[str, ...]:
        """Chooses the default metrics, given a sample of the targets."""
        return self.default_metrics

    def derive(self, examples: Examples) -> Examples:
        """Adds the fields that no split names."""
        return examples

    @property
    def pair(self) -> Callable[[Examples, Examples, str], Examples] | None:
        """The function that makes examples by searching the training data, if the task has one."""
        return None

    def decode_keys(self, decode: DecodeOptions) -> set[str]:
        """Names the options of `decode` that have an effect."""
        return {"method", "max_length", "max_length_ratio"}

    def decode_defaults(self, references: Sequence[str]) -> dict[str, Any]:
        """Chooses options of `decode`, given a sample of the training targets."""
        return {}

    def served_inputs(self, decode: DecodeOptions) -> dict[str, str]:
        """Maps each input of prediction and of an export to the input that it is read like."""
        return {name: name for name in self.inputs}

    def texts_to_learn(self, examples: Examples, field: str) -> Sequence[str]:
        """Returns the texts that a field's vocabulary is learnt from."""
        return examples.texts[field]

    def schema(self, vocabularies: FieldVocabularies, cut_at: MaxLength | None) -> Schema:
        cuts = {n: None if cut_at is None else limit_of(cut_at, n) for n in self.limited_fields}
        inputs = {name: self.input_field(name, vocabularies, cuts[name]) for name in self.inputs}
        # Tags are cut where their words are.
        target = self.target_field(vocabularies, cuts.get(self.target, cuts[self.inputs[0]]))
        return Schema(inputs, self.target, target, teacher_forced=self.target_kind == "text")

    def input_field(self, name: str, vocabularies: FieldVocabularies, cut_at: int | None) -> Input:
        if isinstance(vocabularies[name], AudioFrames):
            return AudioField(cut_at=cut_at)
        if name == FEATURES:
            return FeatureField(vocabularies[name].size, cut_at)
        if vocabularies[name].template.after:
            return TemplateField(vocabularies[name], False, cut_at)
        return TextField(vocabularies[name], self.target_kind == "text", cut_at)

    @abc.abstractmethod
    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field: ...

    def main_output(self, model: keras.Model, decode: DecodeOptions) -> str | None:
        """Names the output that is compared with a reference, or None if the model gives none."""
        return self.target

    @abc.abstractmethod
    def predict(self, model: keras.Model, inputs: Tensors, step: "TaskPredictStep") -> Tensors:
        """Computes what a user gets, in the graph. Each output has one row for each example."""

    def score(self, model: keras.Model, batch: Batch) -> Tensors:
        """Computes each row's `log_probability` of its targets, and their count as `tokens`."""
        if isinstance(model, PreparingModel):
            batch = model.prepare(batch, False)
        real, count = batch.mask > 0, tf.shape(batch.mask)[0]
        costs = token_losses(model, batch.inputs, batch.targets, real, False)
        rows = tf.where(real)[:, 0]
        return {
            "log_probability": 0
            - tf.math.unsorted_segment_sum(costs.negative_log_likelihood, rows, count),
            "tokens": tf.math.unsorted_segment_sum(tf.ones_like(rows, tf.int32), rows, count),
        }

    def ensemble(self, members: Sequence[keras.Model]) -> Ensemble:
        """Joins several runs' models into one that `predict` and `score` can take."""
        return Ensemble(members)

    def readable(self, outputs: dict[str, Any], texts: Mapping[str, str]) -> dict[str, Any]:
        """Turns what a graph can give for an example into what Python's users expect."""
        return outputs

    @abc.abstractmethod
    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        """Offers the metrics that read outputs. The objective offers the rest."""


class TaskPredictStep(NamedTuple):
    """A task's `predict`, together with what that needs to know about the run."""

    task: Task
    main: str
    target: Any  # the target field's vocabulary
    special_ids: SpecialIds
    decode: DecodeOptions

    def __call__(self, model: keras.Model, inputs: Tensors) -> Tensors:
        return self.task.predict(model, inputs, self)

    def is_blank(self, inputs: Tensors) -> tf.Tensor:
        return tf.equal(input_lengths(inputs, self.special_ids), 0)


def input_lengths(inputs: Tensors, special_ids: SpecialIds) -> tf.Tensor:
    """Counts the tokens, steps or calls in each row's longest input, as int32 [batch]."""
    lengths = [each[CALLS] for each in inputs.values() if isinstance(each, Mapping)]
    for each in inputs.values():
        if (
            tf.is_tensor(each)
            and each.shape.rank == 2
            and (each.dtype.is_integer or each.dtype.is_bool)
        ):
            real = each if each.dtype == tf.bool else special_ids.is_token(each)
            lengths.append(tf.reduce_sum(tf.cast(real, tf.int32), axis=1))
    return tf.reduce_max(lengths, axis=0)
