"""Follows a peer's own training loop from one update to the next."""

import contextlib
import json
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from benchmarks.speed.drivers import decoding
from benchmarks.speed.job import Course, Facts, Job, append_record, read_pieces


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
        job.checkpoints.write_text(json.dumps(_follow(job, job.course, driver)))
    else:
        _log(job, driver)


def _log(job: Job, driver: Driver) -> None:
    """Keeps no time. The benchmark does, since it suspends this process between its turns."""
    step = 0

    def updated(counts: Counts) -> None:
        nonlocal step
        step += 1
        if step == 1:
            job.write_facts(Facts(driver.device, driver.parameters()))
        append_record(job.log, counts._asdict())
        if step == job.yardstick.steps:
            raise _Finished

    with contextlib.suppress(_Finished):
        driver.train(updated)
    if job.yardstick.sentences and isinstance(driver, Translating):
        driver.randomize()
        driver.save(1)
        decoding.log_decoding(job, driver.load(1, decoding.fixed_search(job)))
    signal.pause()  # Its peak memory can be read only while it lives.


def _follow(job: Job, course: Course, driver: Translating) -> list[dict[str, Any]]:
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
    return saved
