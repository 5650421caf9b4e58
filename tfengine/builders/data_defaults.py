"""Defaults that a run's first start derives from its data, and that its config then records."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfengine.builders import phases
from tfengine.builders.task_data import TaskData
from tfengine.builders.vocabularies import Vocabularies
from tfengine.config.loading import RawConfig
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.core.standardization import Standardization
from tfengine.data.batching.sampler import BATCH_LIMITS, BatchingOptions
from tfengine.data.lengths import limit_of
from tfengine.data.numbers import numbers_of
from tfengine.data.readers.in_memory import FEATURES
from tfengine.data.splits import Splits
from tfengine.data.tokenizers.labels import AudioFrames
from tfengine.evaluation.references import bleu_tokenizer, sample_references
from tfengine.objectives.elementwise import SquaredErrorOptions
from tfengine.tasks.custom import CustomOptions
from tfengine.tasks.families import FRAME_DEFAULTS

Changes = dict[str, Any]  # by dotted key

_MOST_STEPS = 100_000  # unless one epoch is longer
_LONGEST_WARMUP = 4000
_MOST_TOKENS_ON_A_GPU, _MOST_TOKENS, _FEWEST_BATCHES = 8192, 32_768, 1000
_SCORES_IN_A_RUN = 10
_FINE_TUNING_EPOCHS, _FEWEST_FINE_TUNING_STEPS = 3, 200
_SHORTEST_INTERVAL, _USUAL_INTERVAL, _LONGEST_INTERVAL = 50, 500, 5000


def standardizations(
    config: Config, splits: Mapping[str, Splits], warm_start: Config | None, keeps_head: bool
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
        elif keeps_head and config.train.max_steps == 0 and not (options.head or warm_start):
            chosen = Standardization()  # It is to answer as the published model does.
        else:
            chosen = by_model.get(model) or _fitted(config, task, splits[task], warm_start)
        by_model.setdefault(model, chosen)
        for key, value in chosen._asdict().items():
            if getattr(stated, key) is None:
                changes[f"{config.prefix(task)}objective.{key}"] = value
    return changes


def _fitted(
    config: Config, task: str, splits: Splits, warm_start: Config | None
) -> Standardization:
    """Fine-tuning keeps the units that the weights have learnt, unless they are far off."""
    name = config.task(task).target
    values = np.concatenate([numbers_of(part, name, np.float64) for part in splits.train.parts()])
    values = values[~np.isnan(values)]
    if warm_start is not None:
        before = warm_start.all_tasks.get(
            task if config.all_tasks[task].head else warm_start.first_task
        )
        inherited = (
            getattr(before.objective, "standardization", Standardization()) if before else None
        )
        if inherited and inherited.suits(values, limit=100):
            return inherited
    return Standardization.fit(values)


def audio_limits(config: Config, raw: RawConfig, vocabularies: Vocabularies) -> Changes:
    """Gives a user's model of audio the limits of a built-in one, at every start."""
    changes: Changes = {}
    if config.pretrained:  # Its positions set the limits.
        return changes
    for name, options in config.all_tasks.items():
        is_audio = isinstance(vocabularies.of_task(name).get(FEATURES), AudioFrames)
        if not (is_audio and isinstance(options.head or config.model, CustomOptions)):
            continue
        section = ("tasks", name) if config.tasks else ()
        prefix, limits = config.prefix(name), options.data.max_length
        keys = ("max_length",) if isinstance(limits, int) else ("max_length", FEATURES)
        if not raw.states((*section, "data", *keys)):
            by_field = {each: limit_of(limits, each) for each in config.task(name).limited_fields}
            by_field[FEATURES] = FRAME_DEFAULTS["data"]["max_length"]
            changes[f"{prefix}data.max_length"] = by_field
        for key, value in FRAME_DEFAULTS["batching"].items():
            rivals = BATCH_LIMITS if key in BATCH_LIMITS else (key,)
            if not any(raw.states((*section, "batching", each)) for each in rivals):
                changes[f"{prefix}batching.{key}"] = value
    return changes


def token_budget(config: Config, raw: RawConfig, task_data: TaskData, gpus: int) -> int | None:
    """Fills GPUs better than the default does, if the data is enough for as many updates."""
    options, usual = config.all_tasks[config.first_task], BatchingOptions().max_tokens or 0
    is_default = options.batching.max_tokens == usual and not options.batching.size
    # These have cut their data to fit the budget, or have one for each task.
    is_bound = config.train.xla or options.data.window or options.data.changes or config.tasks
    if not (gpus and is_default and raw.leaves_open("batching", "max_tokens")) or is_bound:
        return None
    doublings = int(math.log2(max(1, len(task_data.sampler.batches(1)) / _FEWEST_BATCHES)))
    budget = min(usual * 2**doublings, gpus * _MOST_TOKENS_ON_A_GPU, _MOST_TOKENS)
    return budget if budget > usual else None


def from_data(config: Config, raw: RawConfig, datasets: Mapping[str, TaskData]) -> Changes:
    """Chooses the length of the run, its warm-up, and when and how it is scored."""
    changes: Changes = {}
    # Each of these reads what the ones before it have chosen.
    for derive in (_length, _prelude, _pace, _bleu_tokenizer, _metrics, _decoding):
        changes |= dict(derive(config.changed(changes), raw, datasets))
    return changes


def _length(
    config: Config, raw: RawConfig, datasets: Mapping[str, TaskData]
) -> Iterator[tuple[str, Any]]:
    if config.train.max_steps is not None and raw.leaves_open("train", "max_steps"):
        tasks = config.all_tasks if config.is_serial else [config.first_task]
        steps = sum(_steps_for(config, task, datasets[task]) for task in tasks)
        if config.prelude:
            steps += config.train.prelude_steps or steps // 3
        yield "train.max_steps", steps


