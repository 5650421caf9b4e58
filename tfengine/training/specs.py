"""What the trainer is told about its tasks and phases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import keras

from tfengine.core.batch import Batch
from tfengine.core.protocols import Objective
from tfengine.evaluation.evaluator import Evaluation, Evaluator
from tfengine.training.regimens import Regimen
from tfengine.training.schedules import Schedule


@dataclass(frozen=True)
class TaskSpec:
    model: keras.Model
    objective: Objective
    batch_spec: Batch
    weight: float = 1.0
    summed: bool = False  # whether the loss stays undivided
    is_lean: bool = False  # whether its graph gains nothing from most of Grappler
    takes_int64_ids: bool = False  # as well as int32


@dataclass(frozen=True)
class Phase:
    """A stretch of a run under one regimen. The epochs and dev scores of one task govern it."""

    leader: str  # that task
    regimen: Regimen
    dev: Evaluator | None
    others: Mapping[str, Evaluation]  # which decide nothing, by name
    schedule: Schedule
    schedule_start: int  # the step that the schedule counts from
    last_step: Callable[[int], int | None]  # given the step at which the phase began
    on_begin: Callable[[bool], None]  # given whether this process may write to the run
