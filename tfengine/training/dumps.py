"""What is kept of a step whose loss or gradient was not finite."""

import shlex
from pathlib import Path

from tfengine.core.console import log
from tfengine.core.errors import RunError
from tfengine.storage import atomic, records
from tfengine.storage.checkpoints import write_checkpoint
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.checkpointer import Checkpointer
from tfengine.training.guard import Guard
from tfengine.training.step import StepInfo

TEXT_FILE = "batch.txt"
EXAMPLES_FILE = "batch.json"


class Dumps:
    """A dump is a checkpoint of the weights that met the batches, with those batches beside it."""

    def __init__(
        self, run: RunDirectory, checkpointer: Checkpointer, guard: Guard, most: int
    ) -> None:
        self._run = run
        self._checkpointer = checkpointer
        self._guard = guard
        self._most = most
        start = -1 if checkpointer.newest_step is None else checkpointer.newest_step
        self._abandoned = [step for step in run.nonfinite.steps() if step > start]

    def note(self, info: StepInfo) -> None:
        if info.verdict != "nonfinite":
            return
        # Dumps from an abandoned attempt stay to be read, until this one has its own.
        while self._abandoned:
            atomic.remove(self._run.nonfinite.path(self._abandoned.pop()))
        path, kept = self._run.nonfinite.path(info.step), self._run.nonfinite.steps()
        if len(kept) < self._most:
            self._write(path, info)
        found = f" Its examples are in {path / TEXT_FILE}." if path.exists() else ""
        log.warning(f"step {info.step} was skipped: its loss or gradient is not finite.{found}")
        if self._guard.has_seen_too_many:
            raise RunError(self._reason_to_stop(info.step))

    def _write(self, path: Path, info: StepInfo) -> None:
        variables, state = self._checkpointer.snapshot()
        state.learner = info.state_met or state.learner
        batches, lines = [], []
        for task, of_task in info.batches.items():
            for batch in of_task:
                batches.append({"task": task, **batch.record()})
                lines += [
                    f"# batch {len(batches)}",
                    *(f"{batch.show(n)}\n" for n in range(len(batch))),
                ]
        with atomic.staged_directory(path) as staging:
            write_checkpoint(staging, info.step, variables, state.model_dump(), {})
            records.write_record(staging / EXAMPLES_FILE, {"batches": batches})
            (staging / TEXT_FILE).write_text("\n".join(lines), "utf-8", "backslashreplace")

    def _reason_to_stop(self, step: int) -> str:
        steps = self._guard.nonfinite_steps
        reason = (
            f"Stopped at step {step}: {len(steps)} of the last {min(step, self._guard.window)} "
            f"steps were not finite ({', '.join(map(str, steps[-10:]))}), which is more than "
            "train.max_nonfinite. Lower optimizer.learning_rate and resume; or mend the data, "
            "and go on in a new --model_dir with init_from naming this run."
        )
        if dumped := self._run.nonfinite.steps():
            reason += (
                " To see what went wrong:\n  tfengine_train --model_dir "
                f"{shlex.quote(str(self._run.path))} --replay {dumped[-1]}"
            )
        return reason
