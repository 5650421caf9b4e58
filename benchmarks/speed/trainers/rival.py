"""A peer, run through its driver in its own environment."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.speed.environments import Environments
from benchmarks.speed.job import Course, Facts, Files, Job
from benchmarks.speed.processes import Process
from benchmarks.speed.trainers.driving import start_driver
from benchmarks.speed.trainers.peers import Peer
from benchmarks.speed.yardstick import Yardstick


class Rival:
    def __init__(
        self,
        name: str,
        peer: Peer,
        environments: Environments,
        yardstick: Yardstick,
        files: Files,
        home: Path,
    ) -> None:
        self._peer = peer
        self._python = (
            environments.python(name, *peer.installs) if peer.installs else sys.executable
        )
        self._yardstick = yardstick
        self._files = files
        self._home = home

    def prepare(self) -> None:
        self._home.mkdir()
        if self._peer.prepares:
            with self.start(self.job(self._home), "prepare") as process:
                process.finish()

    def job(self, folder: Path) -> Job:
        prepared = str(self._home / "prepared")
        return Job(self._yardstick, self._files, str(folder), prepared, self._peer.settings)

    def start(self, job: Job, *arguments: str) -> Process:
        return start_driver(self._python, self._peer.driver, job, self._peer.variables, *arguments)

    def facts(self, job: Job) -> Facts:
        return job.read_facts()

    def decoder(self, job: Job, training: Process) -> Process | None:
        return training if self._peer.decodes else None

    def follow(self, course: Course, folder: Path) -> list[dict[str, Any]]:
        job = dataclasses.replace(self.job(folder), course=course)
        with self.start(job) as process:
            process.finish()
        return list(json.loads(job.checkpoints.read_text()))
