"""The best rate of a large float32 matrix product, on the device that TensorFlow trains on."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from benchmarks.speed.processes import CONDITIONS

_SIDES = {"cpu": 2048, "gpu": 8192}
_TRIES = 3


class Limit(NamedTuple):
    flops_per_second: float
    device: str


class Gauge:
    """Keeps TensorFlow in a process apart, which starts under the trainers' conditions."""

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start)

    def read(self) -> Limit:
        return self._pool.submit(_best_product).result()

    def close(self) -> None:
        self._pool.shutdown()


def _start() -> None:
    os.environ.update(CONDITIONS)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # TensorFlow's notices would break the table.


def _best_product() -> Limit:
    import tensorflow as tf

    device = "gpu" if tf.config.list_physical_devices("GPU") else "cpu"
    side = _SIDES[device]
    matrix = tf.random.normal([side, side])

    def seconds() -> float:
        start = time.perf_counter()
        tf.matmul(matrix, matrix)[0, 0].numpy()  # Waits for a GPU, without copying the product.
        return time.perf_counter() - start

    return Limit(2 * side**3 / min(seconds() for _ in range(_TRIES)), device)
