"""SentencePiece vocabularies."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import sentencepiece
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.seeds import random_generator
from tfengine.core.spec import END_ID, PAD_ID, RESERVED_IDS, START_ID, UNKNOWN_ID
from tfengine.data.vocabulary.base import Vocabulary, emptied_if_blank
from tfengine.data.vocabulary.cleaning import AS_WRITTEN, Cleaning

_DEFAULT_SIZE = 8_000
# The learner holds all that it is given, so beyond either of these it gets a sample.
_MOST_TEXTS, _MOST_CHARACTERS = 1_000_000, 50_000_000
# The learner passes over long texts without a word, so it is given them in parts.
_PART = re.compile(r".{1,1000}(?=\s|\Z)|.{1,1000}", re.DOTALL)


class Pieces(Vocabulary):
    suffix = ".model"

    def __init__(self, content: bytes, name: str, cleaning: Cleaning = AS_WRITTEN) -> None:
        import tensorflow_text  # Late, since it is slow and only this vocabulary needs it.

        super().__init__(cleaning)
        self.content = content
        theirs = _ids_in_our_order(content, name)
        self.size = len(theirs)
        ours = np.full(max(theirs) + 1, UNKNOWN_ID, np.int32)
        ours[theirs[RESERVED_IDS:]] = np.arange(RESERVED_IDS, self.size)
        with tf.device("/CPU:0"):
            self._ours, self._theirs = tf.constant(ours), tf.constant(theirs)
            # FastSentencepieceTokenizer gives other ids than the library that learnt them.
            self._tokenizer = tensorflow_text.SentencepieceTokenizer(content)

    @classmethod
    def learn(
        cls,
        texts: Iterable[str],
        size: int | None,
        algorithm: str,
        key: str,
        cleaning: Cleaning = AS_WRITTEN,
    ) -> Self:
        """Goes through `texts` twice."""
        size = size or _DEFAULT_SIZE
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=_parts(cleaning.all(_sample(texts))),
                model_writer=model,
                model_type=algorithm,
                vocab_size=size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                pad_id=PAD_ID,
                unk_id=UNKNOWN_ID,
                bos_id=START_ID,
                eos_id=END_ID,
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
                raise UsageError(
                    f"{key}.size is {size}, and the characters of the training data alone need "
                    f"{needed[1]} ids. Raise it."
                ) from None
            raise UsageError(
                f"SentencePiece could not learn from the training data: {error}. Check the data, "
                f"or set {key} to words or characters."
            ) from None
        return cls(model.getvalue(), key, cleaning)

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = self._tokenizer.tokenize(self.cleaning(emptied_if_blank(texts)))
        return ids.with_flat_values(tf.gather(self._ours, ids.flat_values))

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self._tokenizer.detokenize(ids.with_values(tf.gather(self._theirs, ids.values)))


def _ids_in_our_order(content: bytes, name: str) -> list[int]:
    """A supplied model has reserved ids of its own, which give way to ours."""
    try:
        model = sentencepiece.SentencePieceProcessor(model_proto=content or b"?")
    except (RuntimeError, OSError, ValueError):
        raise UsageError(
            f"{name} is not a SentencePiece model. Name the .model file, or for a list of tokens "
            "set the tokenizer's type to words or characters."
        ) from None
    ordinary = [i for i in range(len(model)) if not (model.is_control(i) or model.is_unknown(i))]
    return [model.unk_id()] * RESERVED_IDS + ordinary


def _sample(texts: Iterable[str]) -> Iterator[str]:
    count = characters = 1
    for text in texts:
        count, characters = count + 1, characters + len(text)
    share = min(_MOST_TEXTS / count, _MOST_CHARACTERS / characters)
    draw = random_generator("sentencepiece")
    chosen = (each for _ in itertools.count() for each in (draw.random(4096) < share).tolist())
    return itertools.compress(texts, chosen)


def _parts(texts: Iterable[str]) -> Iterator[str]:
    return (part for text in texts for part in _PART.findall(text))
