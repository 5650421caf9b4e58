"""Scoring a run's checkpoints from another process, which never steers the training."""

import contextlib
import time
from collections.abc import Callable

from tfengine.core.console import log
from tfengine.core.errors import RunError
from tfengine.evaluation.evaluator import EvalResult, Evaluator
from tfengine.storage.checkpoints import Checkpoint, Lineage, MissingCheckpointError
from tfengine.storage.records import DamagedError, Record
from tfengine.storage.run_directory import RunDirectory
from tfengine.storage.watchers import WatcherFolder

POLL_SECONDS = 1.0
_REMINDER_SECONDS = 300.0


class PollTimeout:
    """Waits, says what for, and gives up after a time in which nothing has happened."""

    def __init__(self, timeout_seconds: float | None) -> None:
        self._timeout_seconds = timeout_seconds
        self.restart()

    def restart(self) -> None:
        self._since = self._next_reminder = time.monotonic()

    def wait(self, awaited: str, seconds: float = POLL_SECONDS) -> None:
        now = time.monotonic()
        if self._timeout_seconds is not None and now - self._since >= self._timeout_seconds:
            raise RunError(
                f"Timed out after {self._timeout_seconds:g} s of waiting for {awaited}. Check "
                "that tfengine_train is running, or raise --timeout_secs."
            )
        if now >= self._next_reminder:
            log.info(f"Waiting for {awaited}.")
            self._next_reminder = now + _REMINDER_SECONDS
        time.sleep(seconds)


class Watcher:
    """The caller owns `folder`, which is what keeps unscored checkpoints from being pruned."""

    def __init__(
        self,
        run: RunDirectory,
        folder: WatcherFolder,
        load: Callable[[Checkpoint], None],
        evaluator: Evaluator,
        announce: Callable[[EvalResult, bool], None],
        latest_only: bool = False,
        lowest_step: int = 0,
    ) -> None:
        self._run = run
        self._folder = folder
        self._load = load
        self._evaluator = evaluator
        self._announce = announce
        self._latest_only = latest_only
        self._lowest_step = lowest_step
        # A checkpoint may have been repaired since, or passed over by a watcher in more of a hurry.
        folder.forget_unscored(run.checkpoints.steps()[-1 if latest_only else 0 :])

    def watch(
        self, interval_seconds: float, timeout: PollTimeout, should_stop: Callable[[], bool]
    ) -> None:
        """Until training has finished and nothing is left to score."""
        next_poll = 0.0
        while True:
            # Before the listing, or the last checkpoint could arrive between the two unseen.
            stopping = should_stop()
            finished = stopping or self._run.is_over()
            if finished or time.monotonic() >= next_poll:
                next_poll = time.monotonic() + interval_seconds
                if self.poll() and not stopping:
                    timeout.restart()
                    continue
                if finished:
                    return
            elif self._backlog():
                timeout.restart()
            awaited = f"the next checkpoint in {self._run.checkpoints.folder}"
            timeout.wait(awaited, min(POLL_SECONDS, max(interval_seconds, 0.05)))

    def poll(self) -> int:
        """Deals with every checkpoint that the ledger lacks, and returns how many there were."""
        backlog = self._backlog()
        for step, checkpoint_id in backlog.items():
            self._folder.record(self._score(step, checkpoint_id))
        return len(backlog)

    def _backlog(self) -> Lineage:
        """Passing over checkpoints at once, even between polls, lets the trainer prune them."""
        lineage = self._run.checkpoints.lineage()
        if lineage and self._folder.set_aside_all_but(lineage):
            log.info("The run has gone back to an earlier checkpoint. Later scores are set aside.")
            self._recover_best()
        backlog = {}
        for step in self._folder.unrecorded(lineage):
            if step < self._lowest_step or (self._latest_only and step < max(lineage)):
                skipped = {"step": step, "checkpoint": lineage[step], "skipped": "latest_only"}
                self._folder.record(skipped)
            else:
                backlog[step] = lineage[step]
        return backlog

    def _score(self, step: int, checkpoint_id: str) -> Record:
        heading = {"step": step, "checkpoint": checkpoint_id}
        try:
            with self._run.checkpoints.reading(step) as checkpoint:
                self._load(checkpoint)
                result = self._evaluator(step)
                record = result.record | {"checkpoint": checkpoint.id}
                # The copy comes first: a crash after the ledger line would never make it.
                is_best = self._keep_if_best(checkpoint, record)
        except MissingCheckpointError:
            log.warning(f"Step {step} was pruned while this watcher was not running.")
            return heading | {"skipped": "missed"}
        except DamagedError as error:
            log.warning(str(error))
            return heading | {"error": str(error)}
        self._announce(result, is_best)
        return record

    def _keep_if_best(self, checkpoint: Checkpoint, record: Record) -> bool:
        score, best = map(self._evaluator.score, (record, self._folder.best_record()))
        is_best = self._evaluator.criterion.prefers(score, best)
        if is_best:
            self._folder.keep_as_best(checkpoint, record)
        return is_best

    def _recover_best(self) -> None:
        for record in self._folder.ledger():
            with (
                contextlib.suppress(MissingCheckpointError, DamagedError),
                self._run.checkpoints.reading(record["step"]) as checkpoint,
            ):
                self._keep_if_best(checkpoint, record)
