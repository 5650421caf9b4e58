"""Words that a published tokenizer cuts into pieces, and the tags that go with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.core.text import WHITE_SPACE
from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.fields import Input, TagField, TextField, framed
from tfengine.data.tokenizers.labels import IGNORED
from tfengine.data.tokenizers.pretrained.ragged import kept, row_ids
from tfengine.data.tokenizers.published import PretrainedTokenizer

# In raw text, quotes and brackets before a word and punctuation after it are no part of a name.
_OPENING = r"""^[\p{Ps}\p{Pi}"'¿¡]+([\pL\pN].*)$"""
_CLOSING = r"""^(.*?[\pL\pM\pN])(?:['\x{2019}]s)?[\p{Pe}\p{Pf}"'.,;:!?…。、\x{ff0c}]*$"""
_ABBREVIATION = r"^((?:\pL\.){2,})\pP*$"


@dataclass(frozen=True)
class WordPiecesField(Input):
    """Gives the ids, and `NAME_offsets` of [batch, time, 2].

    A word's first piece has the word's start and end in the text, in characters. Others have 0.
    """

    tokenizer: PretrainedTokenizer
    cut_at: int | None = None

    @property
    def identity(self) -> Any:
        return ["word pieces", self.tokenizer.identity, self.cut_at]

    @property
    def markers(self) -> int:
        return self.tokenizer.template.markers

    def column(self, examples: Examples, name: str) -> Column:
        with tf.device("/CPU:0"):
            pieces = self._pieces(tf.constant(list(examples.texts[name]), tf.string))
            fitted = self._fitted(pieces)
            arrays = (fitted.values, fitted.row_lengths(), pieces.row_lengths())
        return Column.of(*map(np.asarray, arrays))

    def specs(self, name: str) -> dict[str, Any]:
        return {name: TextField.spec, f"{name}_offsets": tf.TensorSpec([None, None, 2], tf.int32)}

    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        values, real = column.padded(rows, multiple)
        ids = np.where(real, values[:, :, 0], self.tokenizer.special_ids.pad)
        return {name: ids, f"{name}_offsets": values[:, :, 1:]}

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        pieces = self._fitted(self._pieces(given[name]))
        shape = tf.unstack(tf.maximum(pieces.bounding_shape(), [0, 1, 3]), 3)
        values = pieces.to_tensor([self.tokenizer.special_ids.pad, 0, 0], shape=shape)
        values = tf.ensure_shape(values, [None, None, 3])
        return {name: values[:, :, 0], f"{name}_offsets": values[:, :, 1:]}

    def _pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Returns [batch, (pieces), 3]: each one's id, start and end."""
        words, starts = _words(texts)
        rests = tf.strings.regex_replace(words.values, _OPENING, r"\1")
        skipped = _length(words.values) - _length(rests)
        openings = tf.strings.substr(words.values, tf.zeros_like(skipped), skipped, "UTF8_CHAR")
        # What opens a word is read as a word of its own, as it is in tokenised training data.
        before, own = self.tokenizer.encode_words(openings), self._at_least_one(rests)
        before = kept(before, tf.gather(skipped > 0, row_ids(before)))
        offsets = tf.stack([starts + skipped, starts + skipped + _length_of_name(rests)], axis=1)
        ids = tf.concat([before, own], axis=1)
        firsts = (ids.row_starts() + before.row_lengths())[:, None]
        offsets = tf.scatter_nd(firsts, offsets, [tf.size(ids.values, tf.int64), 2])
        values = tf.concat([ids.values[:, None], offsets], axis=1)
        splits = tf.gather(ids.row_splits, words.row_splits)
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False)

    def _at_least_one(self, words: tf.Tensor) -> tf.RaggedTensor:
        """A word of invisible characters may have no piece, and still needs a tag."""
        ids, unknown = self.tokenizer.encode_words(words), self.tokenizer.special_ids.unknown
        missing = tf.cast(ids.row_lengths() == 0, tf.int64)
        fillers = tf.fill([tf.reduce_sum(missing)], unknown)
        return tf.concat(
            [ids, tf.RaggedTensor.from_row_lengths(fillers, missing, validate=False)], 1
        )

    def _fitted(self, pieces: tf.RaggedTensor) -> tf.RaggedTensor:
        template = self.tokenizer.template
        before, after = (np.outer(ids, [1, 0, 0]) for ids in (template.before, template.after))
        return framed(pieces if self.cut_at is None else pieces[:, : self.cut_at], before, after)


@dataclass(frozen=True)
class PieceTagField(TagField):
    """Puts each word's tag on its first piece. The other pieces have no loss."""

    pieces: WordPiecesField = field(kw_only=True)

    @property
    def identity(self) -> Any:
        return [super().identity, self.pieces.identity]

    def column(self, examples: Examples, name: str) -> Column:
        tags, pieces = super().column(examples, name), self.pieces.column(examples, self.words)
        firsts = np.flatnonzero(pieces.values[:, 2])
        rows = np.searchsorted(pieces.starts, firsts, side="right") - 1
        words = np.arange(len(rows)) - np.searchsorted(rows, rows)
        is_tagged = words < tags.lengths[rows]
        values = np.full(len(pieces.values), IGNORED, np.int32)
        values[firsts[is_tagged]] = tags.values[(tags.starts[rows] + words)[is_tagged]]
        return Column.of(values, pieces.lengths, tags.tokens)


def _words(texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Splits as `str.split` does. Also returns where each word starts."""
    parts = tf.strings.split(tf.strings.regex_replace(texts, WHITE_SPACE, " "), " ")
    starts = tf.cumsum(_length(parts.values) + 1, exclusive=True)
    starts -= tf.gather(starts, tf.gather(parts.row_starts(), row_ids(parts)))
    is_word = parts.values != ""
    return kept(parts, is_word), tf.boolean_mask(starts, is_word)


def _length_of_name(words: tf.Tensor) -> tf.Tensor:
    return _length(
        tf.where(
            tf.strings.regex_full_match(words, _ABBREVIATION),
            tf.strings.regex_replace(words, _ABBREVIATION, r"\1"),
            tf.strings.regex_replace(words, _CLOSING, r"\1"),
        )
    )


def _length(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.length(texts, "UTF8_CHAR")
