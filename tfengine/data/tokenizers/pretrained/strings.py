"""Graph ops that cut strings up and join them again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.data.tokenizers.pretrained.components import TextMap
from tfengine.data.tokenizers.pretrained.ragged import grouped, kept, positions, row_ids

CUT = b"\xff"  # It is not UTF-8, so no text holds it and no pattern matches it.


def table(entries: Mapping[Any, Any], default: Any, keys: tf.DType = tf.string) -> Any:
    values = tf.string if isinstance(default, bytes) else tf.int32
    entries = entries or {CUT if keys == tf.string else -1: default}  # It may not be empty.
    initializer = tf.lookup.KeyValueTensorInitializer(
        np.array(list(entries), keys.as_numpy_dtype),
        np.array(list(entries.values()), values.as_numpy_dtype),
        keys,
        values,
    )
    return tf.lookup.StaticHashTable(initializer, default)


def literal(text: str) -> str:
    """Gives the pattern that matches just `text`."""
    return "".join(rf"\x{{{ord(character):X}}}" for character in text)


def replace(texts: tf.Tensor, pattern: str, content: str) -> tf.Tensor:
    return tf.strings.regex_replace(texts, pattern, content.replace("\\", "\\\\"))


def valid(texts: tf.Tensor) -> tf.Tensor:
    """Replaces whatever is not UTF-8 with U+FFFD."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")


def joined(parts: tf.RaggedTensor) -> tf.Tensor:
    texts = tf.strings.unsorted_segment_join(parts.values, row_ids(parts), parts.nrows())
    return tf.reshape(texts, [-1])


def cut(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits at each CUT, and keeps empty parts."""
    parts = tf.raw_ops.StringSplitV2(input=texts, sep=CUT)
    return grouped(parts.values, parts.indices[:, 0], tf.size(texts))


def isolated(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_replace(texts, pattern, CUT + rb"\0" + CUT)


def map_matches(texts: tf.Tensor, pattern: str, function: TextMap) -> tf.Tensor:
    """Replaces each match of `pattern` with what `function` makes of it."""
    parts = cut(isolated(texts, pattern))
    places = tf.where(positions(parts) % 2 == 1)
    matches, which = tf.unique(tf.gather_nd(parts.values, places))
    values = tf.tensor_scatter_nd_update(parts.values, places, tf.gather(function(matches), which))
    return joined(parts.with_values(values))


def byte_values(texts: tf.Tensor) -> tf.RaggedTensor:
    values = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(texts), tf.uint8), tf.int32)
    lengths = tf.cast(tf.strings.length(texts), tf.int64)
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def characters(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits valid UTF-8. Unlike tf.strings.unicode_split, it keeps noncharacters."""
    values = byte_values(texts)
    places = tf.range(tf.size(values.values))
    starts = kept(values.with_values(places), values.values // 64 != 2)
    lengths = tf.concat([starts.values, [tf.size(places)]], 0)[1:] - starts.values
    whole = tf.strings.reduce_join(texts)
    return starts.with_values(substrings(whole, starts.values, lengths))


def substrings(text: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.strings.substr(text[None], starts, lengths), [-1])


def translated(replacements: Any, texts: tf.Tensor) -> tf.Tensor:
    """Replaces the characters that are in a table whose default is CUT."""
    parts = characters(texts)
    found = replacements.lookup(parts.values)
    return joined(parts.with_values(tf.where(found == CUT, parts.values, found)))
