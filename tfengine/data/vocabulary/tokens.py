"""Vocabularies that are lists of words or characters, stored a token a line."""

import abc
import collections
import re
from collections.abc import Iterable, Sequence
from typing import Self

import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.spec import RESERVED_IDS, UNKNOWN_ID
from tfengine.data.vocabulary.base import WHITE_SPACE, Vocabulary, emptied_if_blank

UNKNOWN = "<unk>"


class TokenList(Vocabulary):
    """Reserved ids have no spelling, so text such as `</s>` is a token like any other.

    Only `<unk>` keeps its usual meaning.
    """

    suffix = ".txt"
    default_size: int
    separator: str

    def __init__(self, tokens: Sequence[str]) -> None:
        super().__init__()
        self.size = RESERVED_IDS + len(tokens)
        text = "".join(f"{self._written(token)}\n" for token in tokens)
        # A reader would take a first token's own U+FEFF for the byte-order mark.
        self.content = text.encode("utf-8-sig" if text.startswith("\ufeff") else "utf-8")
        reserved = [UNKNOWN if id_ == UNKNOWN_ID else "" for id_ in range(RESERVED_IDS)]
        with tf.device("/CPU:0"):
            self._spellings = tf.constant([*reserved, *tokens])
            self._ids = tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(
                    tf.constant([UNKNOWN, *tokens]),
                    tf.constant([UNKNOWN_ID, *range(RESERVED_IDS, self.size)]),
                ),
                default_value=UNKNOWN_ID,
            )

    @classmethod
    def learn(cls, texts: Iterable[str], size: int | None) -> Self:
        """The commonest tokens, in an order that the order of the texts does not change."""
        counts = collections.Counter(token for text in texts for token in cls._tokens_of(text))
        counts.pop(UNKNOWN, None)
        ranked = sorted(counts, key=lambda token: (-counts[token], token))
        return cls(ranked[: (size or cls.default_size) - RESERVED_IDS])

    @classmethod
    def parse(cls, lines: Iterable[str], name: str) -> Self:
        line_of: dict[str, int] = {}
        for number, line in enumerate(lines, start=1):
            token = cls._read(line, f"{name}:{number}")
            if token in line_of:
                raise UsageError(
                    f"{name} lists {token!r} twice, on lines {line_of[token]} and {number}. "
                    "Delete one of them."
                )
            if token:
                line_of[token] = number
        line_of.pop(UNKNOWN, None)
        if not line_of:
            raise UsageError(f"{name} holds no tokens. A vocabulary has one on each line.")
        return cls(list(line_of))

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        tokens = self._split(texts)
        return tokens.with_flat_values(self._ids.lookup(tokens.flat_values))

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return tf.strings.unsorted_segment_join(
            tf.gather(self._spellings, ids.values), ids.value_rowids(), ids.nrows(), self.separator
        )

    @staticmethod
    @abc.abstractmethod
    def _split(texts: tf.Tensor) -> tf.RaggedTensor: ...

    @staticmethod
    @abc.abstractmethod
    def _tokens_of(text: str) -> Iterable[str]: ...

    @staticmethod
    @abc.abstractmethod
    def _read(line: str, place: str) -> str:
        """The token on a line of a file, or nothing for a line to pass over."""

    @staticmethod
    def _written(token: str) -> str:
        return token


class Words(TokenList):
    default_size = 32_000
    separator = " "

    @staticmethod
    def _split(texts: tf.Tensor) -> tf.RaggedTensor:
        return tf.strings.split(tf.strings.regex_replace(texts, WHITE_SPACE, " "))

    @staticmethod
    def _tokens_of(text: str) -> Iterable[str]:
        return text.split()

    @staticmethod
    def _read(line: str, place: str) -> str:
        if len(line.split()) > 1:
            raise UsageError(
                f"{place}: {line[:60]!r} holds white space, so it is not one word. Put one token "
                "on each line, without counts."
            )
        return line.strip()


class Characters(TokenList):
    default_size = 8_000
    separator = ""

    @staticmethod
    def _split(texts: tf.Tensor) -> tf.RaggedTensor:
        return tf.strings.unicode_split(emptied_if_blank(texts), "UTF-8")

    @staticmethod
    def _tokens_of(text: str) -> Iterable[str]:
        return text

    @staticmethod
    def _read(line: str, place: str) -> str:
        token = line if len(line) == 1 else line.strip()
        if re.fullmatch(r"U\+(10|0?[0-9A-F])?[0-9A-F]{4}", token) and not re.fullmatch(
            r"U\+0*D[89A-F]..", token
        ):
            return chr(int(token[2:], 16))
        if re.fullmatch(r"<[^<>]+>", token):  # another toolkit's reserved token
            return ""
        if len(token) > 1:
            raise UsageError(
                f"{place}: {line[:60]!r} is not one character. Put one on each line, as itself "
                "or in the form U+0020."
            )
        return token

    @staticmethod
    def _written(token: str) -> str:
        return token if token.isprintable() and not token.isspace() else f"U+{ord(token):04X}"
