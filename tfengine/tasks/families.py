"""The registry of model families."""

import functools
import operator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

import keras
from pydantic import Field

from tfengine.core.errors import UsageError
from tfengine.core.imports import Importer, wrap_user_errors
from tfengine.core.options import typed
from tfengine.core.spec import ModelSpec
from tfengine.data.options import DataOptions
from tfengine.data.schema import Schema
from tfengine.models.family import Family
from tfengine.models.layers.stacks import Encoder
from tfengine.models.transformer import TransformerOptions
from tfengine.tasks.custom import CustomOptions, build_custom, custom_task, trial_inputs
from tfengine.tasks.task import Task

# Each line names a `Family`, as `module:NAME` under `tfengine.models`.
_REGISTRY = (
    "transformer:TRANSFORMER",
    "recurrent.network:RECURRENT",
    "recurrent.network:CHARACTER",
    "recurrent.network:PLANNING",
    "language_model:LANGUAGE_MODEL",
    "classifier:CLASSIFIER",
    "classifier:TAGGER",
    "sentence_pair:SENTENCE_PAIR",
    "tree_lstm:TREE_LSTM",
    "editor:EDITOR",
    "retrieval.retriever:RETRIEVER",
    "retrieval.retrieve_and_edit:RETRIEVE_AND_EDIT",
)
_DECLARED: list[Family] = [resolve_name(f"tfengine.models.{path}") for path in _REGISTRY]
FAMILIES = {family.options.model_fields["type"].default: family for family in _DECLARED}

if TYPE_CHECKING:
    ModelOptions = Any
else:
    ModelOptions = Annotated[
        functools.reduce(operator.or_, [family.options for family in _DECLARED]) | CustomOptions,
        Field(discriminator="type"),
        typed("transformer", custom_if="factory"),
    ]

# A head takes these keys from the model, unless it has its own.
HEAD_SIZES = TransformerOptions.model_fields.keys() - {"type"}


def task_for(options: ModelOptions, data: DataOptions, importer: Importer, key: str) -> Task:
    """Returns the task that a model learns from the data under the config key `key`."""
    if isinstance(options, CustomOptions):
        return custom_task(options, data.train.fields, importer, f"{key}.train")
    kind: type[Task] = resolve_name(f"tfengine.tasks.{FAMILIES[options.type].task}")
    return kind.from_options(options, data)


def default_optimizer(options: ModelOptions) -> str:
    return "adam" if isinstance(options, CustomOptions) else FAMILIES[options.type].optimizer


def build_model(
    options: ModelOptions,
    spec: ModelSpec,
    schema: Schema,
    importer: Importer,
    key: str,
    encoder: keras.Layer | None = None,
) -> keras.Model:
    """Builds a model, or with an `encoder` a head that shares it."""
    if isinstance(options, CustomOptions):
        return build_custom(options, spec, schema, importer, key, encoder)
    family = FAMILIES[options.type]
    if encoder is None:
        model = family.network(spec, options)
        if not model.built:  # Keras's own layers make their weights at the first call.
            model(trial_inputs(schema), training=False)
        return model
    if not (family.can_be_head and isinstance(encoder, Encoder)):
        raise UsageError(
            f"{key}: a built-in head is a transformer, a classifier or a tagger, and fits only a "
            "model of those types. Give it a factory."
        )
    with wrap_user_errors(f"Putting {key} on the shared encoder", "Give the two the same width."):
        return family.network(spec, options, encoder)
