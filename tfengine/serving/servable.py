"""What the server asks of a model, and of the folder that models come from."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Example = dict[str, Any]
Prediction = dict[str, Any]


class TensorInfo(NamedTuple):
    dtype: str  # TensorFlow's name, such as string or float32
    shape: tuple[int | None, ...] | None  # None if even the rank is unknown

    @property
    def width(self) -> int:
        """The last size, which is the number of features in a frame."""
        return (self.shape[-1] or 0) if self.shape else 0

    @property
    def is_audio(self) -> bool:
        """Samples are [batch, time], where frames have a third axis."""
        return self.dtype == "float32" and len(self.shape or ()) == 2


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


def fields_of(inputs: Mapping[str, TensorInfo]) -> list[str]:
    """Names the inputs that an example has, which are all but the masks."""
    masks = {f"{name}_mask" for name in inputs}
    return [name for name in inputs if name not in masks]


class Candidate(NamedTuple):
    """A version on disk."""

    version: int
    path: Path
    stamp: Hashable  # changes when the version's files do


class Source(Protocol):
    def newest(self) -> Candidate:
        """Finds the version that should be served. It is called often, so it reads little."""

    def load(self, candidate: Candidate) -> Servable:
        """Loads a version, or raises."""
