"""The registry of model families."""

import dataclasses
import functools
import operator
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, get_args

import keras
from pydantic import BeforeValidator, Discriminator, Field, Tag

from tfengine.core.errors import UsageError
from tfengine.core.imports import Importer, wrap_user_errors
from tfengine.core.options import typed
from tfengine.core.spec import ModelSpec
from tfengine.data.options import DataOptions
from tfengine.data.readers.in_memory import FEATURES
from tfengine.data.schema import Schema
from tfengine.models.family import Family
from tfengine.models.layers.front_end import ConvolutionalEncoder
from tfengine.models.layers.stacks import Encoder
from tfengine.models.pretrained.encoders import PretrainedEncoder
from tfengine.models.pretrained.options import PretrainedOptions
from tfengine.models.pretrained.weights import Weights
from tfengine.models.transformer import TransformerOptions
from tfengine.tasks.custom import CustomOptions, build_custom, custom_task, trial_inputs
from tfengine.tasks.fine_tuning import PieceTagging, build_head, build_pretrained, pretrained_task
from tfengine.tasks.labelling import Classification, Tagging, labelling_of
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
    "ctc:CTC",
    "sentence_pair:SENTENCE_PAIR",
    "tree_lstm:TREE_LSTM",
    "editor:EDITOR",
    "retrieval.retriever:RETRIEVER",
    "retrieval.retrieve_and_edit:RETRIEVE_AND_EDIT",
)
_DECLARED: list[Family] = [resolve_name(f"tfengine.models.{path}") for path in _REGISTRY]
FAMILIES = {family.options.model_fields["type"].default: family for family in _DECLARED}
FRAME_DEFAULTS = {
    "data": {"max_length": 3000},  # 30 seconds of audio
    # After subsampling, a batch has as many positions as one of text. Frames come in hundreds of
    # lengths, and oneDNN keeps a kernel in memory for each shape that it meets.
    "batching": {"max_tokens": 8192, "pad_to_multiple": 16},
}


def _kind_of_model(value: Any) -> str:
    """The tags only tell the kinds apart, and their form keeps them from being taken for keys."""
    if isinstance(value, dict):
        is_pretrained = value["type"] != "custom" and ("pretrained" in value or "lora" in value)
    else:
        is_pretrained = isinstance(value, PretrainedOptions)
    return "<pretrained>" if is_pretrained else "<new>"


def _checked_for_pretrained(value: Any) -> Any:
    """`pretrained: null` turns fine-tuning off. With it on, no type is likelier than another."""
    if not isinstance(value, dict) or "factory" in value:
        return value
    if value.get("pretrained") and "type" not in value:
        kinds = ", ".join(get_args(PretrainedOptions.model_fields["type"].annotation))
        raise ValueError(f"say what the published model is to do, with a type among {kinds}")
    return {k: v for k, v in value.items() if v or k not in ("pretrained", "lora") or v == {}}


if TYPE_CHECKING:
    ModelOptions = Any
    HeadOptions = Any
else:
    _NewOptions = Annotated[
        functools.reduce(operator.or_, [family.options for family in _DECLARED]) | CustomOptions,
        Field(discriminator="type"),
    ]
    HeadOptions = Annotated[_NewOptions, typed("transformer", custom_if="factory")]
    ModelOptions = Annotated[
        Annotated[_NewOptions, Tag("<new>")] | Annotated[PretrainedOptions, Tag("<pretrained>")],
        Discriminator(_kind_of_model),
        typed("transformer", custom_if="factory"),
        BeforeValidator(_checked_for_pretrained),
    ]

# A head takes these keys from the model, unless it has its own.
HEAD_SIZES = TransformerOptions.model_fields.keys() - {"type"}


def task_for(
    options: ModelOptions, data: DataOptions, importer: Importer, key: str, is_pretrained: bool
) -> Task:
    """Returns the task that a model learns from the data under the config key `key`."""
    if isinstance(options, CustomOptions):
        task = custom_task(options, data.train.fields, importer, f"{key}.train")
        return PieceTagging(task.inputs) if is_pretrained and type(task) is Tagging else task
    if is_pretrained:
        return pretrained_task(options.type, data.train.fields, data.window)
    kind: type[Task] = resolve_name(f"tfengine.tasks.{FAMILIES[options.type].task}")
    if kind is Classification:
        kind = labelling_of(data.train.fields)
    task = kind.from_options(options, data)
    if FAMILIES[options.type].takes_features and FEATURES in data.train.fields:
        return dataclasses.replace(task, inputs=(FEATURES,))
    return task


def defaults_for(options: ModelOptions, task: Task) -> Mapping[str, Any]:
    """Returns the task's defaults, with lengths in frames if a built-in model reads features."""
    if isinstance(options, CustomOptions) or not task.reads_frames:
        return task.defaults
    return {**task.defaults, **FRAME_DEFAULTS}


def default_optimizer(options: ModelOptions) -> str:
    is_own_or_published = isinstance(options, CustomOptions | PretrainedOptions)
    return "adam" if is_own_or_published else FAMILIES[options.type].optimizer


def gains_from_bfloat16(options: ModelOptions) -> bool:
    """Whether a CPU's bfloat16 products repay the casts, and the kernels compiled for them."""
    if isinstance(options, CustomOptions | PretrainedOptions):
        return False
    return getattr(options, "width", 0) >= FAMILIES[options.type].bfloat16_from


def build_model(
    options: ModelOptions,
    spec: ModelSpec,
    schema: Schema,
    importer: Importer,
    key: str,
    encoder: keras.Layer | None = None,
    weights: Weights | None = None,
) -> keras.Model:
    """Builds a model, or with an `encoder` a head that shares it. `weights` are published ones."""
    if isinstance(options, CustomOptions):
        if weights and encoder is None:
            encoder = PretrainedEncoder(spec, weights)
        return build_custom(options, spec, schema, importer, key, encoder)
    if weights and isinstance(options, PretrainedOptions):
        return build_pretrained(options, spec, weights)
    if weights and isinstance(encoder, PretrainedEncoder) and not weights.architecture.decoder:
        if options.type not in ("classifier", "tagger"):
            raise UsageError(f"{key}: a head on a published encoder is a classifier or a tagger.")
        return build_head(options.type, spec, weights, encoder)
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
    if isinstance(encoder, ConvolutionalEncoder) != bool(spec.feature_count):
        raise UsageError(
            f"{key}: a built-in head reads features if the model does, and cannot share an encoder "
            "of features or of a ctc model to read text. Give both tasks the same kind of input."
        )
    with wrap_user_errors(f"Putting {key} on the shared encoder", "Give the two the same width."):
        return family.network(spec, options, encoder)
