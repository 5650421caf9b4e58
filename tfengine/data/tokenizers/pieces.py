"""SentencePiece vocabularies."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import sentencepiece
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from tfengine.core.errors import UsageError
from tfengine.core.spec import RESERVED_IDS
from tfengine.data.tokenizers.base import Tokenizer, emptied_if_blank
from tfengine.data.tokenizers.cleaning import AS_WRITTEN, Cleaning
from tfengine.data.tokenizers.piece_learning import learn_model

_Kind = ModelProto.SentencePiece


class SentencePieceTokenizer(Tokenizer):
    suffix = ".model"

    def __init__(self, content: bytes, name: str, cleaning: Cleaning = AS_WRITTEN) -> None:
        import tensorflow_text  # Late, since it is slow and only this vocabulary needs it.

        super().__init__(cleaning)
        self.content = content
        model = _opened(content, name)
        proto = ModelProto.FromString(content)
        if cleaning.normalize:
            _keep_symbols_whole(proto, {model.pad_id(), model.bos_id(), model.eos_id()}, cleaning)
        self.model_as_used = proto.SerializeToString()
        # The op drops leading spaces along with the one that the model adds, so that is added here.
        self.adds_space = _keeps_indentation(proto, cleaning)
        if self.adds_space:
            proto.normalizer_spec.add_dummy_prefix = False
        model = _opened(proto.SerializeToString(), name)
        theirs = _ids_in_our_order(model)
        self.size = len(theirs)
        self._bytes = [id_ for id_, their in enumerate(theirs) if model.is_byte(their)]
        ours = np.full(max(theirs) + 1, self.special_ids.unknown, np.int32)
        ours[theirs[RESERVED_IDS:]] = np.arange(RESERVED_IDS, self.size)
        with tf.device("/CPU:0"):
            self._ours, self._theirs = tf.constant(ours), tf.constant(theirs)
            # FastSentencepieceTokenizer gives other ids than the library that learnt them.
            self._tokenizer = tensorflow_text.SentencepieceTokenizer(model.serialized_model_proto())

    @classmethod
    def learn(
        cls,
        texts: Iterable[str],
        size: int | None,
        algorithm: str,
        key: str,
        cleaning: Cleaning = AS_WRITTEN,
    ) -> Self:
        """Learns pieces from `texts`, which it goes through twice."""
        return cls(learn_model(texts, size, algorithm, key, cleaning), key, cleaning)

    @property
    def unknown_ids(self) -> list[int]:
        return [self.special_ids.unknown, *self._bytes]

    def tokens(self) -> list[str]:
        """Lists the pieces in the order of their ids, which follow the reserved ones."""
        pieces = ModelProto.FromString(self.model_as_used).pieces
        return [pieces[their].piece for their in self._theirs.numpy()[RESERVED_IDS:]]

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        texts = self.cleaning(emptied_if_blank(texts))
        if self.adds_space:
            texts = tf.where(tf.equal(texts, ""), texts, " " + texts)
        ids = self._tokenizer.tokenize(texts)
        return ids.with_flat_values(tf.gather(self._ours, ids.flat_values))

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        texts = self._tokenizer.detokenize(ids.with_values(tf.gather(self._theirs, ids.values)))
        return tf.strings.regex_replace(texts, r"\A ", "") if self.adds_space else texts


def _opened(content: bytes, name: str) -> sentencepiece.SentencePieceProcessor:
    try:
        return sentencepiece.SentencePieceProcessor(model_proto=content or b"?")
    except (RuntimeError, OSError, ValueError):
        raise UsageError(
            f"{name} is not a SentencePiece model. Name the .model file, or for a list of tokens "
            "set the tokenizer's type to words or characters."
        ) from None


def _keeps_indentation(proto: ModelProto, cleaning: Cleaning) -> bool:
    """Says whether the model keeps leading spaces, after one more of its own.

    Without `normalize`, a supplied model is left as it is. A learnt one is known by its escapes.
    """
    spec, is_learnt = proto.normalizer_spec, bool(proto.denormalizer_spec.precompiled_charsmap)
    adds_space = spec.add_dummy_prefix and not proto.trainer_spec.treat_whitespace_as_suffix
    return adds_space and not spec.remove_extra_whitespaces and (cleaning.normalize or is_learnt)


def _keep_symbols_whole(proto: ModelProto, reserved: set[int], cleaning: Cleaning) -> None:
    """Makes symbols such as `<2de>` pieces that cleaned text can match.

    The library never finds a control symbol in text, and always finds a user-defined one.
    """
    symbols = [
        piece
        for id_, piece in enumerate(proto.pieces)
        if piece.type in (_Kind.CONTROL, _Kind.USER_DEFINED) and id_ not in reserved
    ]
    taken = {piece.piece for piece in proto.pieces}
    spellings = cleaning.all([symbol.piece for symbol in symbols])
    for symbol, spelling in zip(symbols, spellings, strict=True):
        symbol.type = _Kind.USER_DEFINED
        if spelling not in taken:
            symbol.piece = spelling
            taken.add(spelling)


def _ids_in_our_order(model: sentencepiece.SentencePieceProcessor) -> list[int]:
    """A supplied model has reserved ids of its own, which give way to ours."""
    ordinary = [i for i in range(len(model)) if not (model.is_control(i) or model.is_unknown(i))]
    return [model.unk_id()] * RESERVED_IDS + ordinary
