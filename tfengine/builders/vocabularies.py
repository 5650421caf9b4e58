"""Which vocabulary, or set of labels, serves which field of which task."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.examples import Examples
from tfengine.data.filtering import nothing_left
from tfengine.data.splits import Splits
from tfengine.data.tokenizers.base import Tokenizer, TokenizerOptions, Vocabulary
from tfengine.data.tokenizers.coverage import miswritten, unknown_share
from tfengine.data.tokenizers.pieces import SentencePieceTokenizer
from tfengine.data.tokenizers.sources import VocabularySource
from tfengine.storage import atomic
from tfengine.storage.checkpoints import Checkpoint
from tfengine.tasks.task import Task

_TEXTS_WORTH_A_NOTICE = 200_000
_TEXTS_TRIED = 2_000
_UNKNOWN_SHARE_REFUSED = 0.8
_SHARE_WORTH_A_WARNING = 0.25


@dataclass
class _Use:
    source: VocabularySource
    fields: list[tuple[str, str]] = field(default_factory=list)  # a task and one of its fields


class Vocabularies:
    def __init__(self, config: Config, by_name: Mapping[str, Vocabulary]) -> None:
        self.uses = _uses_in(config)
        self.by_name = by_name

    @classmethod
    def learn(
        cls,
        config: Config,
        splits: Mapping[str, Splits],
        known: Mapping[str, Vocabulary],
        published: Tokenizer | None = None,
    ) -> Self:
        """Learns each vocabulary that is not known, from the data of every task that uses it."""
        whole = functools.cache(lambda task: _whole(splits[task]))
        by_name = {}
        for name, use in _uses_in(config).items():
            given = known.get(name) or use.source.supplied()
            if given is None and use.source.tokenizer.type == "pretrained":
                given = published
            for task, text_field in use.fields:
                if isinstance(given, Tokenizer):
                    _check_suits(config, task, text_field, whole(task), given, name in known)
            by_name[name] = given or _learnt(config, use, splits, whole)
        return cls(config, by_name)

    @classmethod
    def load(cls, config: Config, folder: Path, checkpoint: Checkpoint) -> Self:
        """Loads the config's vocabularies that the checkpoint has. Refuses any that has changed."""
        by_name = {
            name: use.source.stored(folder, name)
            for name, use in _uses_in(config).items()
            if name in checkpoint.state.vocabularies
        }
        loaded = cls(config, by_name)
        loaded.check(folder, checkpoint)
        return loaded

    def check(self, folder: Path, checkpoint: Checkpoint) -> None:
        for name, vocabulary in self.by_name.items():
            if vocabulary.fingerprint != checkpoint.state.vocabularies.get(name):
                path = self.uses[name].source.stored_path(folder, name)
                raise _changed(path, checkpoint, "Restore the file from a copy")

    def check_supplied(self, checkpoint: Checkpoint) -> None:
        """The run has its own copies, so a supplied file may go, though it may not change."""
        for name, vocabulary in self.by_name.items():
            source = self.uses[name].source
            path = source.tokenizer.vocabulary
            if path is not None and not path.exists():
                log.info(f"{path} is gone; the run uses its own copy of that vocabulary.")
            elif path and (source.supplied() or vocabulary).fingerprint != vocabulary.fingerprint:
                raise _changed(path, checkpoint, f"Restore the file or {source.key}.vocabulary")

    def store(self, folder: Path) -> None:
        atomic.remove(folder)
        with atomic.staged_directory(folder) as staging:
            for name, vocabulary in self.by_name.items():
                self.uses[name].source.stored_path(staging, name).write_bytes(vocabulary.content)

    def of_task(self, task: str) -> dict[str, Any]:
        """Returns a task's vocabularies by field."""
        return {
            field: self.by_name[name]
            for name, use in self.uses.items()
            for user, field in use.fields
            if user == task
        }

    def describe(self) -> list[str]:
        sizes = {name: vocabulary.size for name, vocabulary in self.by_name.items()}
        return [f"{name}: {use.source.describe(sizes[name])}" for name, use in self.uses.items()]

    def fingerprints(self) -> dict[str, str]:
        return {name: vocabulary.fingerprint for name, vocabulary in self.by_name.items()}


