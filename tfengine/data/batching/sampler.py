"""Decides which examples share a batch, from their lengths, the seed and the epoch alone."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from tfengine.core.arrays import index_type, slices
from tfengine.core.options import Options, PositiveInt, needing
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
        if len(limits) > 1 and self.average_size:
            raise ValueError(f"set only one of {' and '.join(limits)}")
        if self.exact and not self.size:
            raise ValueError("exact needs size, the number of examples in every batch")
        if self.exact and self.max_tokens:
            raise ValueError("exact gives every batch the same size; remove max_tokens")
        return self

    @property
    def is_bucketed(self) -> bool:
        return self.shuffle if self.bucket is None else self.bucket

    def sort_keys(self, source: Any, target: Any, longest: Any) -> tuple[Any, Any]:
        """Gives the first and second key of `sort_by`, from arrays or tensors of widths."""
        # The difference runs up and down in turns, so that a batch which spans two lengths
        # joins rows of a like shape.
        turn = 1 - 2 * (longest // self.pad_to_multiple % 2)
        return {
            "longest": (longest, turn * (source - target)),
            "source": (source, 0),
            "target": (target, 0),
            "source_target": (source, target),
            "target_source": (target, source),
        }[self.sort_by]

    def unused(self) -> dict[str, str]:
        return (
            needing("a token budget", self.max_tokens or not self.size, "token_count")
            | needing("shuffle", self.shuffle, "repack")
            | needing("bucket", self.is_bucketed, "sort_by", "sort_window", "descending")
        )


@dataclass(frozen=True, eq=False)
class BatchSampler:
    options: BatchingOptions
    widths: np.ndarray  # [examples, fields], from the first input to the target
    seed: int = 0
    sample: int | None = None  # examples drawn anew for each epoch
    padded: bool = True  # If it is false, the budget limits the sum of the lengths.
    _latest: dict[int, list[np.ndarray]] = field(default_factory=dict, init=False, repr=False)

    def batches(self, epoch: int) -> list[np.ndarray]:
        """Lists the indices in each training batch of an epoch. Epochs count from 1."""
        # The reports, the schedule and the loader all ask for the same epoch.
        if (batches := self._latest.get(epoch)) is None:
            self._latest.clear()
            batches = self._latest[epoch] = self._batched(epoch)
        return list(batches)

    def _batched(self, epoch: int) -> list[np.ndarray]:
        """Builds an epoch's batches. To save memory, it keeps few arrays, of narrow types."""
        options = self.options
        order = np.arange(len(self.widths), dtype=index_type(len(self.widths)))
        if self.sample is not None:
            random_generator(self.seed, "sample", epoch).shuffle(order)
            order = np.sort(order[: self.sample])
        if options.shuffle:
            random_generator(self.seed, "examples", epoch if options.repack else 1).shuffle(order)
        if options.exact and options.size:
            # Dropping before sorting spares the longest examples from going every time.
            order = order[: len(order) - len(order) % options.size]
        if options.is_bucketed:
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
        """Groups every example once, by length. One that is over the budget goes alone."""
        return list(self._cut(self._sorted(np.arange(len(self.widths)))))

    def costs(self, widths: np.ndarray) -> np.ndarray:
        """Computes what one row of each of these shapes takes from the token budget."""
        # NumPy is many times slower to reduce along so short an axis.
        if self.options.token_count == "sum":
            return functools.reduce(np.add, widths.T)
        return functools.reduce(np.maximum, widths.T)

    def rows_for(self, widths: np.ndarray) -> np.ndarray:
        """Computes how many rows of each of these shapes make a batch."""
        if self.options.size and not self.options.max_tokens:
            return np.full(len(widths), self.options.size)
        return np.clip(self._budget() // self.costs(widths), 1, self.options.size)

    def _windows(self, order: np.ndarray) -> list[np.ndarray]:
        window, size = self.options.sort_window, self.options.size or self.options.average_size
        if window is None or not len(order):
            return [order]
        examples = window * (size or max(1, round(self._budget() / self._mean_cost)))
        return np.split(order, range(examples, len(order), examples))

    def _sorted(self, order: np.ndarray) -> np.ndarray:
        """Sorts examples by length. The sort is stable, so ties stay in their shuffled order."""
        span = 2 * self._widest + 1
        ranks = np.empty(len(order), np.min_scalar_type(span * (self._widest + 1)))
        for start, part in slices(order):
            ranks[start : start + len(part)] = self._ranks(self.widths[part], span)
        return order[np.argsort(ranks, kind="stable")]

    @functools.cached_property
    def _widest(self) -> int:
        return int(self.widths.max(initial=0))

    def _ranks(self, widths: np.ndarray, span: int) -> np.ndarray:
        """Combines both sort keys into one number from 0. The second takes `span` values."""
        longest = functools.reduce(np.maximum, widths.T)
        first, second = self.options.sort_keys(widths[:, 0], widths[:, -1], longest)
        ranks = first.astype(np.int64) * span + second + self._widest
        return span * (self._widest + 1) - ranks if self.options.descending else ranks

    def _cut(self, order: np.ndarray) -> Iterator[np.ndarray]:
        if not len(order):
            return
        if (size := self.options.size) and not self.options.max_tokens:
            yield from np.split(order, range(size, len(order), size))
            return
        budget, start = self._budget(), 0
        while start < len(order):
            if self.padded:
                most = budget // int(self.costs(self.widths[order[start : start + 1]])[0])
                padded = np.maximum.accumulate(self.widths[order[start : start + most]])
                totals = self.costs(padded) * np.arange(1, len(padded) + 1)
            else:
                totals = np.cumsum(self.costs(self.widths[order[start : start + budget]]))
            rows = max(1, int(np.searchsorted(totals[:size], budget, side="right")))
            yield order[start : start + rows]
            start += rows

    def _budget(self) -> int:
        if self.options.max_tokens:
            return self.options.max_tokens
        return round((self.options.average_size or 1) * self._mean_cost)

    @functools.cached_property
    def _mean_cost(self) -> float:
        return float(self.costs(self.widths).mean())


@dataclass(frozen=True, eq=False)
class GivenSampler(BatchSampler):
    """Keeps the batches that a stream delivered."""

    batch_numbers: np.ndarray = field(kw_only=True)  # ascending, one for each example

    def batches(self, epoch: int) -> list[np.ndarray]:
        starts = np.flatnonzero(np.diff(self.batch_numbers)) + 1
        return np.split(np.arange(len(self.batch_numbers)), starts)
