"""Everything that happens between two updates."""

from tfengine.core.errors import Paused
from tfengine.data.batching.loader import DataLoaders
from tfengine.evaluation.options import DEV
from tfengine.evaluation.supervisor import Supervisor
from tfengine.runtime.signals import Interruptions
from tfengine.training.checkpointer import Checkpointer
from tfengine.training.dumps import Dumps
from tfengine.training.learner import Learner, Work, counted
from tfengine.training.metrics_logger import MetricsLogger
from tfengine.training.plateau import Point
from tfengine.training.profiler import Profiler
from tfengine.training.specs import Phase
from tfengine.training.steering import Steering
from tfengine.training.stepper import Stepper
from tfengine.training.triggers import Triggers

TOLD_TO_STOP = "should_stop"

# Each queued evaluation keeps a checkpoint on disk.
_MOST_STEPS_QUEUED = 4


class Controller:
    def __init__(
        self,
        learner: Learner,
        stepper: Stepper,
        loaders: DataLoaders,
        triggers: Triggers,
        steering: Steering,
        supervisor: Supervisor,
        checkpointer: Checkpointer,
        logger: MetricsLogger,
        dumps: Dumps,
        profiler: Profiler,
        interruptions: Interruptions,
    ) -> None:
        self._learner = learner
        self._stepper = stepper
        self._loaders = loaders
        self._triggers = triggers
        self._steering = steering
        self._supervisor = supervisor
        self._checkpointer = checkpointer
        self._logger = logger
        self._dumps = dumps
        self._profiler = profiler
        self._interruptions = interruptions
        self._evaluations: list[str] = []  # due at the current step
        self._unread_epochs: dict[int, int] = {}  # by step
        self._pausing = False
        self._told_to_stop = False
        # A resume repeats the newest checkpoint's decisions, and needs all that they may read.
        self._needed_on_resume = steering.pinned()

    def begin(self, phase: Phase) -> None:
        self._phase = phase
        self._epochs = self._completed_epochs()
        self._steering.enter(phase, self._learner.step, self._supervisor.best)
        self._first_step = self._steering.now.phase_start + (phase.index > 0)
        self._supervisor.begin(phase.dev, phase.others, self._first_step)
        if self._checkpointer.newest_step is None:
            self._plan_evaluations(range(0))
            if self._evaluations or self.reason_to_end():
                self.commit()

    def reason_to_end(self) -> str | None:
        """Why the phase is over, if it is."""
        if self._told_to_stop and not (self._phase.is_last and self._limit_reached()):
            return TOLD_TO_STOP
        if self._steering.stopped:
            return "early_stopping"
        return self._limit_reached()

    def learning_rate(self) -> float:
        return self._steering.learning_rate(self._learner.step + 1)

    def report(self, work: Work) -> None:
        leader, steering, step = self._phase.leader, self._steering, self._learner.step
        before, self._epochs = self._epochs, self._completed_epochs()
        ended_epochs = range(before + 1, self._epochs + 1)
        for epochs in ended_epochs:
            steering.epoch_ended(epochs)
        examples = counted(work.get(leader, ())).counts["examples"]
        steering.change(examples_since_evaluation=steering.now.examples_since_evaluation + examples)
        self._plan_evaluations(ended_epochs)
        self._unread_epochs[step] = self._loaders[leader].cursor.last_epoch
        if self._stepper.reading_due or self._triggers.log_due(step):
            self._read_updates()
        self._profiler.after(step)
        self._supervisor.check()
        self._told_to_stop = bool(self._interruptions.should_stop())

    def checkpoint_due(self) -> bool:
        """After a signal or the time limit, the `settle` that follows ends the run."""
        ending = self.reason_to_end() is not None
        self._pausing = self._interruptions.out_of_time and not (ending and self._phase.is_last)
        leaving = self._pausing or self._interruptions.signal_number is not None
        scored = bool(self._evaluations)
        return ending or leaving or scored or self._triggers.save_due(self._learner.step)

    def commit(self) -> None:
        self._read_updates()
        self._checkpointer.commit(
            self._evaluations, self._triggers.stays_for_good(self._learner.step)
        )
        self._needed_on_resume = self._steering.pinned()
        self._triggers.note_save()
        self._supervisor.submit(self._learner.step, self._evaluations)

    def settle(self) -> None:
        """Acts on the scores that are due. The newest checkpoint holds the state before this."""
        self._prune()
        self._leave_if_asked()
        if not self._limit_reached():
            self._steering.act_on_due_scores(
                self._phase, self._learner, self._supervisor, self._while_waiting
            )
        if backlog := self._supervisor.queued_steps()[:-_MOST_STEPS_QUEUED]:
            self._supervisor.wait(backlog[-1], self._while_waiting)

    def drain(self) -> None:
        """Scores the last step too. No score decides anything now, so a run can be extended."""
        self._logger.flush()
        self._supervisor.submit(self._learner.step, [DEV])
        self._supervisor.wait(self._learner.step, self._while_waiting)
        self._prune()

    def _read_updates(self) -> None:
        for update in self._stepper.read():
            self._logger.add(update, self._phase.leader, self._unread_epochs.pop(update.step))
            self._dumps.note(update)

    def _limit_reached(self) -> str | None:
        if self._phase.last_step is not None and self._learner.step >= self._phase.last_step:
            return "max_steps"
        return "max_epochs" if self._loaders[self._phase.leader].exhausted else None

    def _completed_epochs(self) -> int:
        return self._loaders[self._phase.leader].cursor.epoch - 1

    def _plan_evaluations(self, ended_epochs: range) -> None:
        step, examples = self._learner.step, self._steering.now.examples_since_evaluation
        due = self._triggers.evaluations_due(step, examples, ended_epochs)
        self._evaluations = [
            n for n in due if (self._phase.dev if n == DEV else n in self._phase.others)
        ]
        if DEV in self._evaluations:
            self._steering.expect(Point(step, self._epochs))

    def _while_waiting(self) -> None:
        self._interruptions.ask_other_workers()
        self._leave_if_asked()

    def _prune(self) -> None:
        pinned = self._needed_on_resume | self._steering.pinned() | self._supervisor.pinned()
        self._checkpointer.prune(pinned)

    def _leave_if_asked(self) -> None:
        """Scores the newest checkpoint first, so that it can be chosen as the best."""
        if self._interruptions.signal_number is None and not self._pausing:
            return
        newest = self._checkpointer.newest_step
        is_of_this_phase = newest is not None and newest >= self._first_step
        self._supervisor.finish_for_stop(newest if is_of_this_phase else None)
        self._interruptions.raise_if_signalled()
        raise Paused(f"Paused at step {self._learner.step} by train.max_minutes.")
