"""Which examples share a batch, as a pure function of their lengths, the seed and the epoch."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from tfengine.core.options import Options, PositiveInt
from tfengine.core.seeds import random_generator

BATCH_LIMITS = ("max_tokens", "size", "average_size")
_DEFAULT_MAX_TOKENS = 2048


class BatchingOptions(Options):
    max_tokens: PositiveInt | None = None
    size: PositiveInt | None = None
    average_size: PositiveInt | None = None
    token_count: Literal["longest", "sum"] = "longest"
    exact: bool = False
    shuffle: bool = True
    bucket: bool | None = None  # follows `shuffle` unless set
    sort_by: Literal["longest", "source", "target", "source_target", "target_source"] = "longest"
    sort_window: PositiveInt | None = None
    descending: bool = False
    repack: bool = True
    autobatch: bool = False
    pad_to_multiple: PositiveInt = 1

    @model_validator(mode="before")
    @classmethod
    def _default_limit(cls, given: Any) -> Any:
        if isinstance(given, dict) and all(given.get(key) is None for key in BATCH_LIMITS):
            return {**given, "max_tokens": _DEFAULT_MAX_TOKENS}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        limits = [key for key in BATCH_LIMITS if getattr(self, key)]
        if len(limits) > 1:
            raise ValueError(f"set only one of {' and '.join(limits)}")
        if self.exact and not self.size:
            raise ValueError("exact needs size, the number of examples in every batch")
        return self


@dataclass(frozen=True, eq=False)
class BatchPlan:
    options: BatchingOptions
    widths: np.ndarray  # [examples, fields], from the first input to the target
    seed: int = 0
    sample: int | None = None  # examples drawn anew for each epoch
    padded: bool = True  # Graphs are not, and their budget is for the sum of their nodes.

    def batches(self, epoch: int) -> list[np.ndarray]:
        """The indices in each training batch of an epoch, which counts from 1."""
        options = self.options
        order = np.arange(len(self.widths))
        if self.sample is not None:
            drawn = random_generator(self.seed, "sample", epoch).permutation(order)
            order = np.sort(drawn[: self.sample])
        if options.shuffle:
            packing = epoch if options.repack else 1
            order = random_generator(self.seed, "examples", packing).permutation(order)
        if options.exact and options.size:
            # Dropping before sorting spares the longest examples from going every time.
            order = order[: len(order) - len(order) % options.size]
        if options.shuffle if options.bucket is None else options.bucket:
            batches = [
                b for window in self._windows(order) for b in self._cut(self._sorted(window))
            ]
        else:
            batches = list(self._cut(order))
        if options.shuffle:
            shuffled = random_generator(self.seed, "batches", epoch).permutation(len(batches))
            return [batches[i] for i in shuffled]
        return batches

    def evaluation_batches(self) -> list[np.ndarray]:
        """Every example once, grouped by length. One that is over the budget goes alone."""
        return list(self._cut(self._sorted(np.arange(len(self.widths)))))

    def costs(self, widths: np.ndarray) -> np.ndarray:
        """What one row of each of these shapes takes from the token budget."""
        return widths.sum(axis=1) if self.options.token_count == "sum" else widths.max(axis=1)

    def _windows(self, order: np.ndarray) -> list[np.ndarray]:
        window, size = self.options.sort_window, self.options.size or self.options.average_size
        if window is None or not len(order):
            return [order]
        examples = window * (size or max(1, round(self._budget() / self.costs(self.widths).mean())))
        return np.split(order, range(examples, len(order), examples))

    def _sorted(self, order: np.ndarray) -> np.ndarray:
        """Stable, so that ties stay in their shuffled order."""
        widths = self.widths[order]
        source, target, longest = widths[:, 0], widths[:, -1], widths.max(axis=1)
        # The difference runs up and down in turns, so that a batch which spans two lengths
        # joins rows of a like shape.
        turn = 1 - 2 * (longest // self.options.pad_to_multiple % 2)
        keys = {
            "longest": [longest, turn * (source - target)],
            "source": [source],
            "target": [target],
            "source_target": [source, target],
            "target_source": [target, source],
        }[self.options.sort_by]
        sign = -1 if self.options.descending else 1
        return order[np.lexsort([sign * key for key in reversed(keys)])]

    def _cut(self, order: np.ndarray) -> Iterator[np.ndarray]:
        if not len(order):
            return
        if size := self.options.size:
            yield from np.split(order, range(size, len(order), size))
            return
        budget, widths, start = self._budget(), self.widths[order], 0
        costs = self.costs(widths)
        while start < len(order):
            if self.padded:
                padded = np.maximum.accumulate(widths[start : start + budget // costs[start]])
                totals = self.costs(padded) * np.arange(1, len(padded) + 1)
            else:
                totals = np.cumsum(costs[start : start + budget])
            rows = max(1, int(np.searchsorted(totals, budget, side="right")))
            yield order[start : start + rows]
            start += rows

    def _budget(self) -> int:
        if self.options.max_tokens:
            return self.options.max_tokens
        return round((self.options.average_size or 1) * self.costs(self.widths).mean())


@dataclass(frozen=True, eq=False)
class GivenPlan(BatchPlan):
    """Batches as a stream delivered them."""

    batch_numbers: np.ndarray = field(kw_only=True)  # ascending, one for each example

    def batches(self, epoch: int) -> list[np.ndarray]:
        starts = np.flatnonzero(np.diff(self.batch_numbers)) + 1
        return np.split(np.arange(len(self.batch_numbers)), starts)
