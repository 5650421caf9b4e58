"""Learning a SentencePiece model from training data."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from tfengine.core.errors import UsageError
from tfengine.core.seeds import random_generator
from tfengine.core.spec import DEFAULT_IDS
from tfengine.data.tokenizers.cleaning import Cleaning

_DEFAULT_SIZE = 8_000
_BYTES = 256
# The learner holds all that it is given, so beyond either of these it gets a sample.
_MOST_TEXTS, _MOST_CHARACTERS = 1_000_000, 50_000_000
# The learner passes over long texts without a word, so it is given them in parts.
_PART = re.compile(r".{1,1000}(?=\s|\Z)|.{1,1000}", re.DOTALL)
# SentencePiece writes a space as U+2581, so that character itself hides behind noncharacters.
_ESCAPES = [("\u2581", "\ufdd0\ufdd1"), ("\ufdd0", "\ufdd0\ufdd0")]
_ERRORS_ONLY = 2


def learn_model(
    texts: Iterable[str], size: int | None, algorithm: str, key: str, cleaning: Cleaning
) -> bytes:
    """Learns a model that gives any text back from its ids, unless the cleaning folds spellings.

    The pieces for bytes are beyond `size`, since they would crowd out most of a small vocabulary.
    """
    size, is_lossless = size or _DEFAULT_SIZE, not cleaning.fold
    beyond_size = _BYTES if is_lossless else 0
    sentencepiece.set_min_log_level(_ERRORS_ONLY)
    lossless: dict[str, Any] = {
        "normalizer": _replacing(_ESCAPES, in_pieces=True),
        "byte_fallback": True,
        "allow_whitespace_only_pieces": True,
    }
    written = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=_parts(cleaning.all(_sample(texts))),
            model_writer=written,
            model_type=algorithm,
            vocab_size=size + beyond_size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            pad_id=DEFAULT_IDS.pad,
            unk_id=DEFAULT_IDS.unknown,
            bos_id=DEFAULT_IDS.start,
            eos_id=DEFAULT_IDS.end,
            minloglevel=_ERRORS_ONLY,
            **(lossless if is_lossless else {}),
        )
    except (RuntimeError, ValueError) as error:
        if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
            raise UsageError(
                f"{key}.size is {size}, and the characters of the training data alone need "
                f"{int(needed[1]) - beyond_size} ids. Raise it."
            ) from None
        raise UsageError(
            f"SentencePiece could not learn from the training data: {error}. Check the data, "
            f"or set {key} to words or characters."
        ) from None
    return _unescaping(written.getvalue()) if is_lossless else written.getvalue()


def _replacing(
    rules: list[tuple[str, str]], in_pieces: bool
) -> sentencepiece.SentencePieceNormalizer:
    return sentencepiece.SentencePieceNormalizer(
        norm_map=rules,
        add_dummy_prefix=in_pieces,
        escape_whitespaces=in_pieces,
        remove_extra_whitespaces=False,
    )


def _unescaping(content: bytes) -> bytes:
    """Returns the model with the escapes undone in decoding, so that the file stands alone."""
    model = ModelProto.FromString(content)
    undoing = _replacing([(escape, text) for text, escape in _ESCAPES], in_pieces=False)
    model.denormalizer_spec.ParseFromString(undoing.serialized_normalizer_spec())
    return model.SerializeToString()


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
