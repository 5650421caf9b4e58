"""How well a vocabulary that was made for other data suits some texts."""

from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from tfengine.data.tokenizers.base import Tokenizer


def unknown_share(tokenizer: Tokenizer, texts: Sequence[str]) -> float:
    """Returns the share of letters and digits that become the unknown id or bare bytes.

    A count of tokens would mislead: one unknown piece stands for a whole word, and the spaces and
    punctuation around it are known in any script.
    """
    with tf.device("/CPU:0"):
        ids = tokenizer.encode(tf.constant(texts, tf.string))
        is_known = ids.with_values(~np.isin(ids.values, tokenizer.unknown_ids))
        known = _letters_in(_decoded(tokenizer, tf.ragged.boolean_mask(ids, is_known)))
    total = _letters_in(tokenizer.cleaning.all(texts))
    return max(0.0, 1 - known / total) if total else 0.0


def miswritten(tokenizer: Tokenizer, texts: Sequence[str]) -> list[tuple[str, str]]:
    """Returns each text that comes back changed from its ids, with what comes back."""
    with tf.device("/CPU:0"):
        decoded = _decoded(tokenizer, tokenizer.encode(tf.constant(texts, tf.string)))
    pairs = zip(tokenizer.cleaning.all(texts), decoded, strict=True)
    return [(text, back) for text, back in pairs if text.strip() != back.strip()]


def _decoded(tokenizer: Tokenizer, ids: tf.RaggedTensor) -> list[str]:
    return [text.decode() for text in tokenizer.decode(ids).numpy()]


def _letters_in(texts: Iterable[str]) -> int:
    return sum(sum(map(str.isalnum, text)) for text in texts)
