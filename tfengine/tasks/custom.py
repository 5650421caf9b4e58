"""A user's own model: a factory that returns a plain `keras.Model`."""

import weakref
from collections.abc import Collection
from typing import Annotated, Any, Literal

import keras
import numpy as np
import tensorflow as tf
from pydantic import Field, JsonValue

from tfengine.core.errors import UsageError
from tfengine.core.imports import Importer, ImportPath, wrap_user_errors
from tfengine.core.options import Fixed
from tfengine.core.spec import ModelSpec
from tfengine.data.readers.in_memory import FEATURES
from tfengine.data.readers.label_sets import LABELS
from tfengine.data.readers.options import has_label_sets
from tfengine.data.schema import ID, WEIGHT, Schema
from tfengine.graphs.schedules import empty_schedule
from tfengine.models.pretrained.options import FineTuningOptions
from tfengine.tasks.graphs import GRAPH, graph_task
from tfengine.tasks.labelling import Classification, MultiLabelClassification, Regression, Tagging
from tfengine.tasks.sequences import Sequences
from tfengine.tasks.task import Task

_TRIAL_ROWS, _TRIAL_LENGTH = 2, 7
# These options of a factory may change, as those of the built-in models may.
_TRAINING_OPTIONS = {"dropout", "inner_dropout", "word_dropout"}
_TRAINING_OPTIONS |= {"train_on", "identity_share", "commitment_penalty"}
_KINDS = {
    kind.target: kind
    for kind in (Sequences, Classification, MultiLabelClassification, Tagging, Regression)
}
_built: weakref.WeakValueDictionary[int, keras.Variable] = weakref.WeakValueDictionary()


class CustomOptions(FineTuningOptions):
    type: Literal["custom"] = "custom"
    factory: Annotated[ImportPath, Fixed.NEVER]
    options: Annotated[dict[str, JsonValue], Fixed.NEVER] = Field(default_factory=dict)
    # It makes the GraphLanguage of the field `graph`.
    language: Annotated[ImportPath | None, Fixed.NEVER] = None

    def fixed_traits(self) -> dict[str, tuple[Fixed, Any]]:
        """Code may move, since the weights' shapes show whether it still fits."""
        names = self.options.keys() - _TRAINING_OPTIONS
        return {f"options.{n}": (Fixed.WITH_WEIGHTS, self.options[n]) for n in sorted(names)}


def custom_task(
    options: CustomOptions, fields: Collection[str], importer: Importer, key: str
) -> Task:
    """Chooses the kind of task from the `fields` that the data names under `key`."""
    kinds = _KINDS.keys() if has_label_sets(fields) else _KINDS.keys() - {LABELS}
    targets = [name for name in fields if name in kinds]
    inputs = tuple(sorted(name for name in fields if name not in (*kinds, WEIGHT, ID)))
    if len(targets) != 1 or not inputs:
        raise UsageError(
            f"{key} has the fields {', '.join(fields) or '(none listed)'}. Your own model needs "
            f"at least one input, and exactly one of {', '.join(_KINDS)} to learn."
        )
    if options.language is not None or GRAPH in inputs:
        return graph_task(options.language, inputs, targets[0], importer, key)
    if targets == [Tagging.target] and inputs == (FEATURES,):
        raise UsageError(f"{key}: tags go with the words of a text field. Add one.")
    # Tags follow the first input.
    return _KINDS[targets[0]](tuple(sorted(inputs, key=lambda n: (n != "text", n == FEATURES))))


def build_custom(
    options: CustomOptions,
    spec: ModelSpec,
    schema: Schema,
    importer: Importer,
    key: str,
    encoder: keras.Layer | None,
) -> keras.Model:
    """Calls the model once, which makes its variables and shows the shape of its output."""
    factory, shared = importer(options.factory, f"{key}.factory"), {}
    if encoder is not None:
        shared = {"encoder": encoder}
    with wrap_user_errors(
        f"{key}.factory {options.factory}", f"It is called with spec and {key}.options."
    ):
        model = factory(spec, **options.options, **shared)
    if not isinstance(model, keras.Model):
        raise UsageError(
            f"{key}.factory {options.factory} returned {type(model).__name__}. It must return a "
            "keras.Model."
        )
    specs = schema.batch_spec().inputs
    if len(specs) == 1 and _takes_a_bare_tensor(model):
        model = OnlyInput(model, *specs)
    inputs = trial_inputs(schema)
    kinds = {name: getattr(each, "dtype", None) for name, each in specs.items()}
    given = ", ".join(f"{n} ({kind.name if kind else 'a schedule'})" for n, kind in kinds.items())
    advice = f"The model is called as model(inputs, training=...), with a dict of {given}."
    with wrap_user_errors(f"Calling the model of {options.factory}", advice):
        output = model(inputs, training=False)
    _check_output(output, spec, schema, options.factory)
    _check_logits(output, options.factory)
    if schema.target_name == MultiLabelClassification.target:
        _check_no_sigmoid(model, output, options.factory)
    _check_fresh(model, encoder, options.factory)
    return model


