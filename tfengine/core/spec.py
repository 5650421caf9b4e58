"""What a model is told about its data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

# The built-in tokenizers reserve the ids below this one.
RESERVED_IDS = 4
# For a model that copies, each word that the vocabulary lacks has an id from here on.
FIRST_UNLISTED_ID = 2**30


@dataclass(frozen=True)
class SpecialIds:
    """A tokenizer's ids that stand for no text. One id may serve as `pad`, `start` and `end`."""

    pad: int
    unknown: int
    start: int
    end: int

    def is_token(self, ids: tf.Tensor) -> tf.Tensor:
        """Marks the ids that are neither padding nor the end marker."""
        return tf.not_equal(ids, self.pad) & tf.not_equal(ids, self.end)

    def mask(self, ids: tf.Tensor) -> tf.Tensor:
        """Marks the tokens and the end marker in `[batch, time]` rows that close with one."""
        if self.pad != self.end:
            return tf.not_equal(ids, self.pad)
        is_end = tf.cast(tf.equal(ids, self.end), tf.int32)
        return tf.cumsum(is_end, axis=1, exclusive=True) == 0


class Template(NamedTuple):
    """The ids that a published tokenizer puts around a text, and around the second of a pair."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    pair_before: tuple[int, ...] = ()
    pair_after: tuple[int, ...] = ()
    pair_type: int = 0  # the token type of the second text

    @property
    def markers(self) -> int:
        return len(self.before) + len(self.after)


DEFAULT_IDS = SpecialIds(pad=0, unknown=1, start=2, end=3)
NO_TEMPLATE = Template()


@dataclass(frozen=True)
class ModelSpec:
    """The inputs of a model: int32 ids `[batch, time]` by field name, padded with `pad_id`."""

    input_names: tuple[str, ...]
    vocabulary_sizes: Mapping[str, int]
    shared_vocabulary: bool
    feature_count: int | None = None  # the last axis of the input `features`, if there is one
    pretrained: frozenset[str] = frozenset()  # the fields whose embeddings start from a file
    ids_of: Callable[[str, str], list[int]] = lambda field, text: []
    special_ids: SpecialIds = DEFAULT_IDS
    template: Template = NO_TEMPLATE

    @property
    def output_size(self) -> int:
        """A classifier's outputs: one for each class of `label` or `labels`, or one `value`."""
        return self.vocabulary_sizes.get("label") or self.vocabulary_sizes.get("labels", 1)

    @property
    def initial_logit(self) -> float:
        """Most examples lack most `labels`. From even odds, a model would first learn just that."""
        return -math.log(self.vocabulary_sizes.get("labels", 1))

    pad_id = property(lambda self: self.special_ids.pad)
    unknown_id = property(lambda self: self.special_ids.unknown)
    start_id = property(lambda self: self.special_ids.start)
    end_id = property(lambda self: self.special_ids.end)
