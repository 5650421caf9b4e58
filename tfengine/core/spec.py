"""What a model is told about its data."""

from collections.abc import Mapping
from dataclasses import dataclass

PAD_ID = 0
UNKNOWN_ID = 1
START_ID = 2
END_ID = 3
RESERVED_IDS = 4


@dataclass(frozen=True)
class ModelSpec:
    """The inputs of a model: int32 ids `[batch, time]` by field name, padded with `PAD_ID`."""

    input_names: tuple[str, ...]
    vocabulary_sizes: Mapping[str, int]
    shared_vocabulary: bool
