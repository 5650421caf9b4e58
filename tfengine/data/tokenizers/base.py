"""What every vocabulary offers."""

import abc
import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tensorflow as tf
from pydantic import model_validator

from tfengine.core.options import (
    Fixed,
    NonNegativeFloat,
    NonNegativeInt,
    Options,
    PositiveInt,
    needing,
)
from tfengine.core.spec import DEFAULT_IDS, NO_TEMPLATE
from tfengine.core.text import WHITE_SPACE
from tfengine.data.tokenizers.cleaning import Cleaning


class VectorOptions(Options):
    file: Path
    encoding: str | None = None
    frozen: bool = False
    gradient_scale: NonNegativeFloat = 1.0
    extra_words: Annotated[NonNegativeInt, Fixed.ON_RESUME] = 0  # from the top of the file

    def unused(self) -> dict[str, str]:
        return needing("frozen: false", not self.frozen, "gradient_scale")

    def fixed_traits(self) -> dict[str, tuple[Fixed, Any]]:
        is_learnt = not self.frozen and self.gradient_scale > 0  # Otherwise it has no momentum.
        return {
            "file given": (Fixed.WITH_WEIGHTS, True),
            "gradient_scale above 0 and not frozen": (Fixed.ON_RESUME, is_learnt),
        }

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given


_FOR_WORDS = ("split_punctuation", "vectors")
_IMPLYING_WORDS = ("lowercase", *_FOR_WORDS)


class TokenizerOptions(Options):
    type: Annotated[
        Literal["words", "characters", "sentencepiece", "pretrained"], Fixed.WITH_WEIGHTS
    ] = "sentencepiece"
    # At most this many ids, counting the reserved ones but not bytes.
    size: Annotated[PositiveInt | None, Fixed.WITH_WEIGHTS] = None
    algorithm: Annotated[Literal["bpe", "unigram"], Fixed.WITH_WEIGHTS] = "bpe"
    vocabulary: Path | None = None
    encoding: str | None = None  # of that file
    lowercase: Annotated[bool, Fixed.WITH_WEIGHTS] = False
    # Composed and decomposed accents become the same text.
    normalize: Annotated[bool, Fixed.WITH_WEIGHTS] = True
    split_punctuation: Annotated[bool, Fixed.WITH_WEIGHTS] = False
    vectors: VectorOptions | None = None

    def unused(self) -> dict[str, str]:
        if self.type == "pretrained":
            others = type(self).model_fields.keys() - {"type"}
            return dict.fromkeys(sorted(others), "a tokenizer other than the published model's")
        return (
            needing("type: sentencepiece", self.type == "sentencepiece", "algorithm")
            | needing("a vocabulary that is learnt", not self.vocabulary, "size", "algorithm")
            | needing("a vocabulary file", self.vocabulary, "encoding")
        )

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(map(given.get, _IMPLYING_WORDS)):
            return {"type": "words", **given}
        return {"type": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _only_for_words(self) -> Self:
        for key in _FOR_WORDS:
            if getattr(self, key) and self.type != "words":
                raise ValueError(f"{key} needs type: words")
        return self


class Vocabulary:
    """What is learnt about a field before training, and stored with the run."""

    suffix: str
    size: int
    content: bytes  # what is stored

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]


class Tokenizer(Vocabulary, tf.Module, abc.ABC):
    special_ids = DEFAULT_IDS
    template = NO_TEMPLATE

    def __init__(self, cleaning: Cleaning) -> None:
        super().__init__()
        self.cleaning = cleaning

    @property
    def identity(self) -> Any:
        """JSON data for all that decides the ids of a text."""
        return [type(self).__name__, self.fingerprint, *self.cleaning]

    @property
    def unknown_ids(self) -> list[int]:
        """These ids stand in for text that the vocabulary has no token for."""
        return [self.special_ids.unknown]

    @abc.abstractmethod
    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """texts: string [batch]. Returns int32 [batch, (tokens)]. Blank text has no tokens."""

    @abc.abstractmethod
    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """ids: int32 [batch, (tokens)]. Returns string [batch]."""


def emptied_if_blank(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, rf"\A{WHITE_SPACE}+\z", "")
