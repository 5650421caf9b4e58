"""A whole tokenizer.json."""

import json
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.spec import Template
from tfengine.data.tokenizers.pretrained import byte_level, ragged, strings
from tfengine.data.tokenizers.pretrained.added_tokens import AddedTokens, numbered
from tfengine.data.tokenizers.pretrained.bpe import BPE
from tfengine.data.tokenizers.pretrained.components import (
    Component,
    Unsupported,
    flattened,
    prepend_scheme,
)
from tfengine.data.tokenizers.pretrained.decoders import Decoder
from tfengine.data.tokenizers.pretrained.normalizers import normalizer
from tfengine.data.tokenizers.pretrained.pre_tokenizers import pre_tokenize
from tfengine.data.tokenizers.pretrained.templates import template
from tfengine.data.tokenizers.pretrained.unigram import Unigram
from tfengine.data.tokenizers.pretrained.wordpiece import WordPiece

_TEXTS = tf.TensorSpec([None], tf.string)
_IDS = tf.RaggedTensorSpec([None, None], tf.int32, 1, tf.int64)
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, tf.errors.OpError)


class Pipeline(tf.Module):
    size: int
    unknown_id: int | None
    template: Template

    def __init__(self, content: bytes, name: str) -> None:
        super().__init__()
        try:
            with tf.init_scope(), tf.device("/CPU:0"):
                self._build(json.loads(content, parse_float=_serde_float))
        except Unsupported as error:
            raise UsageError(
                f"{name} uses {error}, which is not supported. Choose another model."
            ) from None
        except _DAMAGE as error:
            raise UsageError(
                f"{name} is damaged or is not a tokenizer.json. Download it again."
            ) from error

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """texts: string [n]. Returns int32 [n, (ids)], without the template's ids."""
        return self._functions.texts(tf.convert_to_tensor(texts, tf.string))

    def encode_words(self, words: tf.Tensor) -> tf.RaggedTensor:
        """Like `encode`, for words that were split beforehand and have lost their spaces."""
        return self._functions.words(tf.convert_to_tensor(words, tf.string))

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """ids: int32 [n, (ids)]. Returns string [n], without special tokens."""
        return self._functions.decode(ids.with_row_splits_dtype(tf.int64))

    def _build(self, file: Component) -> None:
        self._model, vocabulary = _model(file["model"])
        self.unknown_id = self._model.unknown_id
        steps = flattened(file.get("pre_tokenizer"), "pretokenizers")
        self._normalizers = [
            normalizer(s) for s in flattened(file.get("normalizer"), "normalizers")
        ]
        if self._normalizers and any(prepend_scheme(step) == "first" for step in steps):
            raise Unsupported("the prepend_scheme first after a normalizer")

        added = numbered(file.get("added_tokens", []), vocabulary)
        special = {token["content"] for token in added if token["special"]}
        late = [token for token in added if token["normalized"]]
        if late:
            contents = self._normalize(tf.constant([token["content"] for token in late]))
            for token, content in zip(late, contents.numpy(), strict=True):
                token["content"] = content.decode()
        self._raw_tokens = AddedTokens([token for token in added if not token["normalized"]])
        self._normalized_tokens = AddedTokens(late)

        tokens = {id_: token for token, id_ in vocabulary.items()}
        tokens.update((token["id"], token["content"]) for token in added)
        self.size = max(tokens) + 1
        shown = [
            None if tokens.get(id_) in special else tokens.get(id_) for id_ in range(self.size)
        ]
        self._decoder = Decoder(file.get("decoder"), shown)
        # Around the tracking of tf.Module, which would wrap the tuples.
        object.__setattr__(self, "template", template(file.get("post_processor")))

        def encoder(prefix_space: bool) -> Any:
            return tf.function(
                lambda texts: self._encode(texts, steps, prefix_space), [_TEXTS], autograph=False
            )

        # They are kept from tracking, or every export would trace and store all three.
        texts, is_byte_level = encoder(False), any(step["type"] == "ByteLevel" for step in steps)
        self._functions = SimpleNamespace(
            texts=texts,
            words=encoder(True) if is_byte_level else texts,
            decode=tf.function(self._decode, [_IDS], autograph=False),
        )
        texts.get_concrete_function()  # Tracing refuses unsupported pre-tokenizers.
        self._functions.decode.get_concrete_function()  # Or several pipelines count as retracing.

    def _normalize(self, texts: tf.Tensor) -> tf.Tensor:
        for step in self._normalizers:
            texts = step(texts)
        return texts

    def _encode(
        self, texts: tf.Tensor, steps: list[Component], prefix_space: bool
    ) -> tf.RaggedTensor:
        with tf.device("/CPU:0"):
            raw, added = self._raw_tokens.split(strings.valid(texts), tf.fill(tf.shape(texts), -1))
            normal, added = self._normalized_tokens.split(self._normalize(raw.values), added)
            segments = ragged.regrouped(raw, normal)
            is_first = ragged.positions(segments) == 0
            words = pre_tokenize(steps, segments.values, is_first, prefix_space)
            distinct, which = tf.unique(words.values)
            if steps and steps[-1]["type"] == "ByteLevel":
                distinct = byte_level.spelled(distinct)
            ids = ragged.regrouped(words, tf.gather(self._model(distinct), which))
            return ragged.regrouped(segments, ragged.overridden(ids, added))

    def _decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        with tf.device("/CPU:0"):
            return self._decoder(ids)


def _model(model: Component) -> tuple[BPE | Unigram | WordPiece, dict[str, int]]:
    """Gives the model and its vocabulary. Older files leave out its type."""
    implied = "BPE" if "merges" in model else "Unigram" if "unk_id" in model else "WordPiece"
    match model.get("type", implied):
        case "BPE":
            return BPE(model), model["vocab"]
        case "WordPiece":
            return WordPiece(model), model["vocab"]
        case "Unigram":
            vocabulary = {token: id_ for id_, (token, _) in enumerate(model["vocab"])}
            if len(vocabulary) < len(model["vocab"]):
                raise Unsupported("Unigram with a repeated token")
            return Unigram(model), vocabulary
        case other:
            raise Unsupported(f"the model {other}")


def _serde_float(text: str) -> float:
    """Rounds twice, as the JSON parser of `tokenizers` does. The last bit decides ties."""
    mantissa, _, exponent = text.lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits, power = int(whole + fraction), int(exponent or 0) - len(fraction)
    while abs(digits) >= 2**64:
        digits, power = int(str(digits)[:-1]), power + 1
    scale = float(10 ** abs(power))
    return digits * scale if power >= 0 else digits / scale
