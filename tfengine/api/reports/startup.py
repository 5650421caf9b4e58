"""The report before training."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tfengine.api.start import ReadyRun
from tfengine.builders import phases
from tfengine.builders.preparation import PreparedRun
from tfengine.builders.task_data import TaskData
from tfengine.core.console import log
from tfengine.core.variables import Network, Role
from tfengine.data.corpus import Corpus
from tfengine.data.filtering import DatasetStats
from tfengine.data.lengths import as_written, unit_of
from tfengine.data.options import UNNAMED_DEV, DataOptions, HeldOut

_SHARE_WORTH_A_WARNING = 0.1
_MOST_BATCHES_COUNTED = 5_000
_MOST_LABELS_SHOWN = 10


def report(ready: ReadyRun) -> None:
    prepared = ready.prepared
    for line in summary(ready):
        log.info(line)
    for warning in warnings(prepared):
        log.warning(warning)
    if prepared.warm_start is not None:
        log.info(f"Starting from the weights of {prepared.warm_start.checkpoint.path}.")
    if prepared.checkpoint is not None:
        log.info(f"Resuming from step {prepared.checkpoint.step}.")


def summary(ready: ReadyRun) -> list[str]:
    prepared, weights = ready.prepared, ready.trainer.train_step.optimizer.weights
    parameters = sum(weight.shape.num_elements() for weight in weights.values())
    rows = [
        ("device", ready.placement.describe()),
        *(row for task in prepared.datasets for row in _task_rows(prepared, task)),
        ("vocabulary", "; ".join(prepared.builder.vocabularies.describe())),
        ("model", f"{parameters:,} parameters"),
        *_pretrained_rows(prepared, ready.trainer.train_step.network),
        *_length_rows(prepared),
    ]
    width = max(len(label) for label, _ in rows)
    return [f"{label:<{width}}  {text}" for label, text in rows]


def warnings(prepared: PreparedRun) -> Iterator[str]:
    config = prepared.config
    for task, task_data in prepared.datasets.items():
        stats, key = task_data.stats, f"{config.prefix(task)}data"
        drops_long = config.all_tasks[task].data.too_long == "drop"
        dropped = np.count_nonzero(stats.blank | (stats.long & drops_long))
        if dropped > _SHARE_WORTH_A_WARNING * stats.read:
            yield (
                f"{dropped / stats.read:.0%} of {key}.train is dropped. Check its empty fields "
                f"and {key}.max_length."
            )
        for name, corpus in task_data.dev.items():
            if len(unseen := corpus.unseen_labels()):
                yield _unseen_labels(name, corpus, unseen)
    for use in prepared.builder.vocabularies.uses.values():
        vectors, rule = use.source.tokenizer.vectors, config.optimizer.type
        is_undone = not config.optimizer.scale_updates and rule not in ("sgd", "adagrad")
        if vectors and vectors.gradient_scale not in (0, 1) and is_undone:
            yield (
                f"{rule} divides a gradient by its size, which undoes {use.source.key}.vectors."
                "gradient_scale. Set optimizer.scale_updates to true."
            )
    ends = phases.expected_ends(config, prepared.datasets)
    for task, start, end in zip(phases.leaders(config)[1:], ends, ends[1:], strict=False):
        if start == end:
            yield f"train.max_steps ends the run before the task {task} begins. Raise it."


def _pretrained_rows(prepared: PreparedRun, network: Network) -> Iterator[tuple[str, str]]:
    source, model = prepared.config.pretrained, prepared.builder.pretrained
    if source is None or model is None:
        return
    if frozen := network.weights(Role.FROZEN).values():
        yield "", f"{sum(each.shape.num_elements() for each in frozen):,} more, frozen"
    yield "pretrained", f"{source.name} ({model.architecture.model_type}), at {source.resolved}"
    if prepared.builder.keeps_head:
        yield "", "its head is kept"
    elif labels := model.architecture.labels:
        shown = ", ".join(labels[:_MOST_LABELS_SHOWN]) + ", ..." * (
            len(labels) > _MOST_LABELS_SHOWN
        )
        yield (
            "",
            f"its {model.architecture.head} head does not fit this data; it has the labels {shown}",
        )
    published = network.weights(Role.PRETRAINED)
    if new := [name for name in network.weights() if name not in published]:
        layers = dict.fromkeys(name.rpartition("/")[0].removesuffix("/_weights") for name in new)
        yield "", f"new, and still to be learnt: {', '.join(layers)}"


def _length_rows(prepared: PreparedRun) -> Iterator[tuple[str, str]]:
    config, first = prepared.config, prepared.config.first_task
    if steps := phases.expected_steps(config, prepared.datasets):
        epochs = steps / phases.steps_per_epoch(config, first, prepared.datasets[first])
        has_one_phase = len(phases.leaders(config)) == 1
        yield "length", f"{steps:,} steps" + (f", or {epochs:,.1f} epochs" if has_one_phase else "")
    chosen = [
        f"{key}={'[' + ', '.join(value) + ']' if isinstance(value, list) else value}"
        for key, value in prepared.chosen.items()
        if value is not None
    ]
    for index, text in enumerate(chosen):
        yield "" if index else "chosen", text


def _unseen_labels(name: str, corpus: Corpus, indices: np.ndarray) -> str:
    field, first = corpus.schema.target_name, int(indices[0])
    labels = dict.fromkeys(corpus.examples.text(int(i), field).strip()[:60] for i in indices)
    return (
        f"{len(indices):,} examples of {name} have a label never seen in training, and count as "
        f"wrong: {', '.join(map(repr, list(labels)[:5]))}. The first is at "
        f"{corpus.examples.place(first, field)}."
    )


def _task_rows(prepared: PreparedRun, task: str) -> Iterator[tuple[str, str]]:
    config, task_data = prepared.config, prepared.datasets[task]
    data, key = config.all_tasks[task].data, f"{config.prefix(task)}data"
    label = f"{task} " if config.tasks else ""
    stats = task_data.stats
    counts = f"{stats.read:,} examples read, {stats.read - len(task_data.train):,} dropped"
    yield f"{label}train", f"{counts}, {len(task_data.train):,} kept"
    if stats.blank.any():
        yield "", f"{stats.blank.sum():,} dropped for an empty field"
    yield from _long_rows(stats, data, key, "dropped")
    for name, corpus in task_data.dev.items():
        size = f"{len(corpus):,} examples" + " more, held out" * isinstance(data.dev, HeldOut)
        yield label + ("dev" if name == UNNAMED_DEV else f"dev {name}"), size
        stats = DatasetStats.of(corpus, data.max_length)
        if stats.blank.any():
            yield "", f"{stats.blank.sum():,} with an empty field, scored all the same"
        yield from _long_rows(
            stats, data, key, "scored all the same" if config.pretrained else "scored whole"
        )
    yield f"{label}batches", _batches(task_data)


def _long_rows(
    stats: DatasetStats, data: DataOptions, key: str, fate: str
) -> Iterator[tuple[str, str]]:
    if stats.long.any():
        fate = "truncated" if data.too_long == "truncate" else fate
        limit = f"{key}.max_length={as_written(data.max_length)}"
        unit = unit_of(stats.longest_field)
        longest = f"the longest {stats.longest_field} has {stats.longest} {unit}"
        yield "", f"{stats.long.sum():,} over {limit}, {fate}; {longest}, at {stats.longest_place}"


def _batches(task_data: TaskData) -> str:
    batches, total = task_data.sampler.batches(1), Counter[str]()
    for indices in batches[:: 1 + len(batches) // _MOST_BATCHES_COUNTED]:
        total.update(task_data.batched.counts(indices))
    size = sum(map(len, batches)) / len(batches)
    padding = 1 - total["tokens"] / total["padded_tokens"]
    return (
        f"{len(batches):,} in an epoch, of {size:,.0f} examples on average; {padding:.1%} padding"
    )
