"""What a model is told about its data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

PAD_ID = 0
UNKNOWN_ID = 1
START_ID = 2
END_ID = 3
RESERVED_IDS = 4
# For a model that copies, each word that the vocabulary lacks has an id from here on.
FIRST_UNLISTED_ID = 2**30

# The code points that spell a word: printable ASCII. Their ids follow `UNKNOWN_ID`.
ALPHABET = range(0x20, 0x7F)


@dataclass(frozen=True)
class ModelSpec:
    """The inputs of a model: int32 ids `[batch, time]` by field name, padded with `PAD_ID`."""

    input_names: tuple[str, ...]
    vocabulary_sizes: Mapping[str, int]
    shared_vocabulary: bool
    feature_count: int | None = None  # the last axis of the input `features`, if there is one
    pretrained: frozenset[str] = frozenset()  # the fields whose embeddings start from a file
    ids_of: Callable[[str, str], list[int]] = lambda field, text: []

    pad_id: ClassVar[int] = PAD_ID
    unknown_id: ClassVar[int] = UNKNOWN_ID
    start_id: ClassVar[int] = START_ID
    end_id: ClassVar[int] = END_ID
