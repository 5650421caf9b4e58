"""From a `data` section to its examples."""

import functools
from collections.abc import Sequence

import numpy as np

from tfengine.core.errors import UsageError
from tfengine.core.seeds import random_generator
from tfengine.data.datasets import DatasetOptions, read_cmudict
from tfengine.data.examples import Examples
from tfengine.data.files.splits import SplitOptions, read_rows
from tfengine.data.options import UNNAMED_DEV, DataOptions, HeldOut


class Splits:
    """Reads each split when it is first needed, so that a watcher needs no training files."""

    def __init__(self, options: DataOptions, fields: Sequence[str], key: str, seed: int) -> None:
        self.options = options
        self.key = key
        self._fields = fields
        self._seed = seed

    @functools.cached_property
    def train(self) -> Examples:
        kept = np.flatnonzero(~self._held_out)[: self.options.first]
        return self._all if len(kept) == len(self._all) else self._all.select(kept)

    @functools.cached_property
    def dev(self) -> dict[str, Examples]:
        if isinstance(self.options.dev, HeldOut):
            return {UNNAMED_DEV: self._all.select(np.flatnonzero(self._held_out))}
        return {
            name or UNNAMED_DEV: self._read(split, f"{self.key}.dev" + (f".{name}" if name else ""))
            for name, split in self.options.dev_files().items()
        }

    @functools.cached_property
    def _all(self) -> Examples:
        return self._read(self.options.train, f"{self.key}.train")

    @functools.cached_property
    def _held_out(self) -> np.ndarray:
        chosen, dev = np.zeros(len(self._all), bool), self.options.dev
        if isinstance(dev, HeldOut):
            whole = np.flatnonzero(~self._all.blank())
            count = dev.examples or max(1, round((dev.fraction or 0) * len(whole)))
            if count >= len(whole):
                raise UsageError(
                    f"{self.key}.dev holds out {count} of the {len(whole)} whole examples in "
                    f"{self._all.files}, which leaves none to train on. Hold out fewer."
                )
            chosen[random_generator(self._seed, "held out").permutation(whole)[:count]] = True
        return chosen

    def _read(self, split: SplitOptions | DatasetOptions, key: str) -> Examples:
        if isinstance(split, DatasetOptions):
            return read_cmudict()
        origins = {field: split.origin(field) for field in self._fields}
        examples = Examples.of(read_rows(split, self._fields, key), origins)
        if not len(examples):
            raise UsageError(
                f"{key} is empty: 0 examples read from {examples.files}, and 0 dropped. Name "
                "files that hold data."
            )
        return examples
