"""Labels for the nodes of bracketed trees."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.data.columns import Column
from tfengine.data.examples import Examples, is_blank
from tfengine.data.fields import ClassField, Field, Input, column_of
from tfengine.data.options import DataOptions
from tfengine.data.tokenizers.tokens import WordTokenizer
from tfengine.decoding.ensemble import Ensemble, mixed
from tfengine.evaluation.class_metrics import mean_of
from tfengine.evaluation.metrics import EvalPrediction, Metric
from tfengine.evaluation.options import EvalOptions
from tfengine.graphs.served_trees import serve_trees
from tfengine.graphs.trees import BinaryTrees, Tree, TreeError, labels_in, words_in
from tfengine.tasks.graphs import GRAPH_DEFAULTS, GraphColumn, GraphField
from tfengine.tasks.labelling import Classification, label_outputs
from tfengine.tasks.task import (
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
    gains_from_lanes = True

    @classmethod
    def from_options(cls, model: Any, data: DataOptions) -> Task:
        return cls((TREE,), data.node_labels, model.train_on == "root", model.width)

    @property
    def default_metrics(self) -> tuple[str, ...]:  # type: ignore[override]
        of_nodes = ("node_accuracy",) if self.labelled else ()
        return ("accuracy", *of_nodes, "binary_accuracy", "loss")

    @property
    def fields(self) -> tuple[str, ...]:
        return self.inputs if self.labelled else super().fields

    @property
    def needed_fields(self) -> tuple[str, ...]:
        """Only the trees, so that a run on labelled trees can predict for bare ones."""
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

    def ensemble(self, members: Sequence[keras.Model]) -> Ensemble:
        return _TreeEnsemble(members)

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        classes = vocabularies[self.target].names
        offered = dict(super().metrics(vocabularies, options))
        if self.labelled:
            offered["node_accuracy"] = lambda: node_accuracy(TREE)
        return offered | {"binary_accuracy": lambda: binary_accuracy(classes)}


class _TreeEnsemble(Ensemble):
    def node_logits(self, inputs: Tensors) -> tf.RaggedTensor:
        logits = [member.node_logits(inputs) for member in self.members]
        return logits[0].with_values(mixed(each.values for each in logits))


@dataclass(frozen=True)
class TreeField(GraphField):
    language: BinaryTrees
    tokenizer: WordTokenizer
    labelled: bool

    def column(self, examples: Examples, name: str) -> Column:
        words = [words_in(text, self.labelled) for text in examples.texts[name]]
        with tf.device("/CPU:0"):
            every_word = tf.constant(list(itertools.chain.from_iterable(words)), tf.string)
            next_id = iter(self.tokenizer.look_up(every_word).numpy().tolist()).__next__
        schedules = []
        for index, text in enumerate(examples.texts[name]):
            try:
                tree = Tree(text, self.labelled, next_id)
                schedules.append(self._blank() if is_blank(text) else self.language.schedule(tree))
            except TreeError as error:
                raise UsageError(f"{examples.place(index, name)}:{error.column}: {error}") from None
        return GraphColumn.holding(schedules, [len(each) for each in words])

    def serving_specs(self, name: str) -> dict[str, tf.TensorSpec]:
        return Input.serving_specs(self, name)

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        width, look_up = self.language.width, self.tokenizer.look_up
        return {name: serve_trees(given[name], self.labelled, width, look_up)}


@dataclass(frozen=True)
class NodeLabelField(ClassField):
    """The labels that are trained on, the root's first."""

    trees: str | None  # the field to read them from, or None for just this field's own label
    spec = tf.TensorSpec([None, None], tf.int32)

    def column(self, examples: Examples, name: str) -> Column:
        if self.trees is None:
            rows = [[text.strip()] if text.strip() else [] for text in examples.texts[name]]
        else:
            rows = [labels_in(text) for text in examples.texts[self.trees]]
        column = column_of([self.labels.ids(row) for row in rows], None)
        # A length limit counts a tree's words, and not its labels.
        return dataclasses.replace(column, tokens=np.minimum(column.tokens, 1))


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
    """Scores sentiment from 0 to 4 by its likelier side, at the roots that are not neutral."""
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
