"""Where a vocabulary comes from: the training data, a user's file, or a run directory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfengine.core.arrays import IN_MEMORY, Arrays
from tfengine.core.errors import UsageError
from tfengine.core.spec import RESERVED_IDS
from tfengine.data.examples import Examples
from tfengine.data.readers.label_sets import names_in
from tfengine.data.readers.lines import read_lines
from tfengine.data.signals.cells import signal_of
from tfengine.data.signals.files import SignalFile
from tfengine.data.tokenizers.base import TokenizerOptions, Vocabulary
from tfengine.data.tokenizers.cleaning import Cleaning
from tfengine.data.tokenizers.labels import AudioFrames, FeatureCount, Labels
from tfengine.data.tokenizers.pieces import SentencePieceTokenizer
from tfengine.data.tokenizers.published import PretrainedTokenizer
from tfengine.data.tokenizers.tokens import CharacterTokenizer, ListTokenizer, WordTokenizer
from tfengine.data.tokenizers.vectors import first_words

_TOKEN_LISTS: dict[str, type[ListTokenizer]] = {
    "words": WordTokenizer,
    "characters": CharacterTokenizer,
}


@dataclass(frozen=True)
class VocabularySource:
    kind: str  # text, labels, label sets, tags or features
    key: str
    tokenizer: TokenizerOptions  # for text
    generates: bool = True  # whether any task of the run writes text

    def learn(
        self, fields: Sequence[tuple[Examples, str]], texts: Iterable[str], key: Any
    ) -> Vocabulary:
        """Learns a vocabulary from the fields' `texts`, or finds it in the cache under `key`."""
        options, learnt = self.tokenizer, None

        def build() -> Iterator[Arrays]:
            nonlocal learnt
            learnt = self._learnt(fields, texts)
            yield {"content": np.frombuffer(learnt.content, np.uint8)}

        stores = (examples.store for examples, _ in fields if examples.store is not IN_MEMORY)
        settings = options.model_dump(exclude={"vectors", "vocabulary", "encoding"})
        key = [self.kind, settings, self.generates, key]
        stored = next(stores, IN_MEMORY).fetch("vocabulary", key, build)
        vocabulary = learnt or self._parsed(stored["content"].tobytes(), self.key)
        if (
            isinstance(vocabulary, ListTokenizer)
            and options.vectors
            and options.vectors.extra_words
        ):
            return vocabulary.with_tokens(first_words(options.vectors, f"{self.key}.vectors"))
        return vocabulary

    def _learnt(self, fields: Sequence[tuple[Examples, str]], texts: Iterable[str]) -> Vocabulary:
        if self.kind == "features":
            return _feature_count(*fields[0])
        if self.kind == "labels":
            return Labels.learn(map(str.strip, texts))
        if self.kind == "label sets":
            labels = Labels.learn(name for text in texts for name in names_in(text))
            if not labels.size:
                raise UsageError(f"No example of {self.key} has a label. Check the column.")
            return labels
        if self.kind == "tags":
            return Labels.learn(tag for text in texts for tag in text.split())
        options = self.tokenizer
        if options.size is not None and options.size <= RESERVED_IDS:
            raise UsageError(f"{self.key}.size counts the {RESERVED_IDS} reserved ids. Raise it.")
        if options.type in _TOKEN_LISTS:
            return _TOKEN_LISTS[options.type].learn(texts, options.size, self._cleaning)
        return SentencePieceTokenizer.learn(
            texts, options.size, options.algorithm, self.key, self._cleaning
        )

    def supplied(self) -> Vocabulary | None:
        options, path = self.tokenizer, self.tokenizer.vocabulary
        if path is None:
            return None
        if options.type in _TOKEN_LISTS:
            lines = read_lines(path, options.encoding, f"{self.key}.encoding")
            return _TOKEN_LISTS[options.type].parse(lines, str(path), self._cleaning)
        content = _content_of(path, f"Correct {self.key}.vocabulary.")
        return SentencePieceTokenizer(content, str(path), self._cleaning)

    def stored_path(self, folder: Path, name: str) -> Path:
        kinds = {"sentencepiece": SentencePieceTokenizer, "pretrained": PretrainedTokenizer}
        kind: Any = (
            {**_TOKEN_LISTS, **kinds}[self.tokenizer.type] if self.kind == "text" else Labels
        )
        return folder / (name + kind.suffix)

    def stored(self, folder: Path, name: str) -> Vocabulary:
        path = self.stored_path(folder, name)
        return self._parsed(_content_of(path, "Restore it from a copy of the run."), str(path))

    def _parsed(self, content: bytes, name: str) -> Vocabulary:
        if self.kind != "text":
            return (FeatureCount if self.kind == "features" else Labels).parse(content, name)
        if self.tokenizer.type == "pretrained":
            return PretrainedTokenizer.parse(content, name)
        if self.tokenizer.type in _TOKEN_LISTS:
            lines = re.split(r"\r?\n", content.decode("utf-8-sig", "replace"))
            return _TOKEN_LISTS[self.tokenizer.type].parse(lines, name, self._cleaning)
        return SentencePieceTokenizer(content, name, self._cleaning)

    @property
    def _cleaning(self) -> Cleaning:
        options = self.tokenizer
        fold = options.normalize and not self.generates
        return Cleaning(options.lowercase, options.split_punctuation, options.normalize, fold)

    def describe(self, size: int) -> str:
        unit = f"ids ({self.tokenizer.type})" if self.kind == "text" else "classes"
        return f"{size:,} {'at each step' if self.kind == 'features' else unit}"


def _feature_count(examples: Examples, name: str) -> FeatureCount:
    """The first example that is not empty decides."""
    signals = (signal_of(examples, name, index) for index in range(len(examples)))
    first = next(filter(len, signals), np.zeros([0, 1]))
    if isinstance(first, SignalFile):
        return AudioFrames() if first.is_audio else FeatureCount(first.width)
    return FeatureCount(first.shape[1])


def _content_of(path: Path, fix: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Could not read the vocabulary {path}: {error.strerror}. {fix}") from None
