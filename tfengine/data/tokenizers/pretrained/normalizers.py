"""Normalizers, which rewrite text before it is split."""

import functools

import tensorflow as tf

from tfengine.data.tokenizers.pretrained import charsets, ragged, strings
from tfengine.data.tokenizers.pretrained.components import Component, TextMap, Unsupported
from tfengine.data.tokenizers.pretrained.precompiled import Precompiled

# Oniguruma and RE2 read these alike.
_PLAIN_PATTERNS = (" {2,}", " +")


def normalizer(step: Component) -> TextMap:
    match step["type"]:
        case "BertNormalizer":
            return BertNormalizer(step)
        case "Precompiled":
            return Precompiled(step["precompiled_charsmap"])
        case "Prepend":
            return lambda texts: tf.where(texts == "", texts, step["prepend"] + texts)
        case "Replace":
            pattern = strings.literal(step["pattern"].get("String", ""))
            if not pattern and (pattern := step["pattern"].get("Regex")) not in _PLAIN_PATTERNS:
                raise Unsupported(f"Replace with the pattern {step['pattern']}")
            return lambda texts: strings.replace(texts, pattern, step["content"])
        case "Strip":
            spaces = f"[{charsets.SPACE}]+"
            left = rf"\A{spaces}" if step["strip_left"] else r"\A"
            right = rf"{spaces}\z" if step["strip_right"] else r"\A"
            return lambda texts: strings.replace(strings.replace(texts, left, ""), right, "")
        case other:
            raise Unsupported(f"the normalizer {other}")


class BertNormalizer(tf.Module):
    def __init__(self, step: Component) -> None:
        super().__init__()
        self._cleans, self._pads_chinese = step["clean_text"], step["handle_chinese_chars"]
        self._lowers, strips = step["lowercase"], step.get("strip_accents")
        self._strips_accents = self._lowers if strips is None else strips
        if self._strips_accents:
            self._decompositions = strings.table(charsets.decompositions(), strings.CUT)
            self._classes = strings.table(charsets.combining_classes(), 0)
        if self._lowers:
            self._lower_case = strings.table(charsets.lower_case(), strings.CUT)

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        if self._cleans:
            texts = strings.replace(texts, f"[{charsets.unprintable()}]", "")
            texts = strings.replace(texts, f"[{charsets.SPACE}]", " ")
        if self._pads_chinese:
            texts = tf.strings.regex_replace(texts, f"[{charsets.CHINESE}]", r" \0 ")
        if self._strips_accents:
            texts = strings.map_matches(texts, r"[^\x00-\x7f]+", self._without_accents)
        if self._lowers:  # One character at a time, so there is no final sigma.
            lower = functools.partial(strings.translated, self._lower_case)
            texts = strings.map_matches(tf.strings.lower(texts), r"[^\x00-\x7f]+", lower)
        return texts

    def _without_accents(self, texts: tf.Tensor) -> tf.Tensor:
        """Drops the nonspacing marks from NFD, whose order shows in the marks that stay."""
        parts = strings.characters(strings.translated(self._decompositions, texts))
        classes = tf.cast(self._classes.lookup(parts.values), tf.int64)
        starts = (classes == 0) | (ragged.positions(parts) == 0)
        order = tf.argsort(tf.cumsum(tf.cast(starts, tf.int64)) * 256 + classes, stable=True)
        texts = strings.joined(parts.with_values(tf.gather(parts.values, order)))
        return strings.replace(texts, f"[{charsets.nonspacing_marks()}]", "")
