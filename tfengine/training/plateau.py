"""What dev scores do to a run: lower its learning rate, reload its best weights, or stop it.

A score takes effect at a step that timing cannot move. `decide` is pure, so that it can be tested
with a list of numbers.
"""

import enum
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from tfengine.core.console import log
from tfengine.evaluation.evaluator import Evaluator
from tfengine.evaluation.metrics import Criterion, Score
from tfengine.evaluation.options import EvalOptions
from tfengine.storage.checkpoints import CheckpointFolder, MissingCheckpointError
from tfengine.storage.records import Record
from tfengine.storage.train_state import ControllerState, Point
from tfengine.training.schedules import Plateau, Schedule
from tfengine.training.specs import Phase
from tfengine.training.step import TrainStep


class Decision(enum.Enum):
    IMPROVED = enum.auto()
    WAIT = enum.auto()
    DECAY = enum.auto()
    STOP = enum.auto()


@dataclass(frozen=True)
class Rules:
    criterion: Criterion
    plateau: Plateau | None = None
    peak_rate: float = 1.0
    stop_after_misses: int | None = None
    threshold: float = 1.0
    grace: int = 0

    def improves(self, value: float | None, reference: float | None) -> bool:
        return self.criterion.beats(value, reference, (1 - self.threshold) * abs(reference or 0))


def decide(
    rules: Rules, state: ControllerState, point: Point, score: Score, now: int
) -> tuple[ControllerState, Decision]:
    """Takes in the score of `point`, at step `now`."""
    before, (value, loss) = state.references, score
    if rules.criterion.prefers(score, Score(state.best_value, state.best_loss)):
        state = replace(state, best_step=point.step, best_value=value, best_loss=loss)
    improved = rules.improves(value, before[-1] if before else None)
    latest = (value,) if improved and value is not None else before[-1:]
    state = replace(state, references=(before + latest)[-rules.grace - 1 :])
    if improved:
        return replace(state, misses=0, misses_since_decay=0), Decision.IMPROVED

    broken = value is None or not math.isfinite(value)
    excused = not broken and (len(before) <= rules.grace or rules.improves(value, before[0]))
    # A score from before the last decay says nothing about the new rate.
    if excused or point.step <= state.last_decay_step:
        return state, Decision.WAIT
    state = replace(state, misses=state.misses + 1)
    if rules.stop_after_misses and state.misses >= rules.stop_after_misses:
        return state, Decision.STOP
    if rules.plateau is None:
        return state, Decision.WAIT
    return _on_plateau(rules.plateau, rules.peak_rate, state, point, now)


def _on_plateau(
    plateau: Plateau, peak_rate: float, state: ControllerState, point: Point, now: int
) -> tuple[ControllerState, Decision]:
    if plateau.patience is None or plateau.factor == 1:
        return state, Decision.WAIT
    if point.epochs < plateau.first_epoch or plateau.decays_after(point.epochs):
        return state, Decision.WAIT
    state = replace(state, misses_since_decay=state.misses_since_decay + 1)
    patience = plateau.patience if state.decays else plateau.first_patience or plateau.patience
    if state.misses_since_decay < patience:
        return state, Decision.WAIT
    scale = state.rate_scale * plateau.factor
    at_floor = plateau.min_learning_rate > 0 and peak_rate * scale <= plateau.min_learning_rate
    if at_floor or (plateau.max_decays is not None and state.decays >= plateau.max_decays):
        return state, Decision.STOP
    decayed = replace(
        state, misses_since_decay=0, decays=state.decays + 1, rate_scale=scale, last_decay_step=now
    )
    return decayed, Decision.DECAY


class PlateauController:
    """Holds the scores that are pending, and carries out what `decide` makes of each."""

    def __init__(
        self,
        schedule: Schedule,
        peak_rate: float,
        options: EvalOptions,
        stop_after_misses: int | None,
        checkpoints: CheckpointFolder,
    ) -> None:
        self.state = ControllerState()
        self.stopped = False
        self._plateau = schedule if isinstance(schedule, Plateau) else None
        self._peak_rate = peak_rate
        self._rules = functools.partial(
            Rules,
            plateau=self._plateau,
            peak_rate=peak_rate,
            stop_after_misses=stop_after_misses,
            threshold=options.threshold,
            grace=options.grace,
        )
        self._checkpoints = checkpoints
        # Whatever is trained while a score is pending would be thrown away by a reload.
        self._reloads = self._plateau is not None and self._plateau.reload_best
        self._lag = int(not self._reloads) if options.lag is None else options.lag

    def learning_rate(self, step: int) -> float:
        step -= self._phase.schedule_start
        return self._phase.schedule.rate(self._peak_rate, step, self.state.rate_scale)

    def enter(self, index: int, phase: Phase, step: int, best: Record | None) -> None:
        """A new phase inherits the decayed rate and nothing else."""
        self._phase, self.stopped, state = phase, False, self.state
        if index > state.phase:
            bests = state.earlier_bests | ({state.leader: best["step"]} if best else {})
            state = ControllerState(index, step, earlier_bests=bests, rate_scale=state.rate_scale)
        self.state = replace(state, leader=phase.leader)

    def on_step(self, examples: int, ended_epochs: range) -> None:
        schedule, scale = self._phase.schedule, self.state.rate_scale
        for epochs in ended_epochs:
            if isinstance(schedule, Plateau) and schedule.decays_after(epochs):
                scale *= schedule.factor
        examples += self.state.examples_since_evaluation
        self.state = replace(self.state, rate_scale=scale, examples_since_evaluation=examples)

    def expect(self, point: Point) -> None:
        pending = (*self.state.pending, point)
        self.state = replace(self.state, pending=pending, examples_since_evaluation=0)

    def apply_due_scores(
        self, train_step: TrainStep, await_score: Callable[[int], Record | None]
    ) -> None:
        while len(self.state.pending) > self._lag and not self.stopped:
            point, *later = self.state.pending
            record = await_score(point.step)
            self.state = replace(self.state, pending=tuple(later))
            if self._phase.dev and record is not None:
                self._apply(self._phase.dev, point, record, train_step)

    def pinned(self) -> set[int]:
        """Scores are kept as files, so only a reload needs the checkpoints behind them."""
        candidates = {self.state.best_step, *(point.step for point in self.state.pending)}
        reloadable = {step for step in candidates if step is not None and self._reloads}
        return reloadable | set(self.state.earlier_bests.values())

    def _apply(self, dev: Evaluator, point: Point, record: Record, train_step: TrainStep) -> None:
        rules, step = self._rules(dev.criterion), train_step.step
        self.state, decision = decide(rules, self.state, point, dev.score(record), step)
        self.stopped = decision is Decision.STOP
        if decision is not Decision.DECAY or (plateau := self._plateau) is None:
            return
        rate = self.learning_rate(step + 1)
        log.info(f"step {step}: no improvement; the learning rate falls to {rate:.3g}.")
        if plateau.reload_best and (best := self.state.best_step) is not None:
            try:
                with self._checkpoints.reading(best) as checkpoint:
                    train_step.reload(checkpoint, plateau.optimizer_state == "restore")
                log.info(f"step {step}: reloaded the best weights, of step {best}.")
            except MissingCheckpointError:  # Possible after going back to an earlier checkpoint.
                log.warning(f"The best weights, of step {best}, are gone and cannot be reloaded.")
        if plateau.optimizer_state == "reset":
            train_step.optimizer.reset()
            train_step.copy_from_chief()
