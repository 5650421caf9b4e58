"""State that a model carries from one batch to the next, along each stream of a continuous text."""

import base64
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfengine.core.batch import Batch, LossOutput

# The key of `LossOutput.rows` under which a model hands its state back.
CARRY = "carry"


class Streams(NamedTuple):
    """[batch] each."""

    numbers: np.ndarray
    going_on: np.ndarray  # bool: false where a stream begins, as it does in every epoch


class CarriedState:
    """Keeps a vector for each stream on the host, so that any part of a batch can find its own."""

    def __init__(self) -> None:
        self.vectors: dict[int, np.ndarray] = {}  # replaced, and never changed in place

    def supply(self, batch: Batch, streams: Streams | None) -> Batch:
        if streams is None or not self.vectors:
            return batch
        zero = np.zeros_like(next(iter(self.vectors.values())))
        pairs = zip(streams.numbers.tolist(), streams.going_on, strict=True)
        rows = [self.vectors.get(number, zero) if going_on else zero for number, going_on in pairs]
        return batch._replace(carry=np.stack(rows))

    def keep(self, output: LossOutput, streams: Streams | None) -> None:
        if streams is not None and CARRY in output.rows:
            rows = zip(streams.numbers.tolist(), np.asarray(output.rows[CARRY]), strict=True)
            self.vectors = self.vectors | dict(rows)

    def restart_broken(self) -> None:
        """Starts afresh each stream whose state is not finite, which would spoil all its steps."""
        self.vectors = {
            number: vector if np.isfinite(vector).all() else np.zeros_like(vector)
            for number, vector in self.vectors.items()
        }

    def state(self, since: Mapping[int, np.ndarray] | None = None) -> dict[str, Any]:
        """Given earlier `vectors`, only those that have been replaced since."""
        return {
            str(number): base64.b64encode(vector.astype("<f4").tobytes()).decode()
            for number, vector in self.vectors.items()
            if since is None or since.get(number) is not vector
        }

    def load(self, state: Mapping[str, Any]) -> None:
        self.vectors = {}
        self.merge([state])

    def merge(self, states: Iterable[Mapping[str, Any]]) -> None:
        self.vectors = self.vectors | {
            int(number): np.frombuffer(base64.b64decode(text), "<f4")
            for state in states
            for number, text in state.items()
        }
