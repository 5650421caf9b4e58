"""The model families. This is the one place that knows their names."""

from collections.abc import Collection
from typing import Annotated

import keras

from tfengine.core.options import typed
from tfengine.core.spec import ModelSpec
from tfengine.models.transformer import Transformer, TransformerOptions
from tfengine.recipes.recipe import Recipe
from tfengine.recipes.sequences import Sequences

ModelOptions = Annotated[TransformerOptions, typed("transformer")]


def recipe_for(options: ModelOptions, fields: Collection[str]) -> Recipe:
    """`fields` are those that the training data names."""
    return Sequences()


def build_model(
    options: ModelOptions, spec: ModelSpec, encoder: keras.Layer | None = None
) -> keras.Model:
    return Transformer(spec, options, encoder)
