"""Dividing a batch among workers, their devices and their lanes."""

from typing import NamedTuple

import numpy as np


class Shard(NamedTuple):
    rows: np.ndarray
    is_idle: bool = False  # With too few examples to go round, it has one that counts for nothing.
    among: int = 1  # about how many shards the whole batch has


def shard_batch(whole: Shard, count: int) -> list[Shard]:
    """Deals rows out like cards, so that a sorted batch gives shards of a like cost."""
    rows, is_idle, among = whole
    return [
        Shard(rows[n::count], is_idle, among * count)
        if n < len(rows)
        else Shard(rows[:1], True, among * count)
        for n in range(count)
    ]


class Sharding(NamedTuple):
    """The loader and the step both follow it, so that each shard is gathered once."""

    workers: int = 1
    rank: int = 0
    replicas: int = 1
    lanes: int = 1

    def of_worker(self, examples: int) -> Shard:
        return shard_batch(Shard(np.arange(examples)), self.workers)[self.rank]

    def over_lanes(self, part: Shard) -> list[Shard]:
        """Gives a shard for each device of the first lane, then of the second, and so on."""
        return shard_batch(part, self.replicas * min(self.lanes, len(part.rows)))
