"""What is done to a text before any tokenizer splits it."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.unicode import case_folded, nfc

UNKNOWN = "<unk>"

_TEXTS_AT_ONCE = 2_000

# Hyphens and apostrophes stay inside a word, and so does a point or comma before a digit.
_WORD_OR_MARK = rf"{UNKNOWN}|[\pL\pM\pN_]+(?:[-'\x{{2019}}]\pL[\pL\pM\pN_]*|[.,]\pN+)*|\pP"


class Cleaning(NamedTuple):
    """Cleans with the same ops in learning, training and an export, so that the three agree."""

    lowercase: bool = False
    split_punctuation: bool = False
    normalize: bool = False
    # Merges what only a writer must tell apart: ß and ss under `lowercase`, and in learnt pieces
    # compatibility forms and runs of spaces.
    fold: bool = False

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        if self.normalize:
            texts = nfc(texts)
        if self.split_punctuation:
            texts = tf.strings.regex_replace(texts, _WORD_OR_MARK, r" \0 ")
        return self._lowered(texts) if self.lowercase else texts

    def all(self, texts: Iterable[str]) -> Iterable[str]:
        if not any(self):
            return texts
        return (text for part in in_parts(texts) for text in self._part(part))

    def of_tokens(self) -> "Cleaning":
        """Returns the cleaning for tokens that are split already."""
        return self._replace(split_punctuation=False)

    def _lowered(self, texts: tf.Tensor) -> tf.Tensor:
        if not self.normalize:
            return tf.strings.lower(texts, "utf-8")
        texts = tf.strings.regex_replace(texts, r"\x00", "\ufffd")  # The op would end a text there.
        # Some accents compose with the small letter alone.
        return nfc(case_folded(texts) if self.fold else tf.strings.lower(texts, "utf-8"))

    def _part(self, texts: list[str]) -> list[str]:
        with tf.device("/CPU:0"):
            cleaned = [text.decode() for text in self(tf.constant(texts, tf.string)).numpy()]
        return [" ".join(text.split()) for text in cleaned] if self.split_punctuation else cleaned


AS_WRITTEN = Cleaning()


def in_parts(texts: Iterable[str]) -> Iterator[list[str]]:
    texts = iter(texts)
    while part := list(itertools.islice(texts, _TEXTS_AT_ONCE)):
        yield part
