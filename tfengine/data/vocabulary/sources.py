"""Where a vocabulary comes from: the training data, a user's file, or a run directory."""

import re
from collections.abc import Sequence
from pathlib import Path

from tfengine.core.errors import UsageError
from tfengine.core.spec import RESERVED_IDS
from tfengine.data.files.lines import read_lines
from tfengine.data.vocabulary.base import TokenizerOptions, Vocabulary
from tfengine.data.vocabulary.pieces import Pieces
from tfengine.data.vocabulary.tokens import Characters, TokenList, Words

_TOKEN_LISTS: dict[str, type[TokenList]] = {"words": Words, "characters": Characters}


def learn(options: TokenizerOptions, texts: Sequence[str], key: str) -> Vocabulary:
    if options.size is not None and options.size <= RESERVED_IDS:
        raise UsageError(f"{key}.size counts the {RESERVED_IDS} reserved ids too. Raise it.")
    if options.type in _TOKEN_LISTS:
        return _TOKEN_LISTS[options.type].learn(texts, options.size)
    return Pieces.learn(texts, options.size, options.algorithm, key)


def read_supplied(options: TokenizerOptions, path: Path, key: str) -> Vocabulary:
    if options.type in _TOKEN_LISTS:
        lines = read_lines(path, options.encoding, f"{key}.encoding")
        return _TOKEN_LISTS[options.type].parse(lines, str(path))
    return Pieces(_content_of(path, f"Correct {key}.vocabulary."), str(path))


def stored_path(options: TokenizerOptions, folder: Path, name: str) -> Path:
    return folder / (name + _TOKEN_LISTS.get(options.type, Pieces).suffix)


def read_stored(options: TokenizerOptions, path: Path) -> Vocabulary:
    content = _content_of(path, "Restore it from a copy of the run.")
    if options.type in _TOKEN_LISTS:
        lines = re.split(r"\r?\n", content.decode("utf-8-sig", "replace"))
        return _TOKEN_LISTS[options.type].parse(lines, str(path))
    return Pieces(content, str(path))


def _content_of(path: Path, fix: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Could not read the vocabulary {path}: {error.strerror}. {fix}") from None
