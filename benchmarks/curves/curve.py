"""A trainer's curve, and the course by which a peer follows tfengine's."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.speed.job import Course

Log = Sequence[Mapping[str, Any]]  # The records of train.jsonl.


class Point(NamedTuple):
    step: int
    seconds: float
    bleu: float


def curve_of(log: Log, bleu: Mapping[int, float]) -> list[Point]:
    """A score between two records of the log gets a time between theirs."""
    steps, times = [0, *(record["step"] for record in log)], _times(log)
    return [Point(step, float(np.interp(step, steps, times)), bleu[step]) for step in sorted(bleu)]


def course_like(
    log: Log, curve: Sequence[Point], seconds: float, warms_up: bool, length_penalty: float
) -> Course:
    """Stretches the run's learning rates and checkpoints over `seconds`.

    By the clock, a peer ends its schedule on time whatever its speed.
    """
    stretch = seconds / curve[-1].seconds
    rates = [record["learning_rate"] for record in log]
    return Course(
        times=[time * stretch for time in _times(log)],
        learning_rates=[0.0 if warms_up else rates[0], *rates],
        checkpoints=[point.seconds * stretch for point in curve],
        length_penalty=length_penalty,
    )


def _times(log: Log) -> list[float]:
    return [0.0, *itertools.accumulate(record["seconds"] for record in log)]
