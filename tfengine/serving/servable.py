"""What the server asks of a model, and of the folder that models come from."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

Example = dict[str, Any]
Prediction = dict[str, Any]


class TensorInfo(NamedTuple):
    dtype: str  # TensorFlow's name, such as string or float32
    shape: tuple[int | None, ...]


class Model(Protocol):
    def predict(self, inputs: Sequence[Example]) -> list[Prediction]:
        """Answers in order. A bad input gets the key `error`, or raises `UsageError`."""


@dataclass(frozen=True, eq=False)
class Servable:
    """One version of a model, ready to answer."""

    model: Model
    version: int
    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]


class Candidate(NamedTuple):
    """A version on disk."""

    version: int
    stamp: Hashable  # changes when the version's files do


class Source(Protocol):
    def newest(self) -> Candidate:
        """Finds the version that should be served. It is called often, so it reads little."""

    def load(self, candidate: Candidate) -> Servable:
        """Loads and warms a version, or raises."""
