"""Word vectors in the text formats of GloVe, word2vec and fastText."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfengine.core.errors import UsageError
from tfengine.data.readers.lines import SURROGATE, read_lines
from tfengine.data.tokenizers.base import VectorOptions

_HEADER = re.compile(r"(\d{1,12}) +(\d{1,6})")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?|nan|inf")
# word2vec cuts a word at a number of bytes: 58 when it makes phrases, and otherwise 98.
_SHORTEST_CUT_BYTES = 48
_CUT_CHARACTER = re.compile("[^\udc80-\udcff]+[\udcc2-\udcf4][\udc80-\udcbf]{0,2}")
_FORMAT = "Each line is a word and its numbers, with spaces between them."


class _Entry(NamedTuple):
    place: str
    word: str
    numbers: str
    width: int


class Vectors(NamedTuple):
    positions: np.ndarray  # of the words that have one
    values: np.ndarray  # float32 [positions, width]


def first_words(options: VectorOptions, key: str) -> list[str]:
    return [each.word for each in itertools.islice(_entries(options, key), options.extra_words)]


def read_vectors(options: VectorOptions, key: str, words: Sequence[str]) -> Vectors:
    """A word that the file lacks takes the first vector whose word differs only in case."""
    exact, folded = set(words), set(map(_folded, words))
    by_word: dict[str, np.ndarray] = {}
    by_folded: dict[str, np.ndarray] = {}
    for entry in _entries(options, key):
        word, lower = entry.word, _folded(entry.word)
        if (word in exact and word not in by_word) or (lower in folded and lower not in by_folded):
            vector = _vector_of(entry)
            by_word.setdefault(word, vector)
            by_folded.setdefault(lower, vector)
    found = {
        position: by_word.get(word, by_folded[_folded(word)])
        for position, word in enumerate(words)
        if _folded(word) in by_folded
    }
    if not found:
        raise UsageError(
            f"{options.file} has a vector for none of the {len(words):,} words of the vocabulary. "
            f"Set {key} to vectors of this language. {_FORMAT}"
        )
    return Vectors(np.array(list(found)), np.stack(list(found.values())))


def _folded(word: str) -> str:
    """Merges the spellings that a tokenizer may have merged in the vocabulary."""
    word = word.casefold().replace("\u0131", "i").replace("i\u0307", "i")
    return unicodedata.normalize("NFC", word)


def _entries(options: VectorOptions, key: str) -> Iterator[_Entry]:
    """Only counts each line's numbers, since most of a file's words are not wanted."""
    promised, width, count = None, 0, 0
    for number, line in enumerate(_lines(options, key), start=1):
        line, place = line.replace("\t", " ").strip(" "), f"{options.file}:{number}"
        if "  " in line:
            line = re.sub(" +", " ", line)
        if not line.strip():
            continue
        if not width and (header := _HEADER.fullmatch(line)):
            promised, width = int(header[1]), int(header[2])
            continue
        width = width or sum(
            1 for _ in itertools.takewhile(_NUMBER.fullmatch, line.split(" ")[:0:-1])
        )
        if not width:
            raise UsageError(f"{place}: this line does not end in numbers. {_FORMAT}")
        # A few of GloVe's words hold spaces.
        *word, numbers = line.split(" ", max(0, line.count(" ") - width + 1))
        if not word or (len(word) > 1 and all(map(_NUMBER.fullmatch, word[1:]))):
            raise UsageError(
                f"{place}: {line.count(' ')} numbers, where the file began with {width}. {_FORMAT} "
                "If this is the last line, the file is cut off: copy or download it again."
            )
        count += 1
        entry = _Entry(place, " ".join(word), numbers, width)
        if not _is_cut(entry, key):
            yield entry
    if promised not in (None, count):
        raise UsageError(
            f"{options.file} has {count:,} vectors, and its first line announces {promised:,}. "
            "Copy or download it again, or if you have shortened it, delete that line."
        )


def _lines(options: VectorOptions, key: str) -> Iterator[str]:
    if options.file.name.removesuffix(".gz").endswith(".bin"):
        raise UsageError(
            f"{options.file} is in a binary format. Save it as text, as gensim's "
            f"save_word2vec_format(binary=False) does, and set {key} to that."
        )
    return read_lines(options.file, options.encoding, f"{key}.encoding", "surrogateescape")


def _is_cut(entry: _Entry, key: str) -> bool:
    """Says whether the word ends in part of a character. No text has such a word."""
    if not SURROGATE.search(entry.word):
        return False
    size = len(entry.word.encode(errors="surrogateescape"))
    if size >= _SHORTEST_CUT_BYTES and _CUT_CHARACTER.fullmatch(entry.word):
        return True
    raise UsageError(
        f"{entry.place}: this word is not valid UTF-8. Save the file as UTF-8, or set "
        f"{key}.encoding to its encoding."
    )


def _vector_of(entry: _Entry) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(entry.numbers.replace(",", ".").split(" "), np.float32)
    except ValueError:
        vector = np.array([np.nan])
    if not np.isfinite(vector).all():
        raise UsageError(
            f"{entry.place}: the vector of {entry.word[:40]!r} is not {entry.width} finite "
            "numbers. Mend the line or delete it."
        )
    return vector
