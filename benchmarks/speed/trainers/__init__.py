"""The trainers under test. To add a peer, write its driver and list it in `peers.PEERS`."""

from pathlib import Path
from typing import Protocol

from benchmarks.speed.job import Facts, Job
from benchmarks.speed.processes import Process


class Trainer(Protocol):
    def prepare(self) -> None:
        """Does, without a clock, whatever serves all later runs on the same data."""

    def job(self, folder: Path) -> Job:
        """A run that writes only into the empty `folder`."""

    def start(self, job: Job) -> Process:
        """Trains from scratch, with a record in `job.log` for each update."""

    def facts(self, job: Job) -> Facts:
        """Asked after the first update."""

    def decoder(self, job: Job, training: Process) -> Process | None:
        """What writes `job.decoding_log` once training is over, if there is a decoder."""
