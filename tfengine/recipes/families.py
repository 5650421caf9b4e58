"""The model families. This is the one place that knows their names."""

from collections.abc import Callable, Collection
from typing import Annotated, Any

import keras
from pydantic import Field

from tfengine.core.errors import UsageError
from tfengine.core.imports import Importer, blaming
from tfengine.core.options import typed
from tfengine.core.spec import ModelSpec
from tfengine.data.given import FEATURES
from tfengine.data.schema import WEIGHT, Schema
from tfengine.models.classifier import Classifier, ClassifierOptions, Tagger, TaggerOptions
from tfengine.models.layers.encoder import Encoder
from tfengine.models.transformer import Transformer, TransformerOptions
from tfengine.recipes.custom import CustomOptions, build_custom
from tfengine.recipes.labelling import Classification, Regression, Tagging
from tfengine.recipes.recipe import Recipe
from tfengine.recipes.sequences import Sequences

ModelOptions = Annotated[
    TransformerOptions | ClassifierOptions | TaggerOptions | CustomOptions,
    Field(discriminator="type"),
    typed("transformer", custom_if="factory"),
]

_FAMILIES: dict[str, tuple[Recipe, Callable[[ModelSpec, Any, Any], keras.Model]]] = {
    "transformer": (Sequences(("source",)), Transformer),
    "classifier": (Classification(("text",)), Classifier),
    "tagger": (Tagging(("text",)), Tagger),
}
_KINDS = {kind.target: kind for kind in (Sequences, Classification, Tagging, Regression)}


def recipe_for(options: ModelOptions, fields: Collection[str], key: str) -> Recipe:
    """For a user's model, the `fields` that the data names under `key` tell the kind of task."""
    if not isinstance(options, CustomOptions):
        return _FAMILIES[options.type][0]
    targets = [name for name in fields if name in _KINDS]
    inputs = tuple(sorted(name for name in fields if name not in (*_KINDS, WEIGHT)))
    if len(targets) != 1 or not inputs:
        raise UsageError(
            f"{key} has the fields {', '.join(fields) or '(none listed)'}. Your own model needs "
            f"at least one input, and exactly one of {', '.join(_KINDS)} to learn."
        )
    if targets == [Tagging.target] and inputs == (FEATURES,):
        raise UsageError(f"{key}: tags go with the words of a text field. Add one.")
    # Tags follow the first input.
    return _KINDS[targets[0]](tuple(sorted(inputs, key=lambda n: (n != "text", n == FEATURES))))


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
        return _FAMILIES[options.type][1](spec, options, None)
    if not isinstance(encoder, Encoder):
        raise UsageError(
            f"{key} is built in, and so fits only a built-in model. Give it a factory."
        )
    with blaming(f"Putting {key} on the shared encoder", "Give the two the same width."):
        return _FAMILIES[options.type][1](spec, options, encoder)
