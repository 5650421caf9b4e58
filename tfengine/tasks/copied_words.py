"""Words that the vocabulary lacks, kept apart by ids of their own so that a model can copy them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.core.spec import FIRST_UNLISTED_ID
from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.fields import TextField
from tfengine.data.tokenizers.tokens import WordTokenizer


@dataclass(frozen=True)
class CopiedField(TextField):
    """As an input it also gives `NAME_words`, which spells at least the unlisted ones."""

    tokenizer: WordTokenizer

    @property
    def identity(self) -> Any:
        return None

    def column(self, examples: Examples, name: str) -> Column:
        with tf.device("/CPU:0"):
            words = self.tokenizer.split(tf.constant(list(examples.texts[name]), tf.string)).values
            words = tf.unique(
                tf.boolean_mask(
                    words, self.tokenizer.look_up(words) == self.tokenizer.special_ids.unknown
                )
            ).y
            spellings = dict(zip(_hashed(words).numpy().tolist(), words.numpy(), strict=True))
        return dataclasses.replace(super().column(examples, name), shared=spellings)

    def specs(self, name: str) -> dict[str, Any]:
        return {name: self.spec, f"{name}_words": tf.TensorSpec([None, None], tf.string)}

    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        ids, _ = column.padded(rows, multiple)
        spell = np.frompyfunc(lambda id_: column.shared.get(id_, b""), 1, 1)
        return {name: ids, f"{name}_words": spell(ids)}

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        words = self.tokenizer.split(given[name]).to_tensor("")
        return super().serve(name, given) | {f"{name}_words": words}

    def _encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        words = self.tokenizer.split(texts)
        ids = self.tokenizer.look_up(words.values)
        return words.with_values(
            tf.where(ids == self.tokenizer.special_ids.unknown, _hashed(words.values), ids)
        )


def _hashed(words: tf.Tensor) -> tf.Tensor:
    buckets = tf.strings.to_hash_bucket_fast(words, FIRST_UNLISTED_ID)
    return FIRST_UNLISTED_ID + tf.cast(buckets, tf.int32)
