"""Timing rivals in turns, so that a drift of the machine's speed reaches all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow as tf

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


def matrix_products(times: int = 8) -> Job:
    """Returns floating-point operations, so its rate is the limit of this machine."""
    matrix, product = tf.random.normal([_SIDE, _SIDE]), tf.function(tf.matmul)

    def job() -> float:
        for _ in range(times):
            product(matrix, matrix).numpy()
        return times * 2 * _SIDE**3

    return job
