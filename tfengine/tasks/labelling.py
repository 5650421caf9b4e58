"""A label, several labels, a tag for each word, or a number."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.standardization import Standardization
from tfengine.data.fields import Field, LabelField, LabelSetField, TagField, ValueField
from tfengine.data.readers.label_sets import LABELS
from tfengine.data.readers.shards import natural_order
from tfengine.data.tokenizers.labels import Labels
from tfengine.decoding.ensemble import Ensemble
from tfengine.evaluation import class_metrics, metrics
from tfengine.evaluation.options import EvalOptions
from tfengine.objectives.binary_cross_entropy import binary_cross_entropy
from tfengine.tasks.task import (
    FieldVocabularies,
    MetricMakers,
    Task,
    TaskPredictStep,
    Tensors,
)


class Classification(Task):
    target = "label"
    target_kind = "labels"
    default_metrics: ClassVar[tuple[str, ...]] = ("accuracy", "macro_f1", "loss")
    default_too_long = "truncate"
    default_epochs = 15
    fewest_steps = 300
    default_lowercase = True

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        return LabelField(vocabularies[self.target])

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        logits = tf.cast(model(inputs, training=False), tf.float32)
        return label_outputs(step.target, logits, step.is_blank(inputs))

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        return _class_metrics(class_metrics.labels, spacing_counts=True)


class MultiLabelClassification(Task):
    """An example has each class whose own probability is above a half."""

    target = LABELS
    target_kind = "label sets"
    default_metrics = ("micro_f1", "macro_f1", "loss")
    default_too_long = "truncate"
    default_epochs = 15
    fewest_steps = 300
    default_lowercase = True
    objectives = ("binary_cross_entropy", "custom")

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        return LabelSetField(vocabularies[self.target])

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        logits = tf.cast(model(inputs, training=False), tf.float32)
        probabilities = tf.where(step.is_blank(inputs)[:, None], 0.0, tf.sigmoid(logits))
        return {
            LABELS: _label_sets(step.target.names, probabilities > 0.5),
            "classes": tf.tile(tf.constant([step.target.names]), [tf.shape(logits)[0], 1]),
            "probabilities": probabilities,
        }

    def score(self, model: keras.Model, batch: Batch) -> Tensors:
        costs = tf.reduce_sum(binary_cross_entropy(model, batch, False), axis=1)
        is_real = tf.reduce_any(batch.mask > 0, axis=1)
        return {
            "log_probability": tf.where(is_real, -costs, 0.0),
            "tokens": tf.cast(is_real, tf.int32),
        }

    def ensemble(self, members: Sequence[keras.Model]) -> Ensemble:
        return _MeanProbabilities(members)

    def readable(self, outputs: dict[str, Any], texts: Mapping[str, str]) -> dict[str, Any]:
        return with_labels_parsed(outputs)

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        shared = _class_metrics(class_metrics.label_sets, spacing_counts=True)
        return {name: make for name, make in shared.items() if name != "accuracy"}


class Tagging(Task):
    target = "tags"
    target_kind = "tags"
    default_metrics = ("accuracy", "loss")
    tokenizers = ("words",)
    splits_words = False
    default_epochs = 15
    fewest_steps = 300

    def metrics_for(self, references: Sequence[str], options: EvalOptions) -> tuple[str, ...]:
        """Prefers span F1 if the tags mark spans, since most words lie outside any span."""
        has_spans = class_metrics.mark_spans({tag for text in references for tag in text.split()})
        return ("span_f1", *self.default_metrics) if has_spans else self.default_metrics

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        return TagField(vocabularies[self.target], self.inputs[0], cut_at)

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        logits = tf.cast(model(inputs, training=False), tf.float32)
        real = step.special_ids.is_token(inputs[self.inputs[0]])
        rows, best = tf.where(real)[:, 0], tf.boolean_mask(tf.argmax(logits, axis=2), real)
        names = tf.gather(tf.constant(step.target.names), best)
        log_probabilities = tf.reduce_max(tf.nn.log_softmax(logits), axis=2)
        return {
            "tags": tf.strings.unsorted_segment_join(names, rows, tf.shape(logits)[0], " "),
            "score": tf.reduce_sum(tf.where(real, log_probabilities, 0.0), axis=1),
        }

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        shared = _class_metrics(class_metrics.tags, spacing_counts=False)
        return {**shared, "span_f1": class_metrics.span_f1}


class Regression(Task):
    target = "value"
    target_kind = None
    default_metrics = ("mse", "mae")
    default_too_long = "truncate"
    default_epochs = 15
    default_lowercase = True
    objectives = ("squared_error", "custom")

    @property
    def scored_fields(self) -> tuple[str, ...]:
        return ()

    def ensemble(self, members: Sequence[keras.Model]) -> Ensemble:
        return _MeanValue(members)

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        return ValueField(vocabularies.get(self.target, Standardization()))

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        values = tf.reshape(tf.cast(model(inputs, training=False), tf.float32), [-1])
        offset, scale = step.target or Standardization()
        values *= scale
        if offset:  # Beside a large offset, float32 would round the differences away.
            values = tf.cast(values, tf.float64) + offset
        return {"value": tf.where(step.is_blank(inputs), tf.zeros_like(values), values)}

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        return {
            "mse": lambda: class_metrics.mean_error("mse", power=2),
            "mae": lambda: class_metrics.mean_error("mae", power=1),
        }


class ClassifierRegression(Regression):
    """Squared error punishes a Transformer's overfitting much sooner than accuracy does."""

    default_epochs = 3
    fewest_steps = 300


