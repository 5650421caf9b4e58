"""What is trained, and for how long."""

from collections.abc import Mapping
from dataclasses import dataclass

from tfengine.core.batch import Batch
from tfengine.core.protocols import Objective
from tfengine.evaluation.evaluator import Evaluation, Evaluator
from tfengine.training.regimens import Regimen
from tfengine.training.schedules import Schedule


@dataclass(frozen=True)
class TaskSpec:
    name: str
    objective: Objective
    spec: Batch
    weight: float = 1.0
    summed: bool = False  # whether the loss stays undivided
    is_lean: bool = False  # whether its graph gains nothing from most of Grappler


@dataclass(frozen=True)
class Phase:
    """A stretch of a run under one regimen. The leader's epochs and dev scores govern it."""

    index: int
    leader: str
    regimen: Regimen
    dev: Evaluator | None
    others: Mapping[str, Evaluation]  # which decide nothing, by name
    schedule: Schedule
    schedule_start: int  # the step that the schedule counts from
    last_step: int | None
    is_last: bool = True
