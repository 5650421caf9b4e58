"""The thread that scores checkpoints on a copy of the model while training goes on."""

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from tfengine.evaluation.evaluator import EvalResult, Evaluation, Evaluator
from tfengine.evaluation.options import DEV
from tfengine.runtime.devices import thread_pool
from tfengine.storage import atomic, records
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import DamagedError, Record
from tfengine.storage.run_directory import RunDirectory, ScoreFolder

_POLL_SECONDS = 0.05
PROVISIONAL = "provisional"

# Given an evaluation's name, what it found, and whether that is the new best.
Announce = Callable[[str, EvalResult, bool], None]


class _Cancelled(Exception):
    pass


class Supervisor:
    """Its methods belong to the training thread. An interrupted evaluation stores nothing."""

    def __init__(
        self, run: RunDirectory, load: Callable[[Checkpoint], None], announce: Announce
    ) -> None:
        self._run = run
        self._load = load
        self._announce = announce
        self._dev: Evaluator | None = None
        self._evaluations: Mapping[str, Evaluation] = {}
        self._jobs: dict[tuple[int, str], concurrent.futures.Future[None]] = {}
        self._thread = thread_pool(1, "supervisor")
        self._cancelled = threading.Event()
        self._stopping = threading.Event()
        self.best: Record | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cancelled.set()
        self._thread.shutdown(cancel_futures=True)

    def begin(
        self, dev: Evaluator | None, others: Mapping[str, Evaluation], first_step: int
    ) -> None:
        """Takes charge of the checkpoints from `first_step` on, and makes good after a crash."""
        self._dev = dev
        self._evaluations = {**others, DEV: dev} if dev else others
        self.best = None
        steps = [step for step in self._run.checkpoints.steps() if step >= first_step]
        for step in steps:
            if not dev or (record := self._run.scores.read(step)) is None:
                continue
            if record.get(PROVISIONAL):
                atomic.remove(self._run.scores.path(step))
            else:
                self.best = self._pointer_if_best(record) or self.best
        if self.best:
            records.write_record(self._run.best_file, self.best)
        else:
            atomic.remove(self._run.best_file)
        for step in steps:
            with contextlib.suppress(DamagedError), self._run.checkpoints.reading(step) as stored:
                self.submit(step, stored.state.evaluations)

    def submit(self, step: int, names: Iterable[str]) -> None:
        """Queues those of these evaluations that are neither done nor queued."""
        for name in names:
            if self._is_wanted(step, name):
                self._jobs[step, name] = self._thread.submit(self._score, step, name)

    def finish_for_stop(self, step: int | None) -> None:
        """Completes the dev scores, and adds one for `step`, at which the run stops early.

        That score is provisional: a resume discards it, and so equals a run that never stopped.
        """
        self._stopping.set()
        if step is not None and self._is_wanted(step, DEV):
            self._jobs[step, DEV] = self._thread.submit(self._score, step, DEV, provisional=True)
        for (_, name), job in self._jobs.items():
            if name == DEV:
                job.result()

    def check(self) -> None:
        """Raises what the thread has raised."""
        for key, job in list(self._jobs.items()):
            if job.done():
                job.result()
                del self._jobs[key]

    def wait(self, through_step: int, meanwhile: Callable[[], None]) -> None:
        """Until every evaluation up to that step is done. `meanwhile` may raise to give up."""
        while jobs := [job for (step, _), job in self._jobs.items() if step <= through_step]:
            meanwhile()
            concurrent.futures.wait(jobs, _POLL_SECONDS, concurrent.futures.FIRST_COMPLETED)
            self.check()

    def queued_steps(self) -> list[int]:
        self.check()
        return sorted({step for step, _ in self._jobs})

    def pinned(self) -> set[int]:
        # In this order: a job that leaves the queue has already moved the pointer.
        queued, best = self.queued_steps(), self.best
        return {*queued, *([best["step"]] if best else [])}

    def record(self, step: int) -> Record | None:
        return self._run.scores.read(step)

    def _is_wanted(self, step: int, name: str) -> bool:
        is_new = (step, name) not in self._jobs and not self._folder(name).path(step).exists()
        return is_new and name in self._evaluations

    def _score(self, step: int, name: str, provisional: bool = False) -> None:
        with self._run.checkpoints.reading(step) as checkpoint:
            self._load(checkpoint)
        result = self._evaluations[name](step, lambda: self._give_up_if_cancelled(name))
        traces = {} if name == DEV else {"traces": result.traces}
        self._folder(name).write(
            result.record | traces | ({PROVISIONAL: True} if provisional else {})
        )
        pointer = self._pointer_if_best(result.record) if name == DEV else None
        if pointer:
            records.write_record(self._run.best_file, pointer)
            self.best = pointer
        self._announce(name, result, pointer is not None)

    def _pointer_if_best(self, record: Record | None) -> Record | None:
        evaluator = self._dev
        assert evaluator is not None
        score, best = map(evaluator.score, (record, self.best and self.record(self.best["step"])))
        if record is None or not evaluator.criterion.prefers(score, best):
            return None
        return {"step": record["step"], "metric": evaluator.criterion.name, "value": score.value}

    def _folder(self, name: str) -> ScoreFolder:
        return self._run.scores if name == DEV else self._run.samples(name)

    def _give_up_if_cancelled(self, name: str) -> None:
        if self._cancelled.is_set() or (self._stopping.is_set() and name != DEV):
            raise _Cancelled
