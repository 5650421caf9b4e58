"""What is learnt from fields that are not text: the classes, and the number of features."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from tfengine.core.audio import MEL_BANDS
from tfengine.core.errors import UsageError
from tfengine.data.readers.shards import natural_order
from tfengine.data.tokenizers.base import Vocabulary

UNSEEN = -1
IGNORED = -2  # a position that has no label of its own


class Labels(Vocabulary):
    """Ids count from 0, with none reserved."""

    suffix = ".json"

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.size = len(names)
        self.content = json.dumps(self.names, ensure_ascii=False, indent=0).encode() + b"\n"
        self._ids = {name: id_ for id_, name in enumerate(names)}

    @classmethod
    def learn(cls, names: Iterable[str]) -> Self:
        """Sorts the names in natural order, so that the labels 0 to 10 are the ids 0 to 10."""
        return cls(sorted(set(names), key=natural_order))

    @classmethod
    def parse(cls, content: bytes, name: str) -> Self:
        names = _json_of(content)
        if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
            raise UsageError(f"{name} is damaged: it is not a JSON list of labels. Restore it.")
        return cls(names)

    def ids(self, names: Iterable[str]) -> np.ndarray:
        return np.array([self._ids.get(name, UNSEEN) for name in names], np.int32)


class FeatureCount(Vocabulary):
    suffix = ".json"

    def __init__(self, size: int) -> None:
        self.size = size
        self.content = f"{size}\n".encode()

    @classmethod
    def parse(cls, content: bytes, name: str) -> "FeatureCount":
        size = _json_of(content)
        if size == "audio":
            return AudioFrames()
        if not isinstance(size, int) or size < 1:
            raise UsageError(f"{name} is damaged: it is not the number of features. Restore it.")
        return cls(size)


class AudioFrames(FeatureCount):
    """Says that the features are the log-mel frames of audio."""

    def __init__(self) -> None:
        super().__init__(MEL_BANDS)
        self.content = b'"audio"\n'


def _json_of(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
