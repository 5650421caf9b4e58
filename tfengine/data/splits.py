"""Reads the training and dev examples that a `data` section names."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfengine.core.arrays import IN_MEMORY, Arrays, Store
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.imports import Importer
from tfengine.data import classes
from tfengine.data.cache.loading import load_split
from tfengine.data.examples import Examples
from tfengine.data.held_out import held_out
from tfengine.data.options import UNNAMED_DEV, DataOptions, HeldOut, TrainSplit
from tfengine.data.readers.datasets import DatasetOptions, read_cmudict
from tfengine.data.readers.frames import TableExamples
from tfengine.data.readers.in_memory import FEATURES, GivenOptions, Stream, StreamOptions
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.regeneration import RegenerateOptions, Regenerator
from tfengine.data.schema import WEIGHT
from tfengine.data.signals.cells import with_files


@dataclass
class Splits:
    """Reads each split when it is first needed, so that a watcher needs no training files."""

    options: DataOptions
    fields: Sequence[str]
    key: str
    seed: int
    importer: Importer = field(default_factory=Importer)
    given: Mapping[str, Examples] = field(default_factory=dict)  # by fingerprint
    derive: Callable[[Examples], Examples] = lambda examples: examples  # adds further fields
    # Makes examples of a split, given the training data and the split's key.
    pair: Callable[[Examples, Examples, str], Examples] | None = None
    store: Store = IN_MEMORY
    target: str | None = None  # The other fields are the inputs.
    first_epoch: int = 1  # the one that `train` is for, if the data changes

    @functools.cached_property
    def train(self) -> Examples:
        return self._paired(self._kept, "train")

    @functools.cached_property
    def dev(self) -> dict[str, Examples]:
        if isinstance(self.options.dev, HeldOut):
            return {
                UNNAMED_DEV: self._paired(self._all.select(np.flatnonzero(self._held_out)), "dev")
            }
        sets = {}
        for name, split in self.options.dev_splits().items():
            key = f"dev.{name}" if name else "dev"
            sets[name or UNNAMED_DEV] = self._paired(self._read(split, f"{self.key}.{key}"), key)
        return sets

    def dev_to_score(self, known: Sequence[str] | None) -> dict[str, Examples]:
        """Gives the dev sets for a model that has the `known` classes, if it has any."""
        sets = dict(self.dev)
        for name, split in self.options.dev_splits().items():
            if known is not None and (field := self._class_field(split)):
                key, name = f"{self.key}.dev" + (f".{name}" if name else ""), name or UNNAMED_DEV
                sets[name] = classes.to_score(sets[name], field, known, key)
        return sets

    def renewed(self, epoch: int) -> Examples | None:
        """Reads an epoch's examples if the data changes, or returns None to keep the last ones."""
        examples = None
        if epoch != self.first_epoch and self._regenerator.files_are_ready():
            examples = self._read(self.options.train, f"{self.key}.train", epoch)
            examples = examples.select(np.arange(len(examples))[: self.options.first])
            examples = self.pair(examples, examples, f"{self.key}.train") if self.pair else examples
        elif epoch != self.first_epoch:
            log.warning(f"{self.key}.regenerate is still running, so epoch {epoch} has old data.")
        self._regenerator.start(epoch + 1)
        return examples

    def close(self) -> None:
        self._regenerator.close()

    def _paired(self, examples: Examples, key: str) -> Examples:
        return self.pair(examples, self._kept, f"{self.key}.{key}") if self.pair else examples

    @functools.cached_property
    def _kept(self) -> Examples:
        kept = np.flatnonzero(~self._held_out)[: self.options.first]
        return self._all if len(kept) == len(self._all) else self._all.select(kept)

    @functools.cached_property
    def _all(self) -> Examples:
        self._regenerator.run(self.first_epoch)
        return self._read(self.options.train, f"{self.key}.train", self.first_epoch)

    @functools.cached_property
    def _regenerator(self) -> Regenerator:
        return Regenerator(self.options.regenerate or RegenerateOptions(), f"{self.key}.regenerate")

    @functools.cached_property
    def _stream(self) -> Stream:
        options, key = self.options.train, f"{self.key}.train"
        assert isinstance(options, StreamOptions)
        return Stream(self.importer(options.stream, f"{key}.stream"), options, key)

    @functools.cached_property
    def _held_out(self) -> np.ndarray:
        if not isinstance(self.options.dev, HeldOut):
            return np.zeros(len(self._all), bool)
        inputs = [name for name in self.fields if name != self.target] or self.fields
        return held_out(self._all, inputs, self.options.dev, self.seed, self.key)

    def _read(self, split: TrainSplit, key: str, epoch: int = 1) -> Examples:
        examples = self._without_skipped(self.derive(self._whole(split, key, epoch)), split, key)
        if FEATURES in self.fields:
            examples = with_files(examples, FEATURES)
        if key != f"{self.key}.train" or not (field := self._class_field(split)):
            return examples
        files = split if isinstance(split, SplitOptions) else None
        return classes.to_train_on(examples, field, files, key, self.options.skip_labels)

    def _class_field(self, split: TrainSplit) -> str | None:
        """Names the field of labels or tags, if it is read from files or a table to be tidied."""
        if isinstance(split, GivenOptions):
            is_tidied = isinstance(self.given.get(split.given), TableExamples)
        else:
            is_tidied = isinstance(split, SplitOptions) and not split.as_written
        if not is_tidied:
            return None
        return (
            self.target if self.target in set(self.fields) & {"label", "labels", "tags"} else None
        )

    def _without_skipped(self, examples: Examples, split: TrainSplit, key: str) -> Examples:
        if not (unwanted := self.options.skip_labels):
            return examples
        is_tidied = self._class_field(split) is not None
        spelling = functools.lru_cache(classes.plain_spelling) if is_tidied else str.strip
        names = set(map(spelling, unwanted) if is_tidied else unwanted)

        def build() -> Iterator[Arrays]:
            for part in examples.parts():
                yield {"kept": np.array([spelling(t) not in names for t in part.texts["label"]])}

        kept = np.flatnonzero(examples.remembered("labels", [unwanted, is_tidied], build)["kept"])
        skipped = f"{len(examples) - len(kept):,} of {len(examples):,} examples"
        if not len(kept):
            raise UsageError(f"{self.key}.skip_labels skips {skipped} of {key}. Change it.")
        if len(kept) < len(examples):
            log.info(f"{key}: skipped {skipped}, labelled {' or '.join(map(repr, unwanted))}.")
        return examples.select(kept)

    def _whole(self, split: TrainSplit, key: str, epoch: int) -> Examples:
        fields = [*self.fields, *([WEIGHT] if WEIGHT in split.fields else [])]
        for name in fields:
            if split.fields and name not in split.fields:
                raise UsageError(f"{key}.{name} is missing; this model reads {', '.join(fields)}.")
        if isinstance(split, DatasetOptions):
            return read_cmudict()
        if isinstance(split, StreamOptions):
            return self._stream.epoch(epoch).only(fields)
        if isinstance(split, GivenOptions):
            if split.given not in self.given:
                raise UsageError(
                    f"{key} was passed in memory by the program that trained this run. Pass it "
                    f"again, or name files with --set {key}=..."
                )
            return self.given[split.given].only(fields)
        # Data that is written anew for each epoch would only push the rest out of the cache.
        is_passing = self.options.changes and split is self.options.train
        examples = load_split(split, fields, key, IN_MEMORY if is_passing else self.store)
        if not len(examples):
            raise UsageError(
                f"{key} is empty: 0 examples read from {examples.files}, and 0 dropped. Name "
                "files that hold data."
            )
        return examples
