"""Decoders, which turn ids back into text."""

import re

import numpy as np
import tensorflow as tf

from tfengine.data.tokenizers.pretrained import byte_level, ragged, strings
from tfengine.data.tokenizers.pretrained.components import (
    Component,
    Unsupported,
    flattened,
    prepend_scheme,
    refuse_options,
)

# What WordPiece's cleanup replaces within each token, in order.
_CLEANUP = (
    *((f" {ending}", ending) for ending in ".?!,"),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    *((f" {ending}", ending) for ending in ("'s", "'ve", "'re")),
)
_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2}|\+[0-9A-Fa-f])>")
# Steps on single tokens, then steps on the whole text.
_ORDER = re.compile(
    r"(Replace )*(ByteLevel |(WordPiece |Metaspace |ByteFallback )?)(Fuse (Strip )?)?"
)


class Decoder(tf.Module):
    def __init__(self, decoder: Component | None, tokens: list[str | None]) -> None:
        """`tokens` has None for each id that gives no text."""
        super().__init__()
        steps = flattened(decoder, "decoders")
        kinds = [step["type"] for step in steps]
        if not _ORDER.fullmatch("".join(f"{kind} " for kind in kinds)):
            raise Unsupported(f"the decoder {' + '.join(kinds)}")
        # A token's text depends only on whether it comes first, so both are worked out here.
        first = [token or "" for token in tokens]
        later = first if decoder else [" " + token for token in first]
        self._strip = ""
        for step in steps:
            first, later = _decoded(step, first, True), _decoded(step, later, False)
            if step["type"] == "Strip":
                refuse_options(step, "the decoder Strip", "stop")
                self._strip = rf"\A{strings.literal(step['content'])}{{0,{step['start']}}}"
        to_bytes = byte_level.token_bytes if "ByteLevel" in kinds else str.encode
        later_bytes = list(map(to_bytes, later))
        texts = np.array(
            [later_bytes if first == later else list(map(to_bytes, first)), later_bytes], object
        )
        self._is_byte = None
        if "ByteFallback" in kinds:
            matches = list(map(_BYTE.fullmatch, later))
            self._is_byte = tf.constant([match is not None for match in matches])
            for id_, match in enumerate(matches):
                if match:
                    texts[:, id_] = bytes([int(match[1], 16)])
        self._first, self._later = tf.constant(texts[0]), tf.constant(texts[1])
        self._is_shown = tf.constant([token is not None for token in tokens] + [False])

    def __call__(self, ids: tf.RaggedTensor) -> tf.Tensor:
        size = tf.size(self._later)
        places = tf.where(ids.values < 0, size, tf.minimum(ids.values, size))
        ids = ragged.kept(ids, tf.gather(self._is_shown, places))
        is_first = ragged.positions(ids) == 0
        first, later = tf.gather(self._first, ids.values), tf.gather(self._later, ids.values)
        tokens = tf.where(is_first, first, later)
        if self._is_byte is not None:
            tokens = _checked_bytes(tokens, tf.gather(self._is_byte, ids.values), is_first)
        texts = strings.valid(strings.joined(ids.with_values(tokens)))
        return tf.strings.regex_replace(texts, self._strip, "", False) if self._strip else texts


def _decoded(step: Component, tokens: list[str], is_first: bool) -> list[str]:
    match step["type"]:
        case "Replace":
            if not (old := step["pattern"].get("String")):
                raise Unsupported(f"the decoder Replace with the pattern {step['pattern']}")
            return [token.replace(old, step["content"]) for token in tokens]
        case "Metaspace":
            space = "" if is_first and prepend_scheme(step) != "never" else " "
            return [token.replace(step["replacement"], space) for token in tokens]
        case "WordPiece":
            if not is_first:
                prefix = step["prefix"]
                tokens = [t[len(prefix) :] if t.startswith(prefix) else " " + t for t in tokens]
            for old, new in _CLEANUP if step["cleanup"] else ():
                tokens = [token.replace(old, new) for token in tokens]
    return tokens


def _checked_bytes(tokens: tf.Tensor, is_byte: tf.Tensor, is_first: tf.Tensor) -> tf.Tensor:
    """Replaces every byte in a run of bytes with U+FFFD, unless all of the run is UTF-8."""
    starts = tf.cast(is_first | ~is_byte | ~tf.roll(is_byte, 1, 0), tf.int32)
    runs = tf.cumsum(starts) - 1
    texts = strings.joined(ragged.grouped(tokens, tf.cast(runs, tf.int64), tf.reduce_sum(starts)))
    return tf.where(tf.gather(strings.valid(texts) == texts, runs), tokens, "\ufffd")
