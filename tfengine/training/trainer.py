"""The one training loop, and what happens between its updates."""

import contextlib
from collections.abc import Mapping, Sequence

from tfengine.core.console import log
from tfengine.core.errors import Paused
from tfengine.core.protocols import Loader
from tfengine.evaluation.options import DEV, EvalOptions
from tfengine.evaluation.supervisor import Supervisor
from tfengine.runtime.process_group import WAIT
from tfengine.runtime.signals import Interruptions
from tfengine.storage.records import Record
from tfengine.storage.run_directory import RunDirectory
from tfengine.storage.train_state import Point, RunIdentity
from tfengine.training.checkpointer import Checkpointer
from tfengine.training.dumps import Dumps
from tfengine.training.metrics_logger import Callback, MetricsLogger
from tfengine.training.options import TrainOptions
from tfengine.training.plateau import PlateauController
from tfengine.training.profiler import Profiler
from tfengine.training.specs import Phase
from tfengine.training.step import COPY, Batches, TrainStep
from tfengine.training.triggers import Triggers

TOLD_TO_STOP = "should_stop"

_UPDATE, _READ, _PHASE = "update", "read", "phase"  # orders to the other workers
_MOST_STEPS_QUEUED = 4  # Each queued evaluation keeps a checkpoint on disk.


