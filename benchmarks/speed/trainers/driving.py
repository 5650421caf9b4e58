"""Starting a driver."""

from collections.abc import Mapping
from pathlib import Path

import benchmarks
from benchmarks.speed.job import Job
from benchmarks.speed.processes import Process

_ROOT = Path(benchmarks.__file__).resolve().parents[1]


def start_driver(
    python: str | Path, driver: str, job: Job, variables: Mapping[str, str], *arguments: str
) -> Process:
    return Process(
        *(python, "-m", f"benchmarks.speed.drivers.{driver}", job.write(), *arguments),
        variables={**variables, "PYTHONPATH": str(_ROOT)},
    )
