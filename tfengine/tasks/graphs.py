"""A label or a number for each of a user's own graphs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tfengine.core.errors import UsageError
from tfengine.core.imports import Importer, wrap_user_errors
from tfengine.data.fields import Input
from tfengine.graphs.language import GraphLanguage
from tfengine.tasks.graph_fields import GRAPH, GraphField
from tfengine.tasks.labelling import Classification, Regression
from tfengine.tasks.task import GRAPH_DEFAULTS, FieldVocabularies, Task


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
