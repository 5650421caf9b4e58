"""Stable names and roles for a model's variables."""

import enum
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

WEIGHTS_PREFIX = "model/"
HEADS_PREFIX = "model/_heads/"

_TABLES = ("embeddings", "table")
_BIASES_AND_GAINS = ("bias", "gain", "gamma", "beta", "scale")


class Role(enum.Flag):
    """What a weight is, which decides how it is trained."""

    ANY = 0
    TRAINABLE = enum.auto()
    TABLE = enum.auto()  # It has a row for each token.
    LOOKUP_ONLY = enum.auto()  # It is a table that no output layer reads whole.
    KERNEL = enum.auto()  # It is a matrix, but no table.
    DECAYED = enum.auto()  # It is neither a bias nor a gain.
    PRETRAINED = enum.auto()  # It comes from a published model, or adapts a weight that does.
    FROZEN = enum.auto()  # It never changes, so no checkpoint holds it.


@dataclass(frozen=True)
class Network:
    """Each task's model. Tasks may share a whole model, or some of its layers."""

    models: Mapping[str, keras.Model]

    def weights(self, role: Role = Role.ANY) -> dict[str, tf.Variable]:
        """Returns each weight that has a role, under the path of attributes that leads to it.

        The frozen ones are returned only for the role `FROZEN`.
        """
        return {
            path: weight.value
            for path, weight, roles in self._weights
            if role in roles and (Role.FROZEN in roles) == (Role.FROZEN in role)
        }

    def constrained(self) -> list[keras.Variable]:
        return [w for _, w, roles in self._weights if w.constraint and Role.TRAINABLE in roles]

    def embedding_layers(self) -> list[keras.Layer]:
        """Finds Keras's own, and any other that keeps a table in the attribute `embeddings`."""
        layers = (each for model in self.models.values() for each in model._flatten_layers())
        return [
            each for each in layers if isinstance(getattr(each, "embeddings", 0), keras.Variable)
        ]

    @functools.cached_property
    def _weights(self) -> list[tuple[str, keras.Variable, Role]]:
        """Keras's own paths depend on how many layers the process has built before.

        TensorFlow's object graph misses layers in lists and dicts. Seed generators are left out,
        since the step derives their state.
        """
        models = self.models.values()
        roles = {id(weight): _declared_roles(weight) for m in models for weight in m.weights}
        for weight in (weight for model in models for weight in model.trainable_weights):
            roles[id(weight)] |= Role.TRAINABLE
        for layer in self.embedding_layers():
            if not getattr(layer, "is_tied", False) and id(layer.embeddings) in roles:
                roles[id(layer.embeddings)] |= Role.LOOKUP_ONLY
        seen: set[int] = set()
        return [
            (path, variable, roles[id(variable)])
            for position, (task, model) in enumerate(self.models.items())
            for path, variable in _variables_under(
                HEADS_PREFIX + task if position else "model", model, seen
            )
            if id(variable) in roles
        ]


def _declared_roles(weight: keras.Variable) -> Role:
    """A layer declares them by the weight's name, as Keras's own layers do, or in its `roles`."""
    roles, rank = getattr(weight, "roles", Role.ANY), len(weight.shape)
    if weight.name in _TABLES:
        roles |= Role.TABLE
    elif rank == 2 and min(weight.shape) > 1:
        roles |= Role.KERNEL
    if rank > 1 and weight.name not in _BIASES_AND_GAINS:
        roles |= Role.DECAYED
    return roles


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
