"""Labels for the nodes of bracketed trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfengine.data.examples import Examples
from tfengine.data.fields import Field, Input
from tfengine.data.options import DataOptions
from tfengine.data.tokenizers.labels import Labels
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation.options import EvalOptions
from tfengine.evaluation.predictor import PredictStep
from tfengine.graphs.trees import BinaryTrees, labels_in, words_in
from tfengine.tasks import tree_metrics
from tfengine.tasks.graph_fields import NodeLabelField, TreeField
from tfengine.tasks.labelling import Classification, label_outputs
from tfengine.tasks.task import GRAPH_DEFAULTS, FieldVocabularies, MetricMakers, Task, input_lengths

TREE = "tree"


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

    def predict_step(
        self, model: keras.Model, vocabularies: FieldVocabularies, decode: DecodeOptions
    ) -> PredictStep:
        return _PredictNodeLabels(vocabularies[self.target], self.labelled)

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        classes = vocabularies[self.target].names
        return {
            **super().metrics(vocabularies, options),
            **(
                {"node_accuracy": lambda: tree_metrics.node_accuracy(TREE)} if self.labelled else {}
            ),
            "binary_accuracy": lambda: tree_metrics.binary_accuracy(classes),
        }


@dataclass(frozen=True)
class _PredictNodeLabels:
    labels: Labels
    every_node: bool
    main = "label"

    def __call__(self, model: keras.Model, inputs: dict[str, Any]) -> dict[str, tf.Tensor]:
        logits, blank = model.node_logits(inputs), tf.equal(input_lengths(inputs), 0)
        outputs = label_outputs(self.labels, tf.gather(logits.values, logits.row_starts()), blank)
        if not self.every_node:
            return outputs
        names = tf.gather(tf.constant(self.labels.names), tf.argmax(logits.values, axis=1))
        joined = tf.strings.unsorted_segment_join(names, logits.value_rowids(), tf.size(blank), " ")
        return outputs | {"node_labels": tf.where(blank, "", joined)}
