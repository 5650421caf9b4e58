"""The model families. This is the one place that knows their names."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import keras
from pydantic import Field

from tfengine.core.errors import UsageError
from tfengine.core.imports import Importer, wrap_user_errors
from tfengine.core.options import typed
from tfengine.core.spec import ModelSpec
from tfengine.data.options import DataOptions, PrototypeOptions
from tfengine.data.schema import Schema
from tfengine.models.classifier import Classifier, ClassifierOptions, Tagger, TaggerOptions
from tfengine.models.editor import Editor, EditorOptions
from tfengine.models.language_model import TEXT, LanguageModelOptions, build_language_model
from tfengine.models.layers.encoder import Encoder
from tfengine.models.recurrent.network import Recurrent
from tfengine.models.recurrent.options import CharacterOptions, PlanningOptions, RecurrentOptions
from tfengine.models.retrieval.retrieve_and_edit import (
    RetrieveAndEditOptions,
    build_retrieve_and_edit,
)
from tfengine.models.retrieval.retriever import Retriever, RetrieverOptions
from tfengine.models.sentence_pair import SentencePair, SentencePairOptions
from tfengine.models.transformer import Transformer, TransformerOptions
from tfengine.models.tree_lstm import TreeLstm, TreeLstmOptions
from tfengine.tasks.custom import CustomOptions, build_custom, custom_task
from tfengine.tasks.editing import PLAIN_TEXT, Editing
from tfengine.tasks.labelling import Classification, Tagging
from tfengine.tasks.language import LanguageModelling
from tfengine.tasks.pairs import SentencePairs
from tfengine.tasks.retrieval import Copying, Retrieval, RetrievingAndEditing
from tfengine.tasks.sequences import IntoCharacters, Planning, Sequences
from tfengine.tasks.task import Task
from tfengine.tasks.trees import TREE, Trees

ModelOptions = Annotated[
    TransformerOptions
    | RecurrentOptions
    | CharacterOptions
    | PlanningOptions
    | LanguageModelOptions
    | ClassifierOptions
    | TaggerOptions
    | SentencePairOptions
    | TreeLstmOptions
    | EditorOptions
    | RetrieverOptions
    | RetrieveAndEditOptions
    | CustomOptions,
    Field(discriminator="type"),
    typed("transformer", custom_if="factory"),
]

# What a head takes from the model, unless it has its own.
HEAD_SIZES = TransformerOptions.model_fields.keys() - {"type"}


class _Family(NamedTuple):
    network: Callable[..., keras.Model]
    task: Callable[[Any, DataOptions], Task]
    optimizer: str = "adam"  # Muon only where it has been measured.


def _trees(options: TreeLstmOptions, data: DataOptions) -> Task:
    return Trees((TREE,), data.node_labels, options.train_on == "root", options.width)


def _editing(options: EditorOptions, data: DataOptions) -> Task:
    mined = PLAIN_TEXT in data.train.fields
    return Editing(("source",), (data.prototypes or PrototypeOptions()) if mined else None)


def _copying(options: RetrieveAndEditOptions, data: DataOptions) -> Task:
    return (RetrievingAndEditing if options.retrieval else Copying)(("source",))


_FAMILIES = {
    "transformer": _Family(Transformer, lambda *_: Sequences(("source",)), "muon"),
    "recurrent": _Family(Recurrent, lambda *_: Sequences(("source",))),
    "character": _Family(Recurrent, lambda *_: IntoCharacters(("source",))),
    "planning": _Family(Recurrent, lambda *_: Planning(("source",))),
    "language_model": _Family(
        build_language_model, lambda _, data: LanguageModelling((TEXT,), data.window)
    ),
    "classifier": _Family(Classifier, lambda *_: Classification(("text",)), "muon"),
    "tagger": _Family(Tagger, lambda *_: Tagging(("text",))),
    "sentence_pair": _Family(SentencePair, lambda *_: SentencePairs(("text", "text_pair"))),
    "tree_lstm": _Family(TreeLstm, _trees),
    "editor": _Family(Editor, _editing),
    "retriever": _Family(Retriever, lambda *_: Retrieval(("source",))),
    "retrieve_and_edit": _Family(build_retrieve_and_edit, _copying),
}


def task_for(options: ModelOptions, data: DataOptions, importer: Importer, key: str) -> Task:
    """`key` is the data's."""
    if isinstance(options, CustomOptions):
        return custom_task(options, data.train.fields, importer, f"{key}.train")
    return _FAMILIES[options.type].task(options, data)


def default_optimizer(options: ModelOptions) -> str:
    return "adam" if isinstance(options, CustomOptions) else _FAMILIES[options.type].optimizer


def build_model(
    options: ModelOptions,
    spec: ModelSpec,
    schema: Schema,
    importer: Importer,
    key: str,
    encoder: keras.Layer | None = None,
) -> keras.Model:
    if isinstance(options, CustomOptions):
        return build_custom(options, spec, schema, importer, key, encoder)
    if encoder is None:
        return _FAMILIES[options.type].network(spec, options)
    if not isinstance(encoder, Encoder) or options.type not in (
        "transformer",
        "classifier",
        "tagger",
    ):
        raise UsageError(
            f"{key}: a built-in head is a transformer, a classifier or a tagger, and fits only a "
            "model of those types. Give it a factory."
        )
    with wrap_user_errors(f"Putting {key} on the shared encoder", "Give the two the same width."):
        return _FAMILIES[options.type].network(spec, options, encoder)
