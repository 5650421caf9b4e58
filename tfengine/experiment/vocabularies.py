"""Which vocabulary serves which field of which task."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.filtering import nothing_left
from tfengine.data.reading import Splits
from tfengine.data.vocabulary import sources
from tfengine.data.vocabulary.base import TokenizerOptions, Vocabulary
from tfengine.experiment.config.schema import Config
from tfengine.storage import atomic
from tfengine.storage.checkpoints import Checkpoint


@dataclass
class _Use:
    options: TokenizerOptions
    key: str
    fields: list[tuple[str, str]] = field(default_factory=list)  # a task and one of its fields


class Vocabularies:
    def __init__(self, config: Config, by_name: Mapping[str, Vocabulary]) -> None:
        self._uses = _uses_in(config)
        self.by_name = by_name

    @classmethod
    def learn(cls, config: Config, splits: Mapping[str, Splits]) -> Self:
        """From the training data of every task that uses each, unless a file supplies it."""
        by_name = {}
        for name, use in _uses_in(config).items():
            if use.options.vocabulary is not None:
                by_name[name] = sources.read_supplied(use.options, use.options.vocabulary, use.key)
            else:
                texts = [text for task, f in use.fields for text in _texts(splits[task], f)]
                by_name[name] = sources.learn(use.options, texts, use.key)
        return cls(config, by_name)

    @classmethod
    def load(cls, config: Config, folder: Path, checkpoint: Checkpoint) -> Self:
        """Refuses any but those that the checkpoint was trained with."""
        by_name = {
            name: sources.read_stored(use.options, sources.stored_path(use.options, folder, name))
            for name, use in _uses_in(config).items()
        }
        loaded = cls(config, by_name)
        loaded.check(folder, checkpoint)
        return loaded

    def check(self, folder: Path, checkpoint: Checkpoint) -> None:
        for name, vocabulary in self.by_name.items():
            if vocabulary.fingerprint != checkpoint.state["vocabularies"].get(name):
                path = sources.stored_path(self._uses[name].options, folder, name)
                raise _changed(path, checkpoint, "Restore the file from a copy")

    def check_supplied(self, checkpoint: Checkpoint) -> None:
        """The run has its own copies, so a supplied file may go, though it may not change."""
        for name, use in self._uses.items():
            path = use.options.vocabulary
            if path is not None and not path.exists():
                log.info(f"{path} is gone; the run uses its own copy of that vocabulary.")
            elif path is not None:
                supplied = sources.read_supplied(use.options, path, use.key)
                if supplied.fingerprint != self.by_name[name].fingerprint:
                    raise _changed(path, checkpoint, f"Restore the file or {use.key}.vocabulary")

    def store(self, folder: Path) -> None:
        atomic.remove(folder)
        with atomic.staged_directory(folder) as staging:
            for name, vocabulary in self.by_name.items():
                path = sources.stored_path(self._uses[name].options, staging, name)
                path.write_bytes(vocabulary.content)

    def of_task(self, task: str) -> dict[str, Vocabulary]:
        """By field."""
        return {
            field: self.by_name[name]
            for name, use in self._uses.items()
            for user, field in use.fields
            if user == task
        }

    def kind(self, name: str) -> str:
        return self._uses[name].options.type

    def fingerprints(self) -> dict[str, str]:
        return {name: vocabulary.fingerprint for name, vocabulary in self.by_name.items()}


def _uses_in(config: Config) -> dict[str, _Use]:
    uses: dict[str, _Use] = {}
    for task, options in config.all_tasks.items():
        recipe, data, key = config.recipe(task), options.data, f"{config.prefix(task)}data"
        for name in recipe.text_fields:
            if data.tokenizers:
                use = _Use(data.tokenizers[name], f"{key}.tokenizers.{name}")
            else:
                use = _Use(data.tokenizer or TokenizerOptions(), f"{key}.tokenizer")
            known = uses.setdefault(_vocabulary_name(config, task, name), use)
            if known.options != use.options:
                raise UsageError(
                    f"{use.key} differs from {known.key}, but the two tasks share that "
                    "vocabulary. Remove one of them."
                )
            known.fields.append((task, name))
    return uses


def _vocabulary_name(config: Config, task: str, field: str) -> str:
    """A head has its own outputs. Whatever feeds the shared layers shares their vocabulary."""
    options, first = config.all_tasks[task], config.first_task
    if options.head is not None and field not in config.recipe(task).inputs:
        return f"{task}.{field}" if options.data.tokenizers else "shared"
    if not config.all_tasks[first].data.tokenizers:
        return "shared"
    return config.recipe(first).inputs[0] if options.head is not None else field


def _texts(splits: Splits, field: str) -> list[str]:
    examples = splits.train
    whole = np.flatnonzero(~examples.blank())
    if not len(whole):
        raise nothing_left(splits.key, len(examples), len(examples), splits.options.max_length)
    return [examples.texts[field][index] for index in whole.tolist()]


def _changed(path: Path, checkpoint: Checkpoint, fix: str) -> UsageError:
    return UsageError(
        f"The vocabulary {path} is not the one that {checkpoint.path} was trained with, so its "
        f"ids would mean other tokens. {fix}, or train in a new --model_dir."
    )
