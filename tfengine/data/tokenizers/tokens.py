"""Vocabularies that are lists of words or characters, stored a token a line."""

import abc
import collections
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Self

import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.spec import RESERVED_IDS
from tfengine.core.text import WHITE_SPACE
from tfengine.data.tokenizers.base import Tokenizer, emptied_if_blank
from tfengine.data.tokenizers.cleaning import AS_WRITTEN, UNKNOWN, Cleaning, in_parts

_MOST_COUNTED = 2_000_000


class ListTokenizer(Tokenizer):
    """Reserved ids have no spelling, so text such as `</s>` is a token like any other.

    Only `<unk>` keeps its usual meaning.
    """

    suffix = ".txt"
    default_size: int
    separator: str

    def __init__(self, tokens: Sequence[str], cleaning: Cleaning = AS_WRITTEN) -> None:
        super().__init__(cleaning)
        self.size = RESERVED_IDS + len(tokens)
        text = "".join(f"{self._written(token)}\n" for token in tokens)
        # A reader would take a first token's own U+FEFF for the byte-order mark.
        self.content = text.encode("utf-8-sig" if text.startswith("\ufeff") else "utf-8")
        unknown_id = self.special_ids.unknown
        reserved = [UNKNOWN if id_ == unknown_id else "" for id_ in range(RESERVED_IDS)]
        ids = {UNKNOWN: unknown_id} | {token: id_ for id_, token in enumerate(tokens, RESERVED_IDS)}
        if cleaning.normalize:  # No text would reach a supplied token that cleaning changes.
            for id_, cleaned in enumerate(cleaning.of_tokens().all(tokens), RESERVED_IDS):
                ids.setdefault(cleaned, id_)
        with tf.device("/CPU:0"):
            self._spellings = tf.constant([*reserved, *tokens])
            self._table = tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(
                    tf.constant(list(ids)), tf.constant(list(ids.values()))
                ),
                default_value=unknown_id,
            )

    @classmethod
    def learn(cls, texts: Iterable[str], size: int | None, cleaning: Cleaning = AS_WRITTEN) -> Self:
        """Keeps the commonest tokens, in an order that the order of the texts does not change.

        Past millions of distinct ones, the rarer half so far is forgotten, to bound the memory.
        """
        counts, most = collections.Counter[str](), max(_MOST_COUNTED, 4 * (size or 0))
        for part in in_parts(cleaning.all(texts)):
            counts.update(itertools.chain.from_iterable(map(cls._tokens_of, part)))
            if len(counts) > most:
                counts = collections.Counter(dict(counts.most_common(most // 2)))
        counts.pop(UNKNOWN, None)
        ranked = sorted(counts, key=lambda token: (-counts[token], token))
        return cls(ranked[: (size or cls.default_size) - RESERVED_IDS], cleaning)

    @classmethod
    def parse(cls, lines: Iterable[str], name: str, cleaning: Cleaning = AS_WRITTEN) -> Self:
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
        return cls(list(line_of), cleaning)

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        tokens = self.split(texts)
        return tokens.with_flat_values(self._table.lookup(tokens.flat_values))

    def split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._split(self.cleaning(texts))

    def look_up(self, tokens: tf.Tensor) -> tf.Tensor:
        """Returns the ids of tokens that are split already."""
        return self._table.lookup(self.cleaning.of_tokens()(tokens))

    def tokens(self) -> list[str]:
        """Lists the tokens in the order of their ids, which follow the reserved ones."""
        return [token.decode() for token in self._spellings.numpy()[RESERVED_IDS:]]

    def with_tokens(self, more: Iterable[str]) -> Self:
        cleaned = (text.strip() for text in self.cleaning.all(more))
        whole = (text for text in cleaned if len(text.split()) == 1 and text != UNKNOWN)
        return type(self)(list(dict.fromkeys([*self.tokens(), *whole])), self.cleaning)

    def spell(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._spellings, ids)

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return tf.strings.unsorted_segment_join(
            self.spell(ids.values), ids.value_rowids(), ids.nrows(), self.separator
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
        """Returns the token on a line of a file, or nothing for a line to pass over."""

    @staticmethod
    def _written(token: str) -> str:
        return token


class WordTokenizer(ListTokenizer):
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


class CharacterTokenizer(ListTokenizer):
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