def labelling_of(fields: Collection[str]) -> type[Task]:
    """Chooses what a classifier learns, from the fields that the training data has."""
    kinds = (Classification, MultiLabelClassification, ClassifierRegression)
    return next((kind for kind in kinds if kind.target in fields), Classification)


class _MeanProbabilities(Ensemble):
    def __call__(self, inputs: Tensors, training: bool = False) -> tf.Tensor:
        """Returns the logit of each class's mean probability."""
        logits = tf.stack([tf.cast(m(inputs, training=training), tf.float32) for m in self.members])
        has, lacks = (tf.reduce_logsumexp(tf.math.log_sigmoid(x), 0) for x in (logits, -logits))
        return has - lacks


class _MeanValue(Ensemble):
    def __call__(self, inputs: Tensors, training: bool = False) -> tf.Tensor:
        values = [member(inputs, training=training) for member in self.members]
        return tf.reduce_mean([tf.reshape(tf.cast(x, tf.float32), [-1]) for x in values], axis=0)


def _class_metrics(pairs: class_metrics.Pairs, spacing_counts: bool) -> MetricMakers:
    return {
        "accuracy": lambda: class_metrics.accuracy(pairs),
        "micro_f1": lambda: class_metrics.micro_f1(pairs),
        "macro_f1": lambda: class_metrics.macro_f1(pairs),
        "exact_match": lambda: metrics.exact_match(spacing_counts),
        "error_rate": lambda: metrics.error_rate(spacing_counts),
    }


def label_outputs(labels: Labels, logits: tf.Tensor, blank: tf.Tensor) -> Tensors:
    classes = tf.constant(labels.names)
    return {
        "label": tf.where(blank, "", tf.gather(classes, tf.argmax(logits, axis=1))),
        "classes": tf.tile(classes[None], [tf.shape(logits)[0], 1]),
        "probabilities": tf.where(blank[:, None], 0.0, tf.nn.softmax(logits)),
    }


def _label_sets(names: Sequence[str], chosen: tf.Tensor) -> tf.Tensor:
    """Spells each row as `label_set` spells a reference, since an export gives no ragged output."""
    order = sorted(range(len(names)), key=lambda id_: natural_order(names[id_]))
    quoted = tf.constant([json.dumps(names[id_], ensure_ascii=False) for id_ in order])
    rows, places = tf.unstack(tf.where(tf.gather(chosen, order, axis=1)), axis=1)
    items = tf.gather(quoted, places)
    return "[" + tf.strings.unsorted_segment_join(items, rows, tf.shape(chosen)[0], ", ") + "]"


def with_labels_parsed(outputs: dict[str, Any]) -> dict[str, Any]:
    """A graph gives an example's labels as JSON."""
    return outputs | {LABELS: json.loads(outputs[LABELS])} if LABELS in outputs else outputs