def _steps_for(config: Config, name: str, task_data: TaskData) -> int:
    options, task = config.all_tasks[name], config.task(name)
    epoch = phases.steps_per_epoch(config, name, task_data)
    if options.max_steps or options.max_epochs:
        return options.max_steps or math.ceil((options.max_epochs or 0) * epoch)
    epoch *= max(1, len(task_data.train) / (options.data.sample or math.inf))
    epochs, fewest = task.default_epochs, task.fewest_steps
    if config.pretrained:
        epochs, fewest = _FINE_TUNING_EPOCHS, min(_FEWEST_FINE_TUNING_STEPS, math.ceil(20 * epoch))
    steps = max(min(epochs * epoch, _MOST_STEPS), epoch, fewest, 10)
    unit = 10 ** (len(str(math.ceil(steps))) - 2)
    return unit * math.ceil(steps / unit)


def _prelude(
    config: Config, raw: RawConfig, datasets: Mapping[str, TaskData]
) -> Iterator[tuple[str, Any]]:
    """A quarter of the run. What is fine-tuned has had its prelude."""
    train = config.train
    if not config.prelude or train.prelude_steps is not None:
        return
    shares = [] if train.max_steps is None else [train.max_steps / 4]
    if train.max_epochs is not None:
        batches = len(datasets[config.first_task].sampler.batches(1))
        shares.append(train.max_epochs * batches / train.update_every / 3)
    if not (shares or config.init_from):
        raise UsageError("A run without limits needs train.prelude_steps. Set it.")
    yield "train.prelude_steps", 0 if config.init_from else max(1, round(min(shares)))


def _pace(
    config: Config, raw: RawConfig, datasets: Mapping[str, TaskData]
) -> Iterator[tuple[str, Any]]:
    steps = phases.expected_steps(config, datasets) or math.inf
    span = min(steps, getattr(config.schedule, "decay_steps", None) or math.inf)
    if config.prelude:  # It has a warm-up of its own.
        span = min(span, config.train.prelude_steps or math.inf)
    warms_up = config.schedule.warmup_steps > 0 and math.isfinite(span)
    if warms_up and raw.leaves_open("schedule", "warmup_steps"):
        yield "schedule.warmup_steps", min(max(1, int(span) // 10), _LONGEST_WARMUP)
    if config.eval.every is not None and raw.leaves_open("eval", "every"):
        epoch = phases.steps_per_epoch(config, config.first_task, datasets[config.first_task])
        every = min(steps / _SCORES_IN_A_RUN, max(epoch, _USUAL_INTERVAL), _LONGEST_INTERVAL)
        every = float(f"{every:.2g}")
        if config.pretrained:  # Its checkpoints are large, and its runs short.
            every = min(steps / _FINE_TUNING_EPOCHS, _LONGEST_INTERVAL)
        yield "eval.every", max(_SHORTEST_INTERVAL, math.ceil(every))


def _bleu_tokenizer(
    config: Config, raw: RawConfig, datasets: Mapping[str, TaskData]
) -> Iterator[tuple[str, Any]]:
    """Where the dev sets need different ones, each is left to choose its own."""
    if config.eval.bleu_tokenize is not None:
        return
    names = {
        bleu_tokenizer(references)
        for task, task_data in datasets.items()
        if config.task(task).target == "target"
        for references in _references(config, task, task_data)
    }
    if len(names) == 1:
        yield "eval.bleu_tokenize", names.pop()


def _metrics(
    config: Config, raw: RawConfig, datasets: Mapping[str, TaskData]
) -> Iterator[tuple[str, Any]]:
    first, shared = config.task(config.first_task), config.eval.metrics or ()
    for name, task_data in datasets.items():
        task = config.task(name)
        follows_eval = type(task) is type(first)
        if not raw.leaves_open("tasks", name, "metrics") or (
            follows_eval and not raw.leaves_open("eval", "metrics")
        ):
            continue
        suited = task.metrics_for(next(_references(config, name, task_data)), config.eval)
        if name == config.first_task:
            names = shared = (*suited, *config.eval.custom_metrics)
            key = "eval.metrics"
        else:
            names, key = suited, f"tasks.{name}.metrics"
        if names != (shared if follows_eval and key != "eval.metrics" else config.metrics_of(name)):
            yield key, list(names)


def _decoding(
    config: Config, raw: RawConfig, datasets: Mapping[str, TaskData]
) -> Iterator[tuple[str, Any]]:
    for name, task_data in datasets.items():
        task = config.task(name)
        references = sample_references(task_data.train.examples, task.target)
        for key, value in task.decode_defaults(references).items():
            if raw.leaves_open("decode", key):
                yield f"decode.{key}", value


def _references(config: Config, task: str, task_data: TaskData) -> Iterator[list[str]]:
    for corpus in task_data.dev.values() or [task_data.train]:
        yield sample_references(corpus.examples, config.task(task).target)


def decoding_limits(config: Config, datasets: Mapping[str, TaskData]) -> Changes:
    """A limit that the user has chosen is not to be undercut by one that they have not."""
    if config.decode.max_length is not None:
        return {}
    tasks = config.all_tasks.items()
    limits = (limit_of(each.data.max_length, config.task(name).target) for name, each in tasks)
    changes: Changes = {"decode.max_length": max(limits)}
    if config.decode.max_length_ratio is None:
        ratios = filter(None, (task_data.length_ratio() for task_data in datasets.values()))
        changes["decode.max_length_ratio"] = max(ratios, default=None)
    return changes
