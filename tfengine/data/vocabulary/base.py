"""What every vocabulary offers."""

import abc
import hashlib
from pathlib import Path
from typing import Annotated, Literal

import tensorflow as tf

from tfengine.core.options import Options, PositiveInt, typed

# What Python's str.isspace accepts, so that the graph and str.split agree.
WHITE_SPACE = r"[\t-\r\x1c-\x1f\x{85}\p{Z}]"


class TokenizerOptions(Options):
    type: Literal["words", "characters", "sentencepiece"] = "sentencepiece"
    size: PositiveInt | None = None  # at most this many ids, the reserved ones included
    algorithm: Literal["bpe", "unigram"] = "bpe"
    vocabulary: Path | None = None
    encoding: str | None = None  # of that file


Tokenizer = Annotated[TokenizerOptions, typed("sentencepiece")]


class Inventory:
    """What is learnt about a field before training, and stored with the run."""

    suffix: str
    size: int
    content: bytes  # what is stored

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]


class Vocabulary(Inventory, tf.Module, abc.ABC):
    @abc.abstractmethod
    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """texts: string [batch]. Returns int32 [batch, (tokens)]. Blank text has no tokens."""

    @abc.abstractmethod
    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """ids: int32 [batch, (tokens)]. Returns string [batch]."""


def emptied_if_blank(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, rf"\A{WHITE_SPACE}+\z", "")
