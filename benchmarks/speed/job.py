"""What a driver is asked to do. Peers' environments read this, so it needs no other package."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed.yardstick import Yardstick


@dataclass(frozen=True)
class Files:
    """Text that is already cut into pieces, with spaces between them."""

    source: str
    target: str
    dev_source: str
    dev_target: str
    pieces: str  # One on each line, without padding, unknown, start and end.


@dataclass(frozen=True)
class Course:
    """Training by the clock, in place of a number of steps. Times are seconds of training."""

    times: list[float]
    learning_rates: list[float]  # At those times, and linear between them.
    checkpoints: list[float]  # Training ends with the last.
    length_penalty: float


class Facts(NamedTuple):
    device: str  # cpu or gpu
    parameters: int


@dataclass(frozen=True)
class Job:
    yardstick: Yardstick
    files: Files
    folder: str  # For all that this run writes.
    prepared: str  # What the trainer has made of the data, once for all its runs.
    settings: dict[str, Any] = field(default_factory=dict)
    course: Course | None = None

    def path(self, name: str) -> Path:
        return Path(self.folder, name)

    @property
    def log(self) -> Path:
        """Has a record for each update, in the form of tfengine's train.jsonl."""
        return self.path("run/train.jsonl")

    @property
    def decoding_log(self) -> Path:
        """Has a record for the warm-up, and then one for each pass over the sentences."""
        return self.path("decoding.jsonl")

    @property
    def checkpoints(self) -> Path:
        """Lists, after a course, the `step`, `seconds` and dev `outputs` of each checkpoint."""
        return self.path("checkpoints.json")

    def write_facts(self, facts: Facts) -> None:
        self.path("facts.json").write_text(json.dumps(facts))

    def read_facts(self) -> Facts:
        return Facts(*json.loads(self.path("facts.json").read_text()))

    def write(self) -> Path:
        path = self.path("job.json")
        path.write_text(json.dumps(asdict(self)))
        return path

    @classmethod
    def read(cls, path: str) -> "Job":
        given = json.loads(Path(path).read_text())
        given["yardstick"] = Yardstick(**given["yardstick"])
        given["files"] = Files(**given["files"])
        given["course"] = given["course"] and Course(**given["course"])
        return cls(**given)


def append_record(log: Path, record: dict[str, Any]) -> None:
    log.parent.mkdir(exist_ok=True)
    with log.open("a") as file:
        print(json.dumps(record), file=file)


def read_pieces(path: str) -> list[list[str]]:
    with Path(path).open(encoding="utf-8", newline="\n") as file:
        return [line.split() for line in file]