class OnlyInput(keras.Model):
    def __init__(self, network: keras.Model, field: str) -> None:
        super().__init__()
        self.network = network
        self.field = field
        self.encoder = getattr(network, "encoder", None)
        self.built = True

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        return self.network(inputs[self.field], training=training)


def _takes_a_bare_tensor(model: keras.Model) -> bool:
    """Recognises a Sequential model, or a functional one that was given a single Input."""
    return isinstance(model, keras.Sequential) or isinstance(
        getattr(model, "input", None), keras.KerasTensor
    )


def trial_inputs(schema: Schema) -> dict[str, Any]:
    """Makes a small batch on which a model can create its weights."""
    specs = schema.batch_spec().inputs
    return {name: _trial_input(each, schema.inputs.get(name)) for name, each in specs.items()}


def _trial_input(spec: Any, field: Any) -> Any:
    if isinstance(spec, dict):
        batch = field.language.merge([empty_schedule(field.language.layout)] * _TRIAL_ROWS)
        return {name: tf.constant(batch[name], spec[name].dtype) for name in spec}
    return tf.ones([_TRIAL_ROWS, _TRIAL_LENGTH, *spec.shape[2:]], spec.dtype)


def _check_output(output: object, spec: ModelSpec, schema: Schema, factory: str) -> None:
    axes = {"batch": _TRIAL_ROWS} | ({"time": _TRIAL_LENGTH} if schema.has_target_sequence else {})
    wanted, sizes = "one number for each example", [tuple(axes.values())]
    if classes := spec.vocabulary_sizes.get(schema.target_name):
        axes[f"spec.vocabulary_sizes[{schema.target_name!r}]"] = classes
        wanted, sizes = "logits", [tuple(axes.values())]
    else:
        sizes.append((_TRIAL_ROWS, 1))
    found = tuple(output.shape) if isinstance(output, tf.Tensor) else None
    if found not in sizes:
        actual = f"the shape {list(found)}" if found is not None else f"a {type(output).__name__}"
        raise UsageError(
            f"The model of {factory} must return {wanted}, shaped [{', '.join(axes)}]. For "
            f"{_TRIAL_ROWS} examples of {_TRIAL_LENGTH} tokens that is {list(sizes[0])}, and it "
            f"returned {actual}."
        )


def _check_logits(output: tf.Tensor, factory: str) -> None:
    values = tf.cast(output, tf.float32).numpy()
    if (
        values.ndim > 1
        and values.shape[-1] > 1
        and values.min() >= 0
        and np.allclose(values.sum(-1), 1, atol=1e-4)
    ):
        raise UsageError(
            f"The model of {factory} returns probabilities, and must return logits. Remove the "
            "softmax from its last layer."
        )


def _check_no_sigmoid(model: keras.Model, output: tf.Tensor, factory: str) -> None:
    """Logits may lie between 0 and 1 by chance, so the last layer must show it too."""
    layers = (model.network if isinstance(model, OnlyInput) else model).layers
    activation = getattr(layers[-1], "activation", None) if layers else None
    if activation is keras.activations.sigmoid and 0 <= np.min(output) <= np.max(output) <= 1:
        raise UsageError(
            f"The model of {factory} returns probabilities, and must return logits. Remove the "
            "sigmoid from its last layer."
        )


def _check_fresh(model: keras.Model, encoder: keras.Layer | None, factory: str) -> None:
    shared = {id(weight) for weight in encoder.weights} if encoder is not None else set()
    own = {id(weight): weight for weight in model.trainable_weights if id(weight) not in shared}
    if not model.trainable_weights:
        raise UsageError(
            f"The model of {factory} has no trainable weights. Keep its layers in attributes, "
            "and make them in __init__ or build."
        )
    if any(key in _built for key in own):
        raise UsageError(
            f"{factory} returned weights that it had returned before. It must build a new model "
            "on every call, since scoring loads checkpoints into a copy of its own."
        )
    _built.update(own)
