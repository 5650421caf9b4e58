"""The trainers under test. To add a peer, write its driver and list it in `peers.PEERS`."""

from pathlib import Path
from typing import Protocol

from benchmarks.speed.measurement import Measurement


class Trainer(Protocol):
    def prepare(self) -> None:
        """Does, without a clock, whatever serves all later runs on the same data."""

    def measure(self, folder: Path) -> Measurement:
        """Trains from scratch in a new process, writing only into the empty `folder`."""
