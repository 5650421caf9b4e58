"""Pre-tokenizers, which split text into the words that a model sees."""

import tensorflow as tf

from tfengine.data.tokenizers.pretrained import charsets, ragged, strings
from tfengine.data.tokenizers.pretrained.charsets import SPACE
from tfengine.data.tokenizers.pretrained.components import (
    Component,
    Unsupported,
    prepend_scheme,
    refuse_options,
)
from tfengine.data.tokenizers.pretrained.strings import CUT

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# RE2 has no lookahead. All it does here is to cut before one of these, if it ends a run of spaces.
_LAST_SPACES = {_GPT2: SPACE, _LLAMA3: charsets.SPACE_IN_LINE}


def pre_tokenize(
    steps: list[Component], texts: tf.Tensor, is_first: tf.Tensor, prefix_space: bool
) -> tf.RaggedTensor:
    """Splits each text into words, none of them empty.

    `is_first` marks the texts that follow no added token. `prefix_space` forces ByteLevel's.
    """
    for index, step in enumerate(steps):  # Until the end, a CUT stands between a text's words.
        match step["type"]:
            case "WhitespaceSplit":
                texts = tf.strings.regex_replace(texts, f"[{SPACE}]+", CUT)
            case "BertPreTokenizer":
                texts = tf.strings.regex_replace(texts, f"[{SPACE}]+", CUT)
                texts = strings.isolated(texts, f"[{charsets.punctuation()}]")
            case "Digits":
                repeat = "" if step["individual_digits"] else "+"
                texts = strings.isolated(texts, f"[{charsets.NUMERIC}]{repeat}")
            case "Metaspace":
                if prepend_scheme(step) == "first" and index > 0:
                    raise Unsupported("the prepend_scheme first after another pre-tokenizer")
                texts = _metaspace(step, texts, is_first)
            case "Split":
                refuse_options(step, "Split", "invert")
                if step["behavior"] != "Isolated":
                    raise Unsupported(f"Split with the behavior {step['behavior']}")
                if step["pattern"].get("Regex") not in _LAST_SPACES:
                    raise Unsupported("Split with a pattern other than GPT-2's or Llama 3's")
                texts = _split(texts, step["pattern"]["Regex"])
            case "ByteLevel":
                if index < len(steps) - 1:
                    raise Unsupported("a pre-tokenizer after ByteLevel")
                if prefix_space or step["add_prefix_space"]:
                    texts = _prefixed(texts, " ")
                if step.get("use_regex", True):
                    texts = _split(texts, _GPT2)
            case other:
                raise Unsupported(f"the pre-tokenizer {other}")
    words = strings.cut(texts)
    return ragged.kept(words, words.values != "")


def _metaspace(step: Component, texts: tf.Tensor, is_first: tf.Tensor) -> tf.Tensor:
    mark, scheme = step["replacement"], prepend_scheme(step)
    texts = strings.replace(texts, " ", mark)
    if scheme != "never":
        texts = tf.where(is_first | (scheme == "always"), _prefixed(texts, mark), texts)
    if step.get("split", True):
        texts = tf.strings.regex_replace(texts, strings.literal(mark), CUT + rb"\0")
    return texts


def _prefixed(texts: tf.Tensor, prefix: str) -> tf.Tensor:
    """Makes each word start with `prefix`."""
    words = strings.cut(texts)
    start = tf.strings.substr(words.values, 0, len(prefix.encode()))
    prefixes = tf.where((start == prefix) | (start == ""), CUT, CUT + prefix.encode())
    return strings.joined(words.with_values(prefixes + words.values))


def _split(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    texts = tf.strings.regex_replace(texts, f"[{_LAST_SPACES[pattern]}][^{SPACE}]", CUT + rb"\0")
    pattern = pattern.replace(r"\s+(?!\S)|", "")
    for name, members in ((r"\p{L}", charsets.LETTER), (r"\p{N}", charsets.NUMBER), (r"\s", SPACE)):
        for repeat in "+*{":  # A class that is repeated stands alone, and the others in brackets.
            pattern = pattern.replace(name + repeat, f"[{name}]{repeat}")
        pattern = pattern.replace(name, members)
    return tf.strings.regex_replace(texts, pattern, rb"\0" + CUT)
