"""A label for a pair of sentences, whose words are read together with their characters."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.fields import Input, TextField
from tfengine.data.tokenizers.tokens import WordTokenizer
from tfengine.models.layers.characters import ALPHABET, UNKNOWN
from tfengine.tasks.labelling import Classification
from tfengine.tasks.task import FieldVocabularies

LONGEST_SPELLING = 32


class SentencePairs(Classification):
    default_inputs = ("text", "text_pair")
    tokenizers = ("words",)
    needs_shared_vocabulary = True
    submission_header = ("pairID", "gold_label")
    # SNLI and MultiNLI mark the pairs on which their annotators disagreed with a hyphen.
    defaults = MappingProxyType({"data": {"skip_labels": ["-"]}, "batching": {"size": 32}})

    def input_field(self, name: str, vocabularies: FieldVocabularies, cut_at: int | None) -> Input:
        return SpelledField(vocabularies[name], cut_at)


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
            name: tf.where(
                words == "", self.tokenizer.special_ids.pad, self.tokenizer.look_up(words)
            ),
            f"{name}_characters": tf.reshape(characters, shape),
        }


def _spelled(words: tf.Tensor) -> tf.Tensor:
    """Returns the ids of the characters, int32 [words, characters], at least one wide."""
    points = tf.strings.unicode_decode(words, "UTF-8")[:, :LONGEST_SPELLING]
    known = (points.values >= ALPHABET.start) & (points.values < ALPHABET.stop)
    ids = tf.where(known, points.values - ALPHABET.start + UNKNOWN + 1, UNKNOWN)
    ids = points.with_values(ids).to_tensor()
    return tf.pad(ids, [[0, 0], [0, tf.maximum(0, 1 - tf.shape(ids)[1])]])
