"""A peer that only decodes, with tfengine's own random weights."""

import sys
from pathlib import Path

from benchmarks.speed.job import Files, Job
from benchmarks.speed.processes import Process, run_quietly
from benchmarks.speed.trainers.driving import start_driver
from benchmarks.speed.trainers.peers import Peer
from benchmarks.speed.yardstick import Yardstick


class Converted:
    def __init__(self, peer: Peer, yardstick: Yardstick, files: Files, home: Path) -> None:
        self._peer = peer
        self.job = Job(yardstick, files, str(home), str(home / "export"), peer.settings)

    def prepare(self, run: Path) -> None:
        """Converts the run that tfengine's own decoder is exported from."""
        quantize = self._peer.settings["quantize"]
        run_quietly(
            *(sys.executable, "-m", "tfengine.cli.export", "--model_dir", run),
            *("--output", self.job.prepared, "--format", "ctranslate2"),
            *(["--quantize", quantize] if quantize else []),
        )

    def start(self) -> Process:
        """Writes the job's facts, and then its decoding log."""
        return start_driver(sys.executable, self._peer.driver, self.job, self._peer.variables)
