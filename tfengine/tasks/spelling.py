"""Words together with their characters, which an unknown word still has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.core.spec import ALPHABET, PAD_ID, UNKNOWN_ID
from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.fields import Input, TextField
from tfengine.data.tokenizers.tokens import WordTokenizer

LONGEST_SPELLING = 32


@dataclass(frozen=True)
class SpelledField(Input):
    """Gives the ids, and `NAME_characters` of [batch, time, characters]."""

    tokenizer: WordTokenizer
    cut_at: int | None = None

    def column(self, examples: Examples, name: str) -> Column:
        """A value is a word's id and its row in a table of spellings, whose row 0 is padding."""
        with tf.device("/CPU:0"):
            uncut = self.tokenizer.split(tf.constant(list(examples.texts[name]), tf.string))
            words = uncut[:, : self.cut_at]
            distinct, rows = tf.unique(tf.concat([[""], words.values], axis=0))
            values = tf.stack([self.tokenizer.look_up(words.values), rows[1:]], axis=1).numpy()
            spellings = _spelled(distinct).numpy().astype(np.uint8)
            lengths, tokens = words.row_lengths().numpy(), uncut.row_lengths().numpy()
        return Column(values, np.cumsum(lengths) - lengths, lengths, tokens, spellings)

    def specs(self, name: str) -> dict[str, Any]:
        return {name: TextField.spec, f"{name}_characters": tf.TensorSpec([None] * 3, tf.int32)}

    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        values, _ = column.padded(rows, multiple)
        characters = column.shared[values[:, :, 1]]
        longest = max(1, np.count_nonzero(characters, axis=2).max())
        spelled = characters[:, :, :longest].astype(np.int32)
        return {name: values[:, :, 0], f"{name}_characters": spelled}

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        words = self.tokenizer.split(given[name])[:, : self.cut_at]
        time = tf.reduce_max(tf.pad(words.row_lengths(), [[1, 0]], constant_values=1))
        words = words.to_tensor("", shape=tf.stack([words.nrows(), time]))
        characters = _spelled(tf.reshape(words, [-1]))
        shape = [tf.shape(words)[0], tf.shape(words)[1], tf.shape(characters)[1]]
        return {
            name: tf.where(words == "", PAD_ID, self.tokenizer.look_up(words)),
            f"{name}_characters": tf.reshape(characters, shape),
        }


def _spelled(words: tf.Tensor) -> tf.Tensor:
    """int32 [words, characters], at least one wide."""
    points = tf.strings.unicode_decode(words, "UTF-8")[:, :LONGEST_SPELLING]
    known = (points.values >= ALPHABET.start) & (points.values < ALPHABET.stop)
    ids = tf.where(known, points.values - ALPHABET.start + UNKNOWN_ID + 1, UNKNOWN_ID)
    ids = points.with_values(ids).to_tensor()
    return tf.pad(ids, [[0, 0], [0, tf.maximum(0, 1 - tf.shape(ids)[1])]])
