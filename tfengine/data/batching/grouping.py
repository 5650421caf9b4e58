"""Groups any iterable into batches and epochs."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tfengine.core.seeds import random_generator

Item = TypeVar("Item")


def group_by_batches(
    items: Iterable[Item], batch_size: int, truncate: bool = False
) -> Iterator[list[Item]]:
    """Lazily yields lists of `batch_size` items in order. `truncate` drops a short last one."""
    if batch_size <= 0:
        raise ValueError(f"batch_size must be positive, not {batch_size}.")
    remaining = iter(items)
    batches: Iterator[list[Item]] = iter(lambda: list(itertools.islice(remaining, batch_size)), [])
    # A generator would keep the last batch in memory while it makes the next.
    return filter(lambda batch: not truncate or len(batch) == batch_size, batches)


def epochs(
    items: Iterable[Item], n: int | None = None, shuffle: bool = True, seed: int = 0
) -> Iterator[Iterator[Item]]:
    """Yields `n` passes over the items, or endless ones when `n` is None or 0.

    The first pass reads the items lazily and in order. Each later one has an order of its own.
    """
    if n is not None and n < 0:
        raise ValueError(f"n must not be negative, and is {n}.")
    return itertools.islice(_passes(items, shuffle, seed), n or None)


def _passes(items: Iterable[Item], shuffle: bool, seed: int) -> Iterator[Iterator[Item]]:
    first, kept = itertools.tee(items)
    yield first
    cache = list(kept)
    for epoch in itertools.count(2):
        order = random_generator(seed, "epochs", epoch).permutation(len(cache))
        yield map(cache.__getitem__, order) if shuffle else iter(cache)
