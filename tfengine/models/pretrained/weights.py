"""Making a network's variables from a published model's tensors."""

import copy
from collections.abc import Mapping
from typing import Protocol, Self

import keras
import numpy as np

from tfengine.core.errors import UsageError
from tfengine.core.variables import Role
from tfengine.models.pretrained.architecture import Architecture
from tfengine.models.pretrained.layout import Layout, Stored, body_layout, head_layout
from tfengine.models.pretrained.names import NAMES, spellings
from tfengine.models.pretrained.options import LoraOptions

_HEAD_DEVIATION = 0.02


class Tensors(Protocol):
    name: str

    @property
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """It is empty where a checkpoint is to supply every weight."""

    def read(self, name: str) -> np.ndarray: ...


class PublishedVariable(keras.Variable):
    """A weight that has a place in the published format."""

    stored: Stored
    roles: Role


class Weights:
    """Gives each layer its variables. Networks from one `Weights` share the frozen ones."""

    def __init__(
        self,
        architecture: Architecture,
        tensors: Tensors,
        lora: LoraOptions | None,
        keeps_head: bool = False,
    ) -> None:
        self.architecture = architecture
        self.lora = lora
        self.keeps_head = keeps_head  # whether the model's own head is the published one
        self.layout = body_layout(architecture)
        self._tensors = tensors
        self._frozen: dict[str, PublishedVariable] = {}
        self._head: Layout = {}

    def check(self, layout: Layout) -> None:
        """Refuses tensors that do not fit, without reading them."""
        for stored in layout.values():
            for name, shape in stored.published_shapes().items():
                found = self._tensors.shapes.get(self._spelling(name) or name)
                if found != shape:
                    fault = f"has the shape {list(found)}" if found is not None else "is missing"
                    raise UsageError(
                        f"model.pretrained: in {self._tensors.name}, the weight {name} {fault}, "
                        f"and config.json calls for {list(shape)}. Get the model again, or choose "
                        "another."
                    )

    def with_head(self, head: str, outputs: int, is_kept: bool) -> Self:
        weights = copy.copy(self)
        weights._head, weights.keeps_head = head_layout(self.architecture, head, outputs), is_kept
        weights.layout = self.layout | weights._head
        if is_kept and self._tensors.shapes:
            self.check(weights._head)
        return weights

    def __contains__(self, key: str) -> bool:
        return key in self.layout

    def __call__(self, key: str, name: str) -> PublishedVariable:
        """`name` declares the variable's role."""
        if key in self._frozen:
            return self._frozen[key]
        stored, is_head = self.layout[key], key in self._head
        is_frozen = self.lora is not None and not is_head
        variable = PublishedVariable(
            self._first_value(key),
            dtype="float32",
            trainable=not is_frozen,
            autocast=False,
            name=name,
        )
        variable.stored = stored
        variable.roles = Role.ANY if is_head and not self.keeps_head else Role.PRETRAINED
        if is_frozen:
            variable.roles |= Role.FROZEN
            self._frozen[key] = variable
        return variable

    def _first_value(self, key: str) -> np.ndarray:
        stored = self.layout[key]
        names = [self._spelling(name) for name in stored.shapes]
        is_new = key in self._head and not self.keeps_head
        # Whatever the labels, a published pooler is a better start than a random one.
        if all(names) and (not is_new or key.startswith("pooler")):
            self.check({key: stored})
            return stored.joined([self._tensors.read(name) for name in filter(None, names)])
        if is_new and len(stored.shape) > 1:
            return keras.initializers.RandomNormal(stddev=_HEAD_DEVIATION)(stored.shape, "float32")
        return np.zeros(stored.shape, np.float32)

    def _spelling(self, name: str) -> str | None:
        known = spellings(name, NAMES[self.architecture.model_type])
        return next((each for each in known if each in self._tensors.shapes), None)
