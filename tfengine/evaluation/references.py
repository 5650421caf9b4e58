"""What the references say about how generated text should be scored."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import sacrebleu

from tfengine.data.examples import Examples

_SAMPLE_SIZE = 2000
_BLEU_ORDER = 4
# Scripts that put no space between words, by the first word of a character's Unicode name.
_CHINESE = "CJK"
_OTHER_UNSPACED = ("HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def sample_references(examples: Examples, field: str) -> list[str]:
    """Returns the texts of a field that are not blank, from evenly spaced examples."""
    indices = np.unique(np.linspace(0, len(examples) - 1, _SAMPLE_SIZE).astype(int))
    texts = (examples.text(index, field) for index in indices.tolist())
    return [text for text in texts if text.strip()]


def bleu_tokenizer(references: Sequence[str]) -> str:
    """Names the sacreBLEU tokenizer for these references, among those that need no extras."""
    scripts = Counter[str]()
    for character, count in Counter("".join(references)).items():
        if character.isalpha():
            scripts[unicodedata.name(character, "").partition(" ")[0]] += count
    others = sum(scripts[name] for name in _OTHER_UNSPACED)
    unspaced = scripts[_CHINESE] + others
    # A Chinese character says as much as several letters, so a tenth is a good part of a text.
    if unspaced <= scripts.total() / 10:
        return "13a"
    return "char" if others > unspaced / 10 else "zh"


def suit_bleu(references: Sequence[str], tokenize: str | None) -> bool:
    """Whether most references hold an n-gram of every order that BLEU counts."""
    name = tokenize if tokenize in ("none", "char", "intl") else bleu_tokenizer(references)
    split = sacrebleu.BLEU(tokenize=name).tokenizer
    long = sum(len(split(text).split()) >= _BLEU_ORDER for text in references)
    return 2 * long >= len(references)
