"""Timing rivals in turns, so that a drift of the machine's speed reaches all alike."""

import contextlib
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from tfengine.runtime.devices import start_tensorflow

# Does some work, and returns how much.
Job = Callable[[], float]

_SIDE = 2048


class Ratio(NamedTuple):
    subject: str
    rounds: list[float]

    def __str__(self) -> str:
        spread = f"{min(self.rounds):.2f} to {max(self.rounds):.2f}"
        return f"{statistics.median(self.rounds):8.2f}  ({spread})  {self.subject}"


def rates(jobs: Mapping[str, Job], rounds: int) -> dict[str, list[float]]:
    """Work a second in each round, after one that warms up."""
    measured: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            measured[name].append(job() / (time.perf_counter() - start))
    return {name: each[1:] for name, each in measured.items()}


def ratio(subject: str, above: list[float], below: list[float]) -> Ratio:
    return Ratio(subject, [a / b for a, b in zip(above, below, strict=True)])


@contextlib.contextmanager
def matrix_products() -> Iterator[Job]:
    """Gives a job whose rate is this machine's limit in float32, from a process with all cores."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_tensorflow) as pool:
        yield lambda: pool.submit(_multiply).result()


def _multiply(times: int = 8) -> float:
    import tensorflow as tf

    matrix = tf.ones([_SIDE, _SIDE])
    for _ in range(times):
        tf.matmul(matrix, matrix)[0, 0].numpy()
    return times * 2 * _SIDE**3
