"""A label or a number for each of a user's own graphs. Each example is scheduled only once."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.imports import Importer, wrap_user_errors
from tfengine.data.columns import Column
from tfengine.data.examples import Examples, is_blank
from tfengine.data.fields import Input
from tfengine.graphs.language import GraphLanguage
from tfengine.graphs.schedules import Schedule, empty_schedule
from tfengine.tasks.labelling import Classification, Regression
from tfengine.tasks.task import FieldVocabularies, Task

GRAPH = "graph"
# A graph costs no more than its nodes, however large it is.
GRAPH_DEFAULTS = MappingProxyType({"data": {"max_length": 100_000}, "batching": {"size": 32}})


class GraphColumn(Column):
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
        return GraphColumn.holding(schedules)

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
class _OfGraphs(Task):
    language: GraphLanguage

    defaults = GRAPH_DEFAULTS
    can_truncate = False

    @property
    def kinds(self) -> dict[str, str]:
        return {name: kind for name, kind in super().kinds.items() if name != GRAPH}

    def input_field(self, name: str, vocabularies: FieldVocabularies, cut_at: int | None) -> Input:
        if name == GRAPH:
            return GraphField(self.language)
        return super().input_field(name, vocabularies, cut_at)


class _GraphClassification(_OfGraphs, Classification):
    pass


class _GraphRegression(_OfGraphs, Regression):
    pass


def graph_task(
    language: str | None, inputs: tuple[str, ...], target: str, importer: Importer, key: str
) -> Task:
    if language is None or GRAPH not in inputs or target not in ("label", "value"):
        raise UsageError(
            f"A model of graphs needs model.language, which names your GraphLanguage, and in {key} "
            f"the field {GRAPH} with either label or value."
        )
    kind = _GraphClassification if target == "label" else _GraphRegression
    return kind(inputs, _language(importer(language, "model.language")))


@functools.cache
def _language(make: Callable[[], Any]) -> GraphLanguage:
    with wrap_user_errors(
        "model.language", "It is called without arguments, and gives a GraphLanguage."
    ):
        language = make()
        if not isinstance(language, GraphLanguage):
            raise TypeError(f"got {type(language).__name__}")
        _ = language.layout
    return language