class Trainer:
    """Making one writes nothing. `train` needs the run directory's lock.

    With several workers, the chief calls `train` and the others call `follow`.
    """

    def __init__(
        self,
        run: RunDirectory,
        identity: RunIdentity,
        train_step: TrainStep,
        loaders: Mapping[str, Loader],
        phases: Sequence[Phase],
        plateau: PlateauController,
        options: TrainOptions,
        eval_options: EvalOptions,
        read_every: int,
    ) -> None:
        self.train_step = train_step
        self.loaders = loaders
        self._run = run
        self._phases = phases
        self._plateau = plateau
        self._options = options
        self._read_every = read_every
        self._triggers = Triggers(options, eval_options)
        self._logger = MetricsLogger(run.log_file, options.log_every)
        self.checkpointer = Checkpointer(
            run, options.keep, identity, train_step, loaders, plateau, self._logger
        )
        self._evaluations: list[str] = []  # due at the current step
        self._unread_epochs: dict[int, int] = {}  # by step
        self._pausing = False
        self._told_to_stop = False

    @property
    def step(self) -> int:
        return self.train_step.step

    def train(
        self,
        supervisor: Supervisor,
        interruptions: Interruptions,
        callbacks: Sequence[Callback],
        logs_each_task: bool,
    ) -> str:
        """Trains through the remaining phases, and returns the reason that training ended."""
        self._supervisor, self._interruptions = supervisor, interruptions
        run, options = self._run, self._options
        self._dumps = Dumps(run, self.checkpointer, self.train_step.guard, options.max_dumps)
        self._profiler = Profiler(run.tensorboard / "train", options.profile_steps, self.step)
        with interruptions.listening(), self._profiler, self._closing_loaders(), supervisor:
            self._logger.open(callbacks, logs_each_task)
            self.train_step.copy_from_chief()  # Each worker has read its own first weights.
            index = self._plateau.state.phase
            while True:
                reason = self._train_phase(index)
                out_of_steps = options.max_steps is not None and self.step >= options.max_steps
                if self._is_last_phase or out_of_steps or reason == TOLD_TO_STOP:
                    return reason
                index += 1
                log.info(f"step {self.step}: the task {self._phases[index].leader} begins.")

    def follow(self, interruptions: Interruptions) -> Record:
        """Repeats what the chief does to the weights, and returns what it says of the end."""
        with interruptions.listening(), self._closing_loaders():
            while True:
                kind, details = self.train_step.group.await_order(interruptions.signal_number)
                if kind == _UPDATE:
                    self.train_step(self._next_batches(details["draw"]), details["rate"])
                elif kind == _READ:
                    list(self.train_step.read())
                elif kind == COPY:
                    self.train_step.copy_from_chief()
                elif kind == _PHASE:
                    self._phases[details["index"]].on_begin(False)
                elif kind != WAIT:
                    return details

    def _train_phase(self, index: int) -> str:
        self._begin(index)
        self._apply_eval_results()  # Repeats whatever a crash interrupted.
        while not (reason := self._reason_to_end()):
            draw = self._phase.regimen.draw(self.train_step.seed, self.step)
            rate = self._plateau.learning_rate(self.step + 1)
            self.train_step.group.order(_UPDATE, draw=draw, rate=rate)
            batches = self._next_batches(draw)
            self.train_step(batches, rate)
            self._on_step(batches)
            if self._is_checkpoint_due():
                self._save()
                self._apply_eval_results()
        self._finish()
        return reason

    def _begin(self, index: int) -> None:
        self._phase = phase = self._phases[index]
        phase.on_begin(True)
        self.train_step.group.order(_PHASE, index=index)
        self._epochs = self._leader.completed_epochs
        self._plateau.enter(index, phase, self.step, self._supervisor.best)
        start = self._plateau.state.phase_start
        self._first_step, self._last_step = start + (index > 0), phase.last_step(start)
        self._supervisor.begin(phase.dev, phase.others, self._first_step)
        if self.checkpointer.newest_step is None:
            self._plan_evaluations(range(0))
            if self._evaluations or self._reason_to_end():
                self._save()

    def _next_batches(self, draw: Mapping[str, int]) -> Batches:
        return {task: self.loaders[task].take(count) for task, count in draw.items()}

    def _on_step(self, batches: Batches) -> None:
        ended_epochs = range(self._epochs + 1, self._leader.completed_epochs + 1)
        self._epochs = self._leader.completed_epochs
        self._plateau.on_step(sum(map(len, batches.get(self._phase.leader, ()))), ended_epochs)
        self._plan_evaluations(ended_epochs)
        self._unread_epochs[self.step] = self._leader.last_epoch
        is_reading_due = self.step % self._read_every == 0 or self.train_step.guard.needs_every_norm
        if is_reading_due or self._triggers.log_due(self.step):
            self._read_updates()
        self._profiler.after(self.step)
        self._supervisor.check()
        self._told_to_stop = bool(self._interruptions.should_stop())
        is_done = self._is_last_phase and self._reason_to_end()
        self._pausing = self._interruptions.out_of_time and not is_done

    def _is_checkpoint_due(self) -> bool:
        is_ending = self._is_leaving or self._reason_to_end()
        return bool(is_ending or self._evaluations or self._triggers.save_due(self.step))

    def _save(self) -> None:
        self._read_updates()
        self.checkpointer.save(self._evaluations, self._triggers.stays_for_good(self.step))
        self._triggers.note_save()
        self._supervisor.submit(self.step, self._evaluations)

    def _apply_eval_results(self) -> None:
        """Acts on the scores that are due. The newest checkpoint holds the state before this."""
        self.checkpointer.prune(self._supervisor.pinned())
        self._leave_if_asked()
        if not self._limit_reached():
            self._plateau.apply_due_scores(self.train_step, self._await_score)
        if backlog := self._supervisor.queued_steps()[:-_MOST_STEPS_QUEUED]:
            self._await_score(backlog[-1])

    def _finish(self) -> None:
        """Scores the last step too. No score decides anything now, so a run can be extended."""
        self._logger.flush()
        self._supervisor.submit(self.step, [DEV])
        self._await_score(self.step)
        self.checkpointer.prune(self._supervisor.pinned())

    def _reason_to_end(self) -> str | None:
        if self._told_to_stop and not (self._is_last_phase and self._limit_reached()):
            return TOLD_TO_STOP
        return "early_stopping" if self._plateau.stopped else self._limit_reached()

    def _limit_reached(self) -> str | None:
        if self._last_step is not None and self.step >= self._last_step:
            return "max_steps"
        return "max_epochs" if self._leader.exhausted else None

    def _read_updates(self) -> None:
        if not self._unread_epochs:  # An order makes every worker wait for the others.
            return
        self.train_step.group.order(_READ)
        for info in self.train_step.read():
            self._logger.add(info, self._phase.leader, self._unread_epochs.pop(info.step))
            self._dumps.note(info)

    def _plan_evaluations(self, ended_epochs: range) -> None:
        phase, examples = self._phase, self._plateau.state.examples_since_evaluation
        due = self._triggers.evaluations_due(self.step, examples, ended_epochs)
        self._evaluations = [n for n in due if (phase.dev if n == DEV else n in phase.others)]
        if DEV in self._evaluations:
            self._plateau.expect(Point(self.step, self._epochs))

    def _await_score(self, step: int) -> Record | None:
        def meanwhile() -> None:
            self._interruptions.ask_other_workers()
            self._leave_if_asked()

        self._supervisor.wait(step, meanwhile)
        return self._supervisor.record(step)

    def _leave_if_asked(self) -> None:
        """Scores the newest checkpoint first, so that it can be chosen as the best."""
        if not self._is_leaving:
            return
        newest = self.checkpointer.newest_step
        is_of_this_phase = newest is not None and newest >= self._first_step
        self._supervisor.finish_for_stop(newest if is_of_this_phase else None)
        self._interruptions.raise_if_signalled()
        raise Paused(f"Paused at step {self.step} by train.max_minutes.")

    def _closing_loaders(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        for loader in self.loaders.values():
            stack.callback(loader.close)
        return stack

    @property
    def _leader(self) -> Loader:
        return self.loaders[self._phase.leader]

    @property
    def _is_last_phase(self) -> bool:
        return self._phase is self._phases[-1]

    @property
    def _is_leaving(self) -> bool:
        return self._pausing or self._interruptions.signal_number is not None
