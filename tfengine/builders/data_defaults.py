"""Defaults that a run's first start derives from its data, and that its config then records."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfengine.builders import phases
from tfengine.builders.task_data import Material
from tfengine.config.loading import Draft
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.core.standardization import Standardization
from tfengine.data.numbers import numbers_of
from tfengine.data.splits import Splits
from tfengine.evaluation.references import bleu_tokenizer, sample_references
from tfengine.objectives.elementwise import SquaredErrorOptions

Changes = dict[str, Any]  # by dotted key

_MOST_STEPS = 100_000  # unless one epoch is longer
_LONGEST_WARMUP = 4000
_SCORES_IN_A_RUN = 10
_SHORTEST_INTERVAL, _USUAL_INTERVAL, _LONGEST_INTERVAL = 50, 500, 5000


def standardizations(
    config: Config, splits: Mapping[str, Splits], origin: Config | None
) -> Changes:
    """Chooses `objective.offset` and `scale` for each task that learns a value."""
    changes: Changes = {}
    by_model: dict[str, Standardization] = {}
    for task, options in config.all_tasks.items():
        stated = options.objective
        if not isinstance(stated, SquaredErrorOptions):
            continue
        model = task if options.head else config.first_task
        if stated.offset is not None or stated.scale is not None:
            chosen = stated.standardization
        else:
            chosen = by_model.get(model) or _fitted(config, task, splits[task], origin)
        by_model.setdefault(model, chosen)
        for key, value in chosen._asdict().items():
            if getattr(stated, key) is None:
                changes[f"{config.prefix(task)}objective.{key}"] = value
    return changes


def _fitted(config: Config, task: str, splits: Splits, origin: Config | None) -> Standardization:
    """Fine-tuning keeps the units that the weights have learnt, unless they are far off."""
    name = config.recipe(task).target
    values = np.concatenate([numbers_of(part, name, np.float64) for part in splits.train.parts()])
    values = values[~np.isnan(values)]
    if origin is not None:
        before = origin.all_tasks.get(task if config.all_tasks[task].head else origin.first_task)
        inherited = (
            getattr(before.objective, "standardization", Standardization()) if before else None
        )
        if inherited and inherited.suits(values, limit=100):
            return inherited
    return Standardization.fit(values)


def from_data(config: Config, draft: Draft, materials: Mapping[str, Material]) -> Changes:
    """Chooses the length of the run, its warm-up, and when and how it is scored."""
    changes: Changes = {}
    # Each of these reads what the ones before it have chosen.
    for derive in (_length, _prelude, _pace, _bleu_tokenizer, _metrics):
        changes |= dict(derive(config.changed(changes), draft, materials))
    return changes


def _length(
    config: Config, draft: Draft, materials: Mapping[str, Material]
) -> Iterator[tuple[str, Any]]:
    if config.train.max_steps is not None and draft.leaves_open("train", "max_steps"):
        tasks = config.all_tasks if config.is_serial else [config.first_task]
        steps = sum(_steps_for(config, task, materials[task]) for task in tasks)
        if config.prelude:
            steps += config.train.prelude_steps or steps // 3
        yield "train.max_steps", steps


def _steps_for(config: Config, task: str, material: Material) -> int:
    options, recipe = config.all_tasks[task], config.recipe(task)
    epoch = phases.steps_per_epoch(config, task, material)
    if options.max_steps or options.max_epochs:
        return options.max_steps or math.ceil((options.max_epochs or 0) * epoch)
    epoch *= max(1, len(material.train) / (options.data.sample or math.inf))
    steps = max(min(recipe.default_epochs * epoch, _MOST_STEPS), epoch, recipe.fewest_steps)
    unit = 10 ** (len(str(math.ceil(steps))) - 2)
    return unit * math.ceil(steps / unit)


def _prelude(
    config: Config, draft: Draft, materials: Mapping[str, Material]
) -> Iterator[tuple[str, Any]]:
    """A quarter of the run. What is fine-tuned has had its prelude."""
    train = config.train
    if not config.prelude or train.prelude_steps is not None:
        return
    shares = [] if train.max_steps is None else [train.max_steps / 4]
    if train.max_epochs is not None:
        batches = len(materials[config.first_task].plan.batches(1))
        shares.append(train.max_epochs * batches / train.update_every / 3)
    if not (shares or config.init_from):
        raise UsageError("A run without limits needs train.prelude_steps. Set it.")
    yield "train.prelude_steps", 0 if config.init_from else max(1, round(min(shares)))


def _pace(
    config: Config, draft: Draft, materials: Mapping[str, Material]
) -> Iterator[tuple[str, Any]]:
    steps = phases.expected_steps(config, materials) or math.inf
    span = min(steps, getattr(config.schedule, "decay_steps", None) or math.inf)
    if config.prelude:  # It has a warm-up of its own.
        span = min(span, config.train.prelude_steps or math.inf)
    warms_up = config.schedule.warmup_steps > 0 and math.isfinite(span)
    if warms_up and draft.leaves_open("schedule", "warmup_steps"):
        yield "schedule.warmup_steps", min(max(1, int(span) // 10), _LONGEST_WARMUP)
    if config.eval.every is not None and draft.leaves_open("eval", "every"):
        epoch = phases.steps_per_epoch(config, config.first_task, materials[config.first_task])
        every = min(steps / _SCORES_IN_A_RUN, max(epoch, _USUAL_INTERVAL), _LONGEST_INTERVAL)
        yield "eval.every", max(_SHORTEST_INTERVAL, int(float(f"{every:.2g}")))


def _bleu_tokenizer(
    config: Config, draft: Draft, materials: Mapping[str, Material]
) -> Iterator[tuple[str, Any]]:
    """Where the dev sets need different ones, each is left to choose its own."""
    if config.eval.bleu_tokenize is not None:
        return
    names = {
        bleu_tokenizer(references)
        for task, material in materials.items()
        if config.recipe(task).target == "target"
        for references in _references(config, task, material)
    }
    if len(names) == 1:
        yield "eval.bleu_tokenize", names.pop()


def _metrics(
    config: Config, draft: Draft, materials: Mapping[str, Material]
) -> Iterator[tuple[str, Any]]:
    first, shared = config.recipe(config.first_task), config.eval.metrics or ()
    for task, material in materials.items():
        recipe = config.recipe(task)
        follows_eval = type(recipe) is type(first)
        if not draft.leaves_open("tasks", task, "metrics") or (
            follows_eval and not draft.leaves_open("eval", "metrics")
        ):
            continue
        suited = recipe.metrics_for(next(_references(config, task, material)), config.eval)
        if task == config.first_task:
            names = shared = (*suited, *config.eval.custom_metrics)
            key = "eval.metrics"
        else:
            names, key = suited, f"tasks.{task}.metrics"
        if names != (shared if follows_eval and key != "eval.metrics" else config.metrics_of(task)):
            yield key, list(names)


def _references(config: Config, task: str, material: Material) -> Iterator[list[str]]:
    for corpus in material.dev.values() or [material.train]:
        yield sample_references(corpus.examples, config.recipe(task).target)


def decoding_limits(config: Config, materials: Mapping[str, Material]) -> Changes:
    """A limit that the user has chosen is not to be undercut by one that they have not."""
    if config.decode.max_length is not None:
        return {}
    changes: Changes = {
        "decode.max_length": max(task.data.max_length for task in config.all_tasks.values())
    }
    if config.decode.max_length_ratio is None:
        ratios = filter(None, (material.length_ratio() for material in materials.values()))
        changes["decode.max_length_ratio"] = max(ratios, default=None)
    return changes
