"""What a dev score does to a run. Pure, so that it can be tested with a list of numbers."""

import dataclasses
import enum
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tfengine.evaluation.metrics import Criterion, Score
from tfengine.training.schedules import Plateau


class Point(NamedTuple):
    """An evaluation point."""

    step: int
    epochs: int = 0  # completed


@dataclass(frozen=True)
class ControllerState:
    phase: int = 0
    phase_start: int = 0
    leader: str = ""
    earlier_bests: dict[str, int] = field(default_factory=dict)  # by the leader of each phase
    examples_since_evaluation: int = 0
    pending: tuple[Point, ...] = ()  # whose scores have yet to take effect
    best_step: int | None = None
    best_value: float | None = None
    best_loss: float | None = None
    references: tuple[float, ...] = ()  # the last improved value, as of each recent score
    misses: int = 0  # since the last improvement
    misses_since_decay: int = 0
    decays: int = 0
    rate_scale: float = 1.0
    last_decay_step: int = -1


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
        state = dataclasses.replace(state, best_step=point.step, best_value=value, best_loss=loss)
    improved = rules.improves(value, before[-1] if before else None)
    latest = (value,) if improved and value is not None else before[-1:]
    state = dataclasses.replace(state, references=(before + latest)[-rules.grace - 1 :])
    if improved:
        return dataclasses.replace(state, misses=0, misses_since_decay=0), Decision.IMPROVED

    broken = value is None or not math.isfinite(value)
    excused = not broken and (len(before) <= rules.grace or rules.improves(value, before[0]))
    # A score from before the last decay says nothing about the new rate.
    if excused or point.step <= state.last_decay_step:
        return state, Decision.WAIT
    state = dataclasses.replace(state, misses=state.misses + 1)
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
    state = dataclasses.replace(state, misses_since_decay=state.misses_since_decay + 1)
    patience = plateau.patience if state.decays else plateau.first_patience or plateau.patience
    if state.misses_since_decay < patience:
        return state, Decision.WAIT
    scale = state.rate_scale * plateau.factor
    at_floor = plateau.min_learning_rate > 0 and peak_rate * scale <= plateau.min_learning_rate
    if at_floor or (plateau.max_decays is not None and state.decays >= plateau.max_decays):
        return state, Decision.STOP
    decayed = dataclasses.replace(
        state, misses_since_decay=0, decays=state.decays + 1, rate_scale=scale, last_decay_step=now
    )
    return decayed, Decision.DECAY
