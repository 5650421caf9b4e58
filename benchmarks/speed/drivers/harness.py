"""Follows a peer's own training loop from one update to the next."""

import contextlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from benchmarks.speed.drivers import decoding
from benchmarks.speed.job import Course, Job, read_pieces
from benchmarks.speed.processes import peak_bytes


class Counts(NamedTuple):
    target_tokens: int  # Real, with the end marker.
    tokens: int  # Real, on both sides.
    padded_tokens: int


Updated = Callable[[Counts], None]


class Driver(Protocol):
    device: str

    def train(self, updated: Updated) -> None:
        """Trains until `updated` raises. It is called when the device has finished an update."""

    def parameters(self) -> int: ...


@runtime_checkable
class Translating(Driver, Protocol):
    def set_learning_rate(self, rate: float) -> None: ...

    def randomize(self) -> None:
        """Draws every matrix of weights anew."""

    def save(self, number: int) -> None: ...

    def load(self, number: int, search: decoding.Search) -> decoding.Translate:
        """The peer's own decoder, with the weights that were saved under this number."""


class _Finished(BaseException):
    """Not an Exception, which a peer might catch."""


def drive(make: Callable[[Job], Driver]) -> None:
    job = Job.read(sys.argv[1])
    driver = make(job)
    if job.course:
        assert isinstance(driver, Translating)
        result = _follow(job, job.course, driver)
    else:
        result = _time(job, driver)
    job.result.write_text(json.dumps(result))
    os._exit(0)  # Shutting down takes some of them many seconds.


def _time(job: Job, driver: Driver) -> dict[str, Any]:
    step, clock = 0, time.perf_counter()

    def updated(counts: Counts) -> None:
        nonlocal step, clock
        step, before, clock = step + 1, clock, time.perf_counter()
        record = {"step": step, "seconds": clock - before, **counts._asdict()}
        print(json.dumps(record), file=log, flush=True)
        if step == job.yardstick.steps:
            raise _Finished

    with job.log.open("w") as log, contextlib.suppress(_Finished):
        driver.train(updated)
    result: dict[str, Any] = {
        "parameters": driver.parameters(),
        "device": driver.device,
        "peak_bytes": peak_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss),
    }
    if job.yardstick.sentences and isinstance(driver, Translating):
        driver.randomize()
        driver.save(1)
        result |= decoding.time_decoding(job, driver.load(1, decoding.fixed_search(job)))
    return result


def _follow(job: Job, course: Course, driver: Translating) -> dict[str, Any]:
    """The clock starts after the first update, and stands still while weights are saved."""
    saved: list[dict[str, Any]] = []
    step, seconds, clock = 0, 0.0, 0.0

    def updated(counts: Counts) -> None:
        nonlocal step, seconds, clock
        seconds += time.perf_counter() - clock if step else 0
        step += 1
        if seconds >= course.checkpoints[len(saved)]:
            saved.append({"step": step, "seconds": seconds})
            driver.save(len(saved))
        if len(saved) == len(course.checkpoints):
            raise _Finished
        driver.set_learning_rate(float(np.interp(seconds, course.times, course.learning_rates)))
        clock = time.perf_counter()

    with contextlib.suppress(_Finished):
        driver.train(updated)
    sources, size = read_pieces(job.files.dev_source), job.settings["decoding_batch"]
    # Early models may never end an output, and would take most of the time for scoring.
    steps = 2 + max(map(len, read_pieces(job.files.dev_target)))
    search = decoding.Search(job.yardstick.beam_size, steps, size, course.length_penalty)
    for number, checkpoint in enumerate(saved, start=1):
        outputs = decoding.in_batches(driver.load(number, search), sources, size)
        checkpoint["outputs"] = [[p for p in output if p != decoding.END] for output in outputs]
    return {"checkpoints": saved}
