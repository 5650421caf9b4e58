"""The trainers under test. To add a peer, write its module and list it in `PEERS`."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from benchmarks.speed.corpus import Corpus
from benchmarks.speed.environments import Environments
from benchmarks.speed.measurement import Measurement
from benchmarks.speed.trainers.engine import Engine
from benchmarks.speed.trainers.opennmt_tf import OpenNmtTf
from benchmarks.speed.yardstick import Yardstick

__all__ = ["PEERS", "Engine", "Trainer"]


class Trainer(Protocol):
    def train(self, yardstick: Yardstick, corpus: Corpus, folder: Path) -> Measurement:
        """Trains from scratch in a new process, writing only into the empty `folder`."""
        ...


PEERS: dict[str, Callable[[Environments], Trainer]] = {"opennmt-tf": OpenNmtTf}
