"""Scores taking effect on the learning rate and the weights, at steps that timing cannot move."""

import dataclasses
from collections.abc import Callable

from pydantic import TypeAdapter

from tfengine.core.console import log
from tfengine.evaluation.evaluator import Evaluator
from tfengine.evaluation.options import EvalOptions
from tfengine.evaluation.supervisor import Supervisor
from tfengine.storage.checkpoints import CheckpointFolder, MissingCheckpointError
from tfengine.storage.records import Record
from tfengine.training.learner import Learner
from tfengine.training.plateau import ControllerState, Decision, Point, Rules, decide
from tfengine.training.schedules import Plateau, Schedule
from tfengine.training.specs import Phase

_STATE = TypeAdapter(ControllerState)


class Steering:
    def __init__(
        self,
        schedule: Schedule,
        peak_rate: float,
        options: EvalOptions,
        stop_after_misses: int | None,
        checkpoints: CheckpointFolder,
    ) -> None:
        self.now = ControllerState()
        self.stopped = False
        self._plateau = schedule if isinstance(schedule, Plateau) else None
        self._peak_rate = peak_rate
        self._options = options
        self._stop_after_misses = stop_after_misses
        self._checkpoints = checkpoints
        # Whatever is trained while a score is pending would be thrown away by a reload.
        self._reloads = self._plateau is not None and self._plateau.reload_best
        self._lag = int(not self._reloads) if options.lag is None else options.lag

    def learning_rate(self, step: int) -> float:
        step -= self._phase.schedule_start
        return self._phase.schedule.rate(self._peak_rate, step, self.now.rate_scale)

    def change(self, **changes: object) -> None:
        self.now = dataclasses.replace(self.now, **changes)  # type: ignore[arg-type]

    def enter(self, phase: Phase, step: int, best: Record | None) -> None:
        """A new phase inherits the decayed rate and nothing else."""
        self._phase = phase
        self.stopped = False
        if phase.index > self.now.phase:
            ended = {self.now.leader: best["step"]} if best else {}
            bests, scale = self.now.earlier_bests | ended, self.now.rate_scale
            self.now = ControllerState(phase.index, step, earlier_bests=bests, rate_scale=scale)
        self.change(leader=phase.leader)

    def expect(self, point: Point) -> None:
        self.change(pending=(*self.now.pending, point), examples_since_evaluation=0)

    def epoch_ended(self, epochs: int) -> None:
        if isinstance(plateau := self._phase.schedule, Plateau) and plateau.decays_after(epochs):
            self.change(rate_scale=self.now.rate_scale * plateau.factor)

    def act_on_due_scores(
        self, phase: Phase, learner: Learner, supervisor: Supervisor, meanwhile: Callable[[], None]
    ) -> None:
        while len(self.now.pending) > self._lag and not self.stopped:
            point, *later = self.now.pending
            supervisor.wait(point.step, meanwhile)
            self.change(pending=tuple(later))
            if phase.dev and (record := supervisor.record(point.step)) is not None:
                self._act(phase.dev, point, record, learner)

    def pinned(self) -> set[int]:
        """Scores are kept as files, so only a reload needs the checkpoints behind them."""
        candidates = {self.now.best_step, *(point.step for point in self.now.pending)}
        reloadable = {step for step in candidates if step is not None and self._reloads}
        return reloadable | set(self.now.earlier_bests.values())

    def state(self) -> Record:
        return _STATE.dump_python(self.now, mode="json")

    def load(self, state: Record) -> None:
        self.now = _STATE.validate_python(state)

    def _act(self, evaluator: Evaluator, point: Point, record: Record, learner: Learner) -> None:
        rules = Rules(
            evaluator.criterion,
            self._plateau,
            self._peak_rate,
            self._stop_after_misses,
            self._options.threshold,
            self._options.grace,
        )
        self.now, decision = decide(rules, self.now, point, evaluator.score(record), learner.step)
        self.stopped = decision is Decision.STOP
        if decision is Decision.DECAY and self._plateau is not None:
            rate = self.learning_rate(learner.step + 1)
            log.info(f"step {learner.step}: no improvement; the learning rate falls to {rate:.3g}.")
            if self._plateau.reload_best and self.now.best_step is not None:
                self._reload(self._plateau, self.now.best_step, learner)
            if self._plateau.optimizer_state == "reset":
                learner.reset_optimizer()

    def _reload(self, plateau: Plateau, step: int, learner: Learner) -> None:
        try:
            with self._checkpoints.reading(step) as checkpoint:
                learner.reload(checkpoint, with_optimizer=plateau.optimizer_state == "restore")
        except MissingCheckpointError:  # Possible after going back to an earlier checkpoint.
            log.warning(f"The best weights, of step {step}, are gone and cannot be reloaded.")
        else:
            log.info(f"step {learner.step}: reloaded the best weights, of step {step}.")
