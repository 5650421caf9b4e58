"""Checking a config, its data and its model, without leaving a run behind."""

import math
import os
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tfengine.api.reports import startup
from tfengine.api.start import get_ready
from tfengine.builders.model_checks import padding_leak
from tfengine.builders.preparation import PreparedRun, request
from tfengine.builders.task_data import TaskData
from tfengine.config.loading import ConfigSource
from tfengine.config.overrides import Overrides
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.batching.loader import CorpusBatch
from tfengine.data.corpus import Corpus
from tfengine.data.lengths import limit_of
from tfengine.evaluation.metrics import row_key
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.step import TrainStep


def dry_run(
    model_dir: str | os.PathLike[str],
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    resume_from: int | None = None,
    device: str = "auto",
    trust_code: bool = False,
) -> Iterator[str]:
    """Yields the lines of a report, and raises at the first check that fails."""
    run = RunDirectory(model_dir, trust_code)
    ready = get_ready(run, request(run, config, overrides, resume_from), device)
    prepared, placement, eval_model, trainer = ready
    train_step = trainer.train_step
    yield from startup.summary(ready)
    for warning in startup.warnings(prepared):
        log.warning(warning)
    for task in prepared.datasets:
        yield from _data_report(prepared, task)
    yield "\nVariables"
    weights = train_step.network.weights()
    width = max(map(len, weights))
    for name, weight in weights.items():
        shape = " x ".join(map(str, weight.shape)) or "scalar"
        yield f"  {name:<{width}}  {shape:>14}  {weight.shape.num_elements():>12,}"
    yield "\nChecks"
    prepared.builder.hooks(train_step.network).on_phase_begin(may_write=False)
    eval_model.assign({name: weight.numpy() for name, weight in weights.items()}, run.path)
    for task, task_data in prepared.datasets.items():
        yield f"  {_run_largest_batch(train_step, task, task_data)}"
        compares_rows = prepared.config.objective_of(task).type == "contrastive"
        if prepared.config.train.allow_padding_leak or compares_rows:
            continue
        if leak := padding_leak(eval_model.scorer(task), task_data.batched, placement.device):
            raise UsageError(leak)
        yield "  padding: a batch's loss equals the sum of its examples' losses"
    yield "\nThe dry run passed, and left no run behind."


def _run_largest_batch(train_step: TrainStep, task: str, task_data: TaskData) -> str:
    corpus = task_data.batched

    def size(indices: np.ndarray) -> tuple[int, int]:
        return corpus.positions(indices), -len(indices)

    indices = max(task_data.sampler.batches(1), key=size)
    trial = train_step.trial({task: [CorpusBatch(corpus, indices)]})
    if not math.isfinite(trial.loss) or not math.isfinite(trial.norm):
        raise UsageError(
            f"The loss or gradient of the largest batch is not finite. Its first example is at "
            f"{corpus.place(int(indices[0]))}. Check the model and the data."
        )
    shape = f"{len(indices):,} examples, {size(indices)[0]:,} positions"
    return f"largest batch: {shape}; loss {trial.loss:.4f}, with a finite gradient"


def _data_report(prepared: PreparedRun, task: str) -> Iterator[str]:
    task_data, title = prepared.datasets[task], f" of {task}" if prepared.config.tasks else ""
    with_unknowns = prepared.config.task(task).text_fields
    yield f"\nLengths{title}, in tokens"
    yield f"  {'':<24}{'least':>7}{'median':>7}{'mean':>7}{'95%':>7}{'most':>7}{'unknown':>9}"
    for split, corpus in [("train", task_data.train), *task_data.dev.items()]:
        for name, column in corpus.columns.items():
            least, median, high, most = np.percentile(column.tokens, [0, 50, 95, 100])
            figures = f"{least:7.0f}{median:7.0f}{column.tokens.mean():7.1f}{high:7.0f}{most:7.0f}"
            if name in with_unknowns:
                data = prepared.config.all_tasks[task].data
                read = np.minimum(column.tokens, limit_of(data.max_length, name))
                whole = data.too_long != "truncate"
                tokens = (column.tokens if whole else read).sum()
                unknowns = column.unknowns(corpus.schema.special_ids.unknown)
                figures += f"{unknowns / max(1, tokens):9.2%}"
            yield f"  {split + ' ' + name:<24}{figures}"
    if task_data.dev:
        yield f"\nOverlap{title} between train and dev"
    for split, corpus in task_data.dev.items():
        inputs = _shared(corpus.without_targets(), task_data.train.without_targets())
        yield (
            f"  {split}: {inputs:,} of {len(corpus):,} inputs ({inputs / len(corpus):.1%}) are in "
            f"train, {_shared(corpus, task_data.train):,} of them with the same target"
        )


def _shared(dev: Corpus, train: Corpus) -> int:
    """Only the dev set is held in memory."""
    counts = Counter(map(row_key, dev.examples.rows()))
    return sum(counts.pop(row_key(row), 0) for row in train.examples.rows())
