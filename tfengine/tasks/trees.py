"""Labels for the nodes of bracketed trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfengine.data.examples import Examples
from tfengine.data.fields import Field, Input
from tfengine.data.options import DataOptions
from tfengine.evaluation.class_metrics import mean_of
from tfengine.evaluation.metrics import EvalPrediction, Metric
from tfengine.evaluation.options import EvalOptions
from tfengine.graphs.trees import BinaryTrees, labels_in, words_in
from tfengine.tasks.graph_fields import NodeLabelField, TreeField
from tfengine.tasks.labelling import Classification, label_outputs
from tfengine.tasks.task import (
    GRAPH_DEFAULTS,
    FieldVocabularies,
    MetricMakers,
    Task,
    TaskPredictStep,
    Tensors,
)

TREE = "tree"
_NEGATIVE, _NEUTRAL, _POSITIVE = ("0", "1"), "2", ("3", "4")


@dataclass(frozen=True)
class Trees(Classification):
    """With labels in the trees, the field `label` is the root's."""

    labelled: bool
    root_only: bool
    width: int

    tokenizers = ("words",)
    splits_words = False
    defaults = GRAPH_DEFAULTS
    can_truncate = False

    @classmethod
    def from_options(cls, model: Any, data: DataOptions) -> Task:
        return cls((TREE,), data.node_labels, model.train_on == "root", model.width)

    @property
    def default_metrics(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("accuracy", *["node_accuracy"] * self.labelled, "binary_accuracy", "loss")

    @property
    def fields(self) -> tuple[str, ...]:
        return self.inputs if self.labelled else super().fields

    @property
    def needed_fields(self) -> tuple[str, ...]:
        """So that a run on labelled trees can be told to predict for bare ones."""
        return self.inputs

    def derive(self, examples: Examples) -> Examples:
        if not self.labelled:
            return examples
        roots = [next(iter(labels_in(tree)), "") for tree in examples.texts[TREE]]
        return examples.with_field(self.target, roots, beside=TREE)

    def texts_to_learn(self, examples: Examples, field: str) -> Sequence[str]:
        trees = examples.texts[TREE]
        if field == TREE:
            return [" ".join(words_in(tree, self.labelled)) for tree in trees]
        if self.labelled:
            return [label for tree in trees for label in labels_in(tree)]
        return examples.texts[field]

    def input_field(self, name: str, vocabularies: FieldVocabularies, cut_at: int | None) -> Input:
        return TreeField(BinaryTrees(self.width), vocabularies[name], self.labelled)

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        every_node = self.labelled and not self.root_only
        return NodeLabelField(vocabularies[self.target], TREE if every_node else None)

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        logits, blank = model.node_logits(inputs), step.is_blank(inputs)
        outputs = label_outputs(step.target, tf.gather(logits.values, logits.row_starts()), blank)
        if not self.labelled:
            return outputs
        names = tf.gather(tf.constant(step.target.names), tf.argmax(logits.values, axis=1))
        joined = tf.strings.unsorted_segment_join(names, logits.value_rowids(), tf.size(blank), " ")
        return outputs | {"node_labels": tf.where(blank, "", joined)}

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        classes = vocabularies[self.target].names
        offered = dict(super().metrics(vocabularies, options))
        if self.labelled:
            offered["node_accuracy"] = lambda: node_accuracy(TREE)
        return offered | {"binary_accuracy": lambda: binary_accuracy(classes)}


def node_accuracy(field: str) -> Metric:
    """Every labelled node counts once, so a large tree weighs more than a small one."""

    def compute(scored: EvalPrediction) -> float:
        return 100 * mean_of(
            output == reference
            for prediction, tree in zip(scored.predictions, scored.inputs[field], strict=True)
            for output, reference in zip(
                prediction["node_labels"].split(), labels_in(tree), strict=False
            )
        )

    return Metric("node_accuracy", compute, True, True)


def binary_accuracy(classes: Sequence[str]) -> Metric:
    """For sentiment from 0 to 4: whether the likelier side is right, at roots that have a side."""
    on_the_scale = set(classes) <= {*_NEGATIVE, _NEUTRAL, *_POSITIVE}
    applies = on_the_scale and not set(classes).isdisjoint(_POSITIVE)

    def is_positive(probabilities: Sequence[float]) -> bool:
        chances = dict(zip(classes, probabilities, strict=True))
        positive, negative = (
            sum(chances.get(c, 0) for c in side) for side in (_POSITIVE, _NEGATIVE)
        )
        return positive > negative

    def compute(scored: EvalPrediction) -> float:
        pairs = zip(scored.predictions, map(str.strip, scored.references), strict=True)
        return 100 * mean_of(
            is_positive(prediction["probabilities"]) == (reference in _POSITIVE)
            for prediction, reference in pairs
            if reference in _POSITIVE + _NEGATIVE
        )

    return Metric("binary_accuracy", compute, True, True, applies=applies, reads_probabilities=True)