def _uses_in(config: Config) -> dict[str, _Use]:
    uses: dict[str, _Use] = {}
    generates = any(config.task(task).target_kind == "text" for task in config.all_tasks)
    for task, options in config.all_tasks.items():
        data, key = options.data, f"{config.prefix(task)}data"
        for name, kind in config.task(task).kinds.items():
            if kind != "text":
                source = VocabularySource(kind, f"{key}.train.{name}", TokenizerOptions())
            elif data.tokenizers:
                source = VocabularySource(
                    kind, f"{key}.tokenizers.{name}", data.tokenizers[name], generates
                )
            else:
                tokenizer = data.tokenizer or TokenizerOptions()
                source = VocabularySource(kind, f"{key}.tokenizer", tokenizer, generates)
            use = uses.setdefault(_name_of(config, task, name), _Use(source))
            if use.source.tokenizer != source.tokenizer:
                raise UsageError(
                    f"{source.key} differs from {use.source.key}, but the two tasks share that "
                    "vocabulary. Remove one of them."
                )
            use.fields.append((task, name))
    return uses


def _name_of(config: Config, name: str, field: str) -> str:
    """A head has its own outputs. Whatever feeds the shared layers shares their vocabulary."""
    options, task = config.all_tasks[name], config.task(name)
    first, is_text = config.all_tasks[config.first_task], field in task.text_fields
    if options.head is not None and field == task.target:
        shares = is_text and not options.data.tokenizers and not first.data.tokenizers
        return "shared" if shares else f"{name}.{field}"
    if is_text and not first.data.tokenizers:
        return "shared"
    return config.task(config.first_task).inputs[0] if is_text and options.head else field


def _learnt(
    config: Config, use: _Use, splits: Mapping[str, Splits], whole: Callable[[str], Examples]
) -> Vocabulary:
    corpora = [(config.task(task), whole(task), name) for task, name in use.fields]
    key = [[repr(config.task(t)), splits[t].train.fingerprint, name] for t, name in use.fields]
    texts = _Texts(corpora, use.source.key)
    return use.source.learn([corpus[1:] for corpus in corpora], texts, key)


@dataclass
class _Texts:
    """Streamed anew on each pass, and not at all if the cache has the vocabulary."""

    corpora: list[tuple[Task, Examples, str]]
    key: str
    has_begun: bool = False

    def __iter__(self) -> Iterator[str]:
        count = sum(len(examples) for _, examples, _ in self.corpora)
        if count >= _TEXTS_WORTH_A_NOTICE and not self.has_begun:
            log.info(f"Learning {self.key} from {count:,} texts.")
        self.has_begun = True
        for task, examples, name in self.corpora:
            yield from task.texts_to_learn(examples, name)


def _check_suits(
    config: Config,
    task_name: str,
    name: str,
    examples: Examples,
    vocabulary: Tokenizer,
    is_inherited: bool,
) -> None:
    """Tries an inherited or supplied vocabulary on a sample of one field's training data."""
    task, key = config.task(task_name), f"{config.prefix(task_name)}data.train.{name}"
    rows = np.linspace(0, len(examples) - 1, min(len(examples), _TEXTS_TRIED)).astype(np.int64)
    texts = list(task.texts_to_learn(examples.select(rows), name))
    subject = "The vocabulary of init_from" if is_inherited else "The supplied vocabulary"
    fix = "One that is learnt from this data would suit it better."
    if config.pretrained:
        subject, fix = f"The tokenizer of {config.pretrained.name}", "Choose a model for such text."
    share = unknown_share(vocabulary, texts)
    lack = f"{subject} has no token for {share:.0%} of the letters and digits in {key}."
    if is_inherited and share >= _UNKNOWN_SHARE_REFUSED:
        raise UsageError(
            f"{lack} Start from a run that was trained on text like this, or remove init_from to "
            "learn a new vocabulary."
        )
    writes_pieces = isinstance(vocabulary, SentencePieceTokenizer) and name == task.target
    if share >= _SHARE_WORTH_A_WARNING:
        log.warning(f"{lack} {fix}")
    elif writes_pieces and (changed := miswritten(vocabulary, texts)):
        log.warning(
            f"{subject} cannot write {len(changed):,} of {len(texts):,} texts tried from "
            f"{key}: {changed[0][0][:80]!r} comes back as {changed[0][1][:80]!r}. One that is "
            "learnt from this data can write them all."
        )


def _whole(splits: Splits) -> Examples:
    examples = splits.train
    whole = np.flatnonzero(~examples.blank)
    if not len(whole):
        raise nothing_left(splits.key, len(examples), len(examples), splits.options.max_length)
    return examples if len(whole) == len(examples) else examples.select(whole)


def _changed(path: Path, checkpoint: Checkpoint, fix: str) -> UsageError:
    return UsageError(
        f"The vocabulary {path} is not the one that {checkpoint.path} was trained with, so its "
        f"ids would mean other tokens. {fix}, or train in a new --model_dir."
    )
