"""`tfengine.batches` against `bucket_by_sequence_length`, on Multi30k as a `tf.data.Dataset`.

python -m benchmarks.batching --data FOLDER
"""

import argparse
import collections
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tfengine
from benchmarks.speed.corpus import find_files, read_lines
from benchmarks.speed.errors import BenchmarkError
from tfengine.runtime.devices import start_tensorflow

_PEER = "bucket_by_sequence_length"
_SETTLING_BATCHES, _ENDLESS_BATCHES = 400, 1000


class Pass(NamedTuple):
    seconds: float
    cpu_seconds: float
    batches: int
    real_share: float


def read_pairs(data: Path) -> list[list[list[int]]]:
    """Gives the sources and the targets as ids of words from 2, each closed by the id 1."""
    ids: dict[str, int] = collections.defaultdict(itertools.count(2).__next__)
    home = find_files(data)
    return [
        [[*(ids[word] for word in line.split()), 1] for line in read_lines(home / name)]
        for name in ("train.en.gz", "train.de.gz")
    ]


def dataset_of(sides: list[list[list[int]]]) -> Any:
    """Holds pairs of plain tensors in memory, so that reading them costs next to nothing."""
    import tensorflow as tf

    ragged = tuple(
        tf.RaggedTensor.from_row_lengths(np.concatenate(side), list(map(len, side)))
        for side in sides
    )
    dataset = tf.data.Dataset.from_tensor_slices(ragged).map(lambda *pair: pair).cache()
    dataset.reduce(0, lambda count, _: count + 1)
    return dataset


def bucketed(dataset: Any, max_tokens: int, longest: int, step: int) -> Any:
    """Has a bucket for every `step` lengths, with as many rows as the budget allows."""
    import tensorflow as tf

    widths = range(step, longest + step, step)
    return dataset.bucket_by_sequence_length(
        lambda source, target: tf.maximum(tf.size(source), tf.size(target)),
        [width + 1 for width in widths[:-1]],
        [max(1, max_tokens // width) for width in widths],
    ).prefetch(2)


def timed_pass(dataset: Any) -> Pass:
    start, cpu_start = time.perf_counter(), time.process_time()
    batches = list(dataset.as_numpy_iterator())
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    sides = [side for batch in batches for side in batch]
    real_share = sum(map(np.count_nonzero, sides)) / sum(side.size for side in sides)
    return Pass(seconds, cpu_seconds, len(batches), real_share)


def compare(datasets: dict[str, Any], examples: int, rounds: int) -> Iterator[str]:
    """Times a pass over each in turns, after one that warms up. The first is tfengine's."""
    passes = [[timed_pass(each) for each in datasets.values()] for _ in range(rounds + 1)][1:]
    for column, name in enumerate(datasets):
        own = [each[column] for each in passes]
        rate = examples / statistics.median(each.seconds for each in own)
        line = (
            f"{name}: {rate:,.0f} examples a second in {own[0].batches} batches, "
            f"{min(each.real_share for each in own):.1%} real positions"
        )
        if column:
            speed = statistics.median(each[column].seconds / each[0].seconds for each in passes)
            cpu = statistics.median(
                each[column].cpu_seconds / each[0].cpu_seconds for each in passes
            )
            line += f"; tfengine is {speed:.2f} times as fast, or {cpu:.2f} by CPU time"
        yield line


def endless(make: Callable[[], Any], count: int) -> Iterator[str]:
    start = time.perf_counter()
    batches = iter(make())
    next(batches)
    yield f"endless: the first batch comes after {time.perf_counter() - start:.2f} s, with tracing"
    collections.deque(itertools.islice(batches, _SETTLING_BATCHES), maxlen=0)
    before = _resident_megabytes()
    examples = sum(len(source) for source, _ in itertools.islice(batches, count))
    growth = _resident_megabytes() - before
    yield f"endless: memory changes by {growth:+.1f} MB of {before:,.0f} over {examples:,} examples"


def _resident_megabytes() -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of Multi30k")
    parser.add_argument("--max_tokens", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    try:
        sides = read_pairs(arguments.data)
    except BenchmarkError as error:
        parser.error(str(error))
    start_tensorflow()
    dataset, budget = dataset_of(sides), arguments.max_tokens
    longest = max(len(ids) for side in sides for ids in side)
    for line in endless(
        lambda: tfengine.batches(dataset.repeat(), max_tokens=budget), _ENDLESS_BATCHES
    ):
        print(line, flush=True)
    datasets = {
        "tfengine.batches": tfengine.batches(dataset, max_tokens=budget),
        f"{_PEER}, a bucket for each length": bucketed(dataset, budget, longest, 1),
        f"{_PEER}, a bucket for 8 lengths": bucketed(dataset, budget, longest, 8),
    }
    for line in compare(datasets, len(sides[0]), arguments.rounds):
        print(line)


if __name__ == "__main__":
    main()
