"""The alphabet in which byte-level vocabularies spell bytes."""

import tensorflow as tf

from tfengine.data.tokenizers.pretrained.strings import byte_values, joined

# A byte that is printable in Latin-1 stands for itself. The others follow from U+0100.
_MOVED = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_ALPHABET = [chr(256 + _MOVED.index(byte) if byte in _MOVED else byte) for byte in range(256)]
_BYTES = {character: byte for byte, character in enumerate(_ALPHABET)}


def spelled(words: tf.Tensor) -> tf.Tensor:
    values = byte_values(words)
    return joined(values.with_values(tf.gather(tf.constant(_ALPHABET), values.values)))


def token_bytes(token: str) -> bytes:
    try:
        return bytes(map(_BYTES.__getitem__, token))
    except KeyError:  # An added token may be plain text.
        return token.encode()
