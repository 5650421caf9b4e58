"""Tags that mark spans: which may follow which, and the entities that they describe."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfengine.decoding.viterbi import Transitions
from tfengine.evaluation.class_metrics import OUTSIDE, mark_spans, role_and_type, spans


def is_iob1(references: Sequence[str]) -> bool:
    """Whether most spans open with `I-`, so that `B-` only parts two that touch."""
    rows = [text.split() for text in references]
    roles = Counter(_parsed(row[start])[0] for row in rows for start, _, _ in spans(row))
    return roles["I"] > roles["B"] + roles["S"]


class TagScheme:
    def __init__(self, names: Sequence[str], iob1: bool) -> None:
        self.has_entities = mark_spans(names) or any(name in OUTSIDE for name in names)
        roles, types = zip(*map(_parsed, names), strict=True)
        self._types = sorted(set(types) - {None})
        self._roles = np.array(roles)
        self._type_ids = np.array(
            [-1 if t is None else self._types.index(t) for t in types], np.int32
        )
        self._iob1 = iob1
        self._is_constrained = mark_spans(names)

    def transitions(self) -> Transitions:
        roles, types = self._roles, self._type_ids
        begins, is_open = roles == "B", np.isin(roles, ["B", "I"])
        # A type that has no tag to begin with must begin with another.
        continues = np.isin(roles, ["I", "E"]) & np.isin(types, types[begins])
        needs_open = (begins if self._iob1 else continues) & self._is_constrained
        must_go_on = is_open & np.isin(types, types[begins]) & np.isin(types, types[roles == "E"])
        must_go_on &= self._is_constrained and not self._iob1
        joins = is_open[:, None] & (types[:, None] == types)
        following = (joins | ~needs_open) & (~must_go_on[:, None] | (joins & continues))
        return Transitions(~needs_open, following, ~must_go_on)

    def entities(self, tags: tf.RaggedTensor, offsets: tf.Tensor) -> tf.Tensor:
        """Gives a JSON list for each row, of the spans that `span_f1` would find in its tags.

        offsets: int32 [words, 2], the start and end of all rows' words.
        """
        rows, types = tags.value_rowids(), tf.gather(self._type_ids, tags.values)
        opens, closes = (
            tf.gather(np.isin(self._roles, list(r)), tags.values) for r in ("BS", "ES")
        )
        parted = (rows[1:] != rows[:-1]) | (types[1:] != types[:-1]) | opens[1:] | closes[:-1]
        edges = tf.concat([[True], parted, [True]], axis=0)[: tf.size(types) + 1]
        firsts, lasts = (tf.where((types >= 0) & each)[:, 0] for each in (edges[:-1], edges[1:]))
        names = tf.constant([json.dumps(name) for name in self._types], tf.string)
        name, (start, end) = tf.gather(names, tf.gather(types, firsts)), tf.unstack(offsets, 2, 1)
        start, end = tf.as_string(tf.gather(start, firsts)), tf.as_string(tf.gather(end, lasts))
        records = tf.strings.join(['{"type": ', name, ', "start": ', start, ', "end": ', end, "}"])
        joined = tf.strings.unsorted_segment_join(
            records, tf.gather(rows, firsts), tags.nrows(), ", "
        )
        return "[" + joined + "]"


def _parsed(tag: str) -> tuple[str, str | None]:
    return ("O", None) if tag in OUTSIDE else role_and_type(tag) or ("I", tag)
