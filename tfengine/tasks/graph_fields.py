"""Fields that hold graphs. Each example is scheduled once, and a batch only merges schedules."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.imports import wrap_user_errors
from tfengine.data.columns import Column
from tfengine.data.examples import Examples, is_blank
from tfengine.data.fields import ClassField, Input, column_of
from tfengine.data.tokenizers.tokens import WordTokenizer
from tfengine.graphs.language import GraphLanguage
from tfengine.graphs.schedules import Schedule, empty_schedule
from tfengine.graphs.served_trees import serve_trees
from tfengine.graphs.trees import BinaryTrees, Tree, TreeError, labels_in, words_in

GRAPH = "graph"


class _Graphs(Column):
    """A value is one whole schedule, and a length is its number of calls."""

    @classmethod
    def holding(cls, schedules: Sequence[Schedule], tokens: Sequence[int] | None = None) -> Self:
        calls = np.array([each.calls for each in schedules], np.int64)
        values = np.fromiter(schedules, object, len(schedules))
        return cls(
            values, np.arange(len(calls)), calls, calls if tokens is None else np.array(tokens)
        )

    def select(self, indices: np.ndarray) -> Self:
        return dataclasses.replace(self.holding(self.values[indices]), tokens=self.tokens[indices])

    def unknowns(self, unknown_id: int) -> int:
        return sum(int((each.constants[0].contents == unknown_id).sum()) for each in self.values)


@dataclass(frozen=True)
class GraphField(Input):
    """Text that a user's language describes. That is Python, so an export takes the schedule."""

    language: GraphLanguage
    is_padded = False

    def column(self, examples: Examples, name: str) -> Column:
        schedules, language = [], type(self.language).__name__
        for index, text in enumerate(examples.texts[name]):
            with wrap_user_errors(f"{examples.place(index, name)}: {language}.describe"):
                schedule = self._blank() if is_blank(text) else self.language.schedule(text)
            schedules.append(schedule)
        return _Graphs.holding(schedules)

    def specs(self, name: str) -> dict[str, Any]:
        return {name: self.language.spec}

    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        return {name: self.language.merge(column.values[rows])}

    def serving_specs(self, name: str) -> dict[str, tf.TensorSpec]:
        return self.language.spec

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        return {name: {key: given[key] for key in self.language.spec}}

    def _blank(self) -> Schedule:
        return empty_schedule(self.language.layout)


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
        return _Graphs.holding(schedules, [len(each) for each in words])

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
            rows = [[text.strip()] * bool(text.strip()) for text in examples.texts[name]]
        else:
            rows = [labels_in(text) for text in examples.texts[self.trees]]
        column = column_of([self.labels.ids(row) for row in rows], None)
        # A length limit counts a tree's words, and not its labels.
        return dataclasses.replace(column, tokens=np.minimum(column.tokens, 1))
