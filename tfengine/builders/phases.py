"""The stretches of a run. There is one, unless the regimen is serial or the model has a prelude."""

import math
from collections.abc import Mapping

from tfengine.builders.task_data import TaskData
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.training.regimens import Alternating, Regimen, SameBatch
from tfengine.training.schedules import Constant, Descent, Plateau, Schedule


def leaders(config: Config) -> list[str]:
    """The task that governs each phase."""
    if config.prelude:
        return [config.prelude, config.first_task]
    return list(config.all_tasks) if config.is_serial else [config.first_task]


def regimen_of(config: Config, leader: str) -> Regimen:
    batches = {name: task.batches for name, task in config.all_tasks.items()}
    rounds = config.train.update_every
    if config.is_serial or config.prelude:
        return SameBatch({leader: batches.get(leader, 1)}, rounds)
    if config.regimen is None or config.regimen.type == "same_batch":
        return SameBatch(batches, rounds)
    weights = config.regimen.weights or [1.0] * len(batches)
    by_task = weights if isinstance(weights, dict) else dict(zip(batches, weights, strict=True))
    return Alternating(batches, by_task, rounds)


def last_epoch(config: Config, task: str) -> int | None:
    if task not in leaders(config) or task == config.prelude:
        return None
    return config.all_tasks[task].max_epochs or config.train.max_epochs


def last_step(config: Config, index: int, start: int) -> int | None:
    """A serial task with no limit of its own gets an equal share of the steps that are left."""
    remaining = leaders(config)[index:]
    if remaining[0] == config.prelude:
        return min(n for n in (config.train.prelude_steps, config.train.max_steps) if n is not None)
    task, limit = config.all_tasks[remaining[0]], config.train.max_steps
    if task.max_steps is not None:
        return start + task.max_steps if limit is None else min(limit, start + task.max_steps)
    if limit is None or last_epoch(config, remaining[0]) is not None:
        return limit
    return start + math.ceil((limit - start) / len(remaining))


def schedule_of(config: Config, leader: str) -> tuple[Schedule, int]:
    """Also the step that it counts from. A prelude and what follows each run through their own."""
    schedule, prelude = config.schedule, config.train.prelude_steps or 0
    start = 0 if leader == config.prelude else prelude
    if isinstance(schedule, Descent) and prelude and schedule.decay_steps:
        steps = prelude if leader == config.prelude else max(1, schedule.decay_steps - prelude)
        return schedule.model_copy(update={"decay_steps": steps}), start
    if isinstance(schedule, Plateau) and leader == config.prelude:
        return Constant(warmup_steps=schedule.warmup_steps), start
    return schedule, start


def steps_per_epoch(config: Config, leader: str, task_data: TaskData) -> float:
    return len(task_data.sampler.batches(1)) / regimen_of(config, leader).mean_draw(leader)


def expected_ends(config: Config, datasets: Mapping[str, TaskData]) -> list[int]:
    """Where the limits will end each phase, up to the first that they never end."""
    steps = [0]
    for index, leader in enumerate(leaders(config)):
        ends = [step] if (step := last_step(config, index, steps[-1])) is not None else []
        if (epochs := last_epoch(config, leader)) is not None:
            batches = epochs * len(datasets[leader].sampler.batches(1))
            updates = batches / regimen_of(config, leader).mean_draw(leader)
            ends.append(steps[-1] + math.ceil(updates))
        if not ends:
            break
        steps.append(min(ends))
    return steps[1:]


def expected_steps(config: Config, datasets: Mapping[str, TaskData]) -> int | None:
    ends = expected_ends(config, datasets)
    return ends[-1] if len(ends) == len(leaders(config)) else None


def decay_to_the_end(
    config: Config, datasets: Mapping[str, TaskData], earlier: Config | None, step: int
) -> dict[str, int | None]:
    """Returns the changes that keep a run from training at a learning rate of 0.

    `earlier` is the config of the checkpoint at `step`, if the run resumes.
    """
    schedule, end = config.schedule, expected_steps(config, datasets)
    if not isinstance(schedule, Descent):
        return {}
    decay = schedule.decay_steps
    if end is None and (decay is None or (decay <= step and not schedule.min_learning_rate)):
        raise UsageError(
            f"The {schedule.type} schedule needs to know where the run ends. Set "
            f"train.max_steps, train.max_epochs or {'a later ' * bool(decay)}schedule.decay_steps."
        )
    if decay is not None and (schedule.min_learning_rate or (end is not None and end <= decay)):
        return {}
    if end is None:
        return {"train.max_steps": decay}
    if decay is not None and earlier is None:
        raise UsageError(
            f"The learning rate would be 0 from schedule.decay_steps={decay} to the run's end at "
            f"step {end}. Remove that key, or set schedule.min_learning_rate."
        )
    # An epoch's length may vary, and a resume with no change must not move the schedule for that.
    is_unchanged = earlier is not None and earlier.fingerprint() == config.fingerprint()
    if decay is not None and is_unchanged and (step < decay or end != config.train.max_steps):
        return {}
    return {"schedule.decay_steps": min(end, 2**31 - 1) or None}
