"""A peer, run through its driver in its own environment."""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.speed.environments import Environments
from benchmarks.speed.job import Course, Files, Job
from benchmarks.speed.measurement import Measurement, measure
from benchmarks.speed.trainers.driving import run_driver
from benchmarks.speed.trainers.peers import PEERS
from benchmarks.speed.yardstick import Yardstick


class Rival:
    def __init__(
        self, name: str, environments: Environments, yardstick: Yardstick, files: Files, home: Path
    ) -> None:
        self._peer = peer = PEERS[name]
        self._python = (
            environments.python(name, *peer.installs) if peer.installs else sys.executable
        )
        self._yardstick = yardstick
        self._files = files
        self._home = home

    def prepare(self) -> None:
        self._home.mkdir()
        if self._peer.prepares:
            run_driver(self._python, self._peer.driver, self._job(self._home), {}, "prepare")

    def measure(self, folder: Path) -> Measurement:
        job = self._job(folder)
        first, result = self._run(job)
        return measure(job.log, self._yardstick, first_step_seconds=first, **result)

    def follow(self, course: Course, folder: Path) -> list[dict[str, Any]]:
        """The `step`, `seconds` and dev `outputs` of each checkpoint."""
        return list(self._run(self._job(folder, course))[1]["checkpoints"])

    def _run(self, job: Job) -> tuple[float | None, dict[str, Any]]:
        outcome = run_driver(self._python, self._peer.driver, job, self._peer.variables)
        return outcome.first_record_seconds, json.loads(job.result.read_text())

    def _job(self, folder: Path, course: Course | None = None) -> Job:
        prepared, settings = str(self._home / "prepared"), self._peer.settings
        return Job(self._yardstick, self._files, str(folder), prepared, settings, course)
