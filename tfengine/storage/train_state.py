"""What a checkpoint holds beside its variables. The names of the fields are the stored keys."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import BaseModel

from tfengine.storage.records import Record


class Point(NamedTuple):
    """A step at which the dev set is scored."""

    step: int
    epochs: int = 0  # completed


@dataclass(frozen=True)
class ControllerState:
    """The current phase, and what the dev scores have done to it so far."""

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


class StepState(BaseModel):
    """What the training step keeps on the host."""

    carry: dict[str, Record]  # by task
    loss_scale: Record
    lanes: int  # A replay needs the same number, to draw the same noise.


class RunIdentity(BaseModel):
    """What gives the weights their meaning."""

    config: Record
    vocabularies: dict[str, str]  # fingerprints
    corpora: dict[str, str]  # likewise


class TrainState(RunIdentity):
    cursors: dict[str, Record]  # by task
    controller: ControllerState
    learner: StepState
    guard: Record
    log: Record
    evaluations: list[str] = []  # that are due at this step
    kept_for_good: list[int] = []  # whatever a later start sets train.keep_every to
