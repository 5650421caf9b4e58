"""The Precompiled normalizer: SentencePiece's rules, as `tokenizers` applies them."""

import base64

import numpy as np
import tensorflow as tf

from tfengine.data.tokenizers.pretrained import strings
from tfengine.data.tokenizers.pretrained.graphemes import long_grapheme
from tfengine.data.tokenizers.pretrained.strings import CUT

_LONGEST_GRAPHEME = 5  # in bytes. A longer one is replaced character by character.


class Precompiled(tf.Module):
    def __init__(self, charsmap: str) -> None:
        super().__init__()
        rules = _short_rules(base64.b64decode(charsmap))
        self._rules = strings.table(rules, CUT)
        plain = "".join(chr(byte) for byte in range(0x20, 0x7F) if bytes([byte]) not in rules)
        self._pattern = rf"{long_grapheme()}|[^{strings.literal(plain)}]"

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return strings.map_matches(texts, self._pattern, self._replaced)

    def _replaced(self, graphemes: tf.Tensor) -> tf.Tensor:
        """The shortest rule that starts a short grapheme replaces all of it."""
        results = strings.translated(self._rules, graphemes)
        is_short = tf.strings.length(graphemes) <= _LONGEST_GRAPHEME
        for length in range(_LONGEST_GRAPHEME, 0, -1):
            found = self._rules.lookup(tf.strings.substr(graphemes, 0, length))
            results = tf.where(is_short & (found != CUT), found, results)
        return results


def _short_rules(charsmap: bytes) -> dict[bytes, bytes]:
    """Reads a Darts-clone double array, which the replacements follow, each ending in NUL."""
    size = int.from_bytes(charsmap[:4], "little")
    units = np.frombuffer(charsmap, "<u4", size // 4, 4).astype(np.int64)
    replacements = charsmap[4 + size :]
    offsets = (units >> 10) << ((units & 0x200) >> 6)
    labels = np.arange(1, 256)
    rules, keys, bases = {}, [b""], offsets[:1]
    for _ in range(_LONGEST_GRAPHEME):
        children = bases[:, None] ^ labels
        parents, which = np.nonzero(units.take(children, mode="clip") & 0x800000FF == labels)
        nodes = children[parents, which]
        keys = [keys[parent] + bytes([i + 1]) for parent, i in zip(parents, which, strict=True)]
        bases = nodes ^ offsets[nodes]
        for leaf in np.flatnonzero(units[nodes] & 0x100):
            start = units[bases[leaf]] & 0x7FFFFFFF
            rules[keys[leaf]] = replacements[start : replacements.index(0, start)]
    return rules
