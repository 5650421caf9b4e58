"""Stable names for a model's variables."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

WEIGHTS_PREFIX = "model/"
HEADS_PREFIX = "model/_heads/"

_BIASES_AND_GAINS = ("bias", "gain", "gamma", "beta", "scale")


@dataclass(frozen=True)
class Network:
    """Each task's model. Tasks may share a whole model, or some of its layers."""

    models: Mapping[str, keras.Model]

    def weights(self, trainable: bool | None = None) -> dict[str, tf.Variable]:
        """Each weight once, under `model/` and the path of attributes that leads to it.

        Keras's own paths depend on how many layers the process has built before, and
        TensorFlow's object graph misses layers in lists and dicts. Seed generators are left
        out: the step derives their state.
        """
        models = self.models.values()
        wanted = {id(weight) for model in models for weight in model.weights}
        learnt = {id(weight) for model in models for weight in model.trainable_weights}
        seen: set[int] = set()
        return {
            path: variable.value
            for position, (task, model) in enumerate(self.models.items())
            for path, variable in _variables_under(
                HEADS_PREFIX + task if position else "model", model, seen
            )
            if id(variable) in wanted and trainable in (None, id(variable) in learnt)
        }

    def embedding_layers(self) -> list[keras.Layer]:
        """Keras's own, and any other that keeps a table in a weight called `embeddings`."""
        layers = (each for model in self.models.values() for each in model._flatten_layers())
        return [
            each for each in layers if isinstance(getattr(each, "embeddings", 0), keras.Variable)
        ]

    def tables(self) -> set[str]:
        """The weights with a row for each token, which are known by their Keras names."""
        return self._named(("embeddings", "table"))

    def biases_and_gains(self) -> set[str]:
        """Finds them by their Keras names, since some have several axes, as in attention."""
        return self._named(_BIASES_AND_GAINS)

    def _named(self, keras_names: Collection[str]) -> set[str]:
        weights = (weight for model in self.models.values() for weight in model.weights)
        found = {id(weight.value) for weight in weights if weight.name in keras_names}
        return {name for name, weight in self.weights().items() if id(weight) in found}


def seed_states(model: keras.Layer) -> list[keras.Variable]:
    """The state of each of the model's seed generators."""
    weights = {id(weight) for weight in model.weights}
    return [variable for variable in model.variables if id(variable) not in weights]


def _variables_under(path: str, value: Any, seen: set[int]) -> Iterator[tuple[str, keras.Variable]]:
    if isinstance(value, keras.Variable | keras.Layer):
        if id(value) in seen:
            return
        seen.add(id(value))
    if isinstance(value, keras.Variable):
        yield path, value
    for name, child in _children(value):
        yield from _variables_under(f"{path}/{name}", child, seen)


def _children(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, keras.Layer):
        public = sorted(item for item in vars(value).items() if not item[0].startswith("_"))
        # What no public attribute reaches, as in a functional model, goes by its position.
        rest = [
            ("weights", [*value._trainable_variables, *value._non_trainable_variables]),
            ("layers", value._layers),
        ]
        return [*public, *((f"_{name}", held) for name, held in rest)]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    return []
