"""Unicode normalisation and case folding in TensorFlow's own ops.

tensorflow_text has both, but an export of words or characters must load without it.
"""

import functools
import unicodedata
from typing import NamedTuple

import numpy as np
import tensorflow as tf

_POINTS = 0x30000  # Nothing beyond these planes decomposes or combines.
_LONGEST_DECOMPOSITION = 4
_ABSENT = -1


def case_folded(texts: tf.Tensor) -> tf.Tensor:
    """Gives a text, its capitals and its title case one spelling, in lower case."""
    texts = tf.strings.lower(tf.strings.upper(texts, "utf-8"), "utf-8")
    # These come from a capital sharp s, and from the two capitals that Turkish has for i.
    texts = tf.strings.regex_replace(texts, "ß", "ss")
    return tf.strings.regex_replace(texts, r"[i\x{131}]\x{307}+|\x{131}", "i")


def nfc(texts: tf.Tensor) -> tf.Tensor:
    """Puts strings, in a tensor of any shape, into Normalization Form C."""
    with tf.device("/CPU:0"):
        flat = tf.reshape(texts, [-1])
        rows = tf.where(~tf.strings.regex_full_match(flat, _tables().surely_normal))
        flat = tf.cond(
            tf.size(rows) > 0,
            lambda: tf.tensor_scatter_nd_update(flat, rows, _normalized(tf.gather_nd(flat, rows))),
            lambda: flat,
        )
        return tf.ensure_shape(tf.reshape(flat, tf.shape(texts)), texts.shape)


class _Table(NamedTuple):
    keys: np.ndarray  # ascending
    values: np.ndarray

    @staticmethod
    def of(entries: dict[int, int] | dict[int, list[int]]) -> "_Table":
        keys = sorted(entries)
        return _Table(np.array(keys, np.int64), np.array([entries[key] for key in keys], np.int32))

    def get(self, wanted: tf.Tensor, default: tf.Tensor | int) -> tf.Tensor:
        keys, wanted = tf.constant(self.keys), tf.cast(wanted, tf.int64)
        places = tf.minimum(tf.searchsorted(keys, wanted), len(self.keys) - 1)
        found = tf.gather(keys, places) == wanted
        found = found[:, None] if self.values.ndim > 1 else found
        return tf.where(found, tf.gather(self.values, places), default)


class _Tables(NamedTuple):
    combining_classes: _Table
    decompositions: _Table
    composites: _Table  # by starter * _PAIR + the point that joins it
    surely_normal: str  # a pattern that spares most texts the work


_PAIR = 0x110000


@functools.cache
def _tables() -> _Tables:
    classes, decompositions, composites, doubtful = {}, {}, {}, set()
    for point, character in enumerate(map(chr, range(_POINTS))):
        if combining_class := unicodedata.combining(character):
            classes[point] = combining_class
        parts = unicodedata.normalize("NFD", character)
        if parts == character:
            continue
        if unicodedata.decomposition(character):  # Hangul syllables have none, and may stay whole.
            decompositions[point] = [*map(ord, parts), *[_ABSENT] * 3][:_LONGEST_DECOMPOSITION]
        if unicodedata.is_normalized("NFC", character):
            starter = unicodedata.normalize("NFC", parts[:-1])
            composites[ord(starter) * _PAIR + ord(parts[-1])] = point
            doubtful.add(ord(parts[-1]))
        else:
            doubtful.add(point)
    surely_normal = f"[^{''.join(map(chr, sorted(doubtful.union(classes))))}]*"
    return _Tables(
        _Table.of(classes), _Table.of(decompositions), _Table.of(composites), surely_normal
    )


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def _normalized(texts: tf.Tensor) -> tf.Tensor:
    """Follows Unicode Standard Annex 15, on the code points of all texts end to end."""
    # A space composes with nothing, so it keeps each text apart from the one before.
    decoded = tf.strings.unicode_decode(" " + texts, "UTF-8")
    points, rows = _decomposed(decoded.values, decoded.value_rowids())
    points, rows, _ = tf.while_loop(
        lambda points, rows, changed: changed,
        lambda points, rows, _: _composed_once(points, rows),
        (_reordered(points), rows, True),
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([])),
    )
    composed = tf.RaggedTensor.from_value_rowids(points, rows, validate=False)
    return tf.strings.substr(tf.strings.unicode_encode(composed, "UTF-8"), 1, -1)


def _decomposed(points: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    whole = tf.pad(points[:, None], [[0, 0], [0, _LONGEST_DECOMPOSITION - 1]], "CONSTANT", _ABSENT)
    parts = _tables().decompositions.get(points, whole)
    present = tf.where(parts != _ABSENT)
    return tf.gather_nd(parts, present), tf.gather(rows, present[:, 0])


def _reordered(points: tf.Tensor) -> tf.Tensor:
    """Sorts the marks after each starter by their combining class, which is below 256."""
    classes = tf.cast(_tables().combining_classes.get(points, 0), tf.int64)
    ranks = tf.cumsum(tf.cast(classes == 0, tf.int64)) * 256 + classes
    marks = tf.where(classes > 0)
    order = tf.argsort(tf.gather_nd(ranks, marks), stable=True)
    return tf.tensor_scatter_nd_update(points, marks, tf.gather_nd(points, tf.gather(marks, order)))


def _composed_once(points: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Joins each starter with the first point that it can take, and says whether any did."""
    classes = _tables().combining_classes.get(points, 0)
    places, is_starter = tf.range(tf.size(points)), classes == 0
    group = tf.maximum(tf.cumsum(tf.cast(is_starter, tf.int32), exclusive=True) - 1, 0)
    starters = tf.gather(tf.boolean_mask(places, is_starter), group)  # the last before each point
    wide = tf.cast(points, tf.int64)
    composites = _tables().composites.get(tf.gather(wide, starters) * _PAIR + wide, _ABSENT)

    before = tf.roll(classes, 1, 0)
    can_join = (composites != _ABSENT) & ((before == 0) | (before < classes))
    can_join &= ~tf.gather(can_join, starters)  # Its starter is about to be taken itself.
    count = tf.size(points)
    first = tf.math.unsorted_segment_min(tf.where(can_join, places, count), starters, count)
    joins = places == tf.gather(first, starters)

    joined = tf.boolean_mask(starters, joins)[:, None]
    points = tf.tensor_scatter_nd_update(points, joined, tf.boolean_mask(composites, joins))
    return tf.boolean_mask(points, ~joins), tf.boolean_mask(rows, ~joins), tf.reduce_any(joins)
