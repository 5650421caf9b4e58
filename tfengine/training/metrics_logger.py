"""The training log. Its partial sums are state, so a resumed run logs what any other would."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfengine.core.metric_sums import MetricSums
from tfengine.storage.records import LogWriter, Record
from tfengine.training.accumulator import OBJECTIVE
from tfengine.training.step import StepInfo

_VERDICTS = ("clipped", "noisy", "nonfinite")


class Callback:
    """Hears of each update once it has been read, and of each record of the log."""

    def on_step(self, info: StepInfo) -> None:
        pass

    def on_log(self, record: Record) -> None:
        pass


class MetricsLogger:
    def __init__(self, path: Path, every: int) -> None:
        self._path = path
        self._every = every
        self._length = 0
        self._heading: Record = {}
        self._clear()

    def open(self, callbacks: Sequence[Callback], names_tasks: bool) -> None:
        """Cuts off whatever was logged after the checkpoint that was loaded."""
        self._callbacks, self._names_tasks = callbacks, names_tasks
        self._writer = LogWriter(self._path, self._length)
        self._clock = time.monotonic()

    def add(self, info: StepInfo, leader: str, epoch: int) -> None:
        self._heading = {"step": info.step, "epoch": epoch, "task": leader}
        self._heading["learning_rate"] = info.learning_rate
        self._steps.counts[info.verdict.value] += 1
        # One non-finite step would hide the losses of all the others.
        finite = info.verdict != "nonfinite"
        self._steps.add({"gradient_norm": (info.gradient_norm, 1) if finite else (0, 0)})
        for task, sums in info.metrics.items():
            self._tasks[task].counts.update(sums.counts)
            self._tasks[task].add(sums.totals if finite else {})
        for callback in self._callbacks:
            callback.on_step(info)
        if info.step % self._every == 0:
            self.flush()

    def flush(self) -> None:
        """Writes a record, if there has been an update since the last."""
        if not self._steps.counts:
            return
        record = self._record()
        self._writer.append(record)
        self._clear()
        for callback in self._callbacks:
            callback.on_log(record)

    def state_dict(self) -> Record:
        """Syncs the log, so that no checkpoint counts on lines that a power cut could take."""
        self._writer.sync()
        return {
            "length": self._writer.length,
            "heading": self._heading,
            "seconds": self._elapsed(),
            "steps": self._steps.state(),
            "tasks": {task: sums.state() for task, sums in self._tasks.items()},
        }

    def load_state_dict(self, state: Record) -> None:
        self._length = state["length"]
        self._heading = state["heading"]
        self._seconds = state["seconds"]
        self._steps = MetricSums.from_state(state["steps"])
        self._tasks.update(
            {task: MetricSums.from_state(each) for task, each in state["tasks"].items()}
        )

    def _record(self) -> Record:
        heading = dict(self._heading)
        leader = self._tasks.get(heading["task"] if self._names_tasks else heading.pop("task"))
        counts: Counter[str] = Counter()
        for sums in self._tasks.values():
            counts.update(sums.counts)
        means = leader.means() if leader else {}
        record = {
            **heading,
            "loss": means.get(OBJECTIVE),  # unless the objective logs a plainer one
            **means,
            **self._steps.means(),
            **counts,
            **{f"{kind}_steps": self._steps.counts[kind] for kind in _VERDICTS},
            "seconds": round(self._elapsed(), 6),
        }
        if self._names_tasks:
            tasks = sorted(self._tasks.items())
            record["tasks"] = {name: sums.means() | sums.counts for name, sums in tasks}
        return record

    def _elapsed(self) -> float:
        now = time.monotonic()
        self._seconds, self._clock = self._seconds + now - self._clock, now
        return self._seconds

    def _clear(self) -> None:
        self._seconds = 0.0
        self._steps = MetricSums()
        self._tasks: defaultdict[str, MetricSums] = defaultdict(MetricSums)
