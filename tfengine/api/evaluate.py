"""Scoring one checkpoint, or watching a run."""

import contextlib
import dataclasses
import os
from collections.abc import Callable

from tfengine.api.callbacks import Callbacks
from tfengine.api.reports.scores import ScoreReport, score_text
from tfengine.builders.averaging import load_averaged
from tfengine.builders.builder import Builder, choose_task, splits_of
from tfengine.builders.evaluators import EvalModel
from tfengine.builders.fingerprints import check_held_out
from tfengine.builders.stored_run import (
    Which,
    builder_for,
    stored_config,
    stored_raw_config,
)
from tfengine.config.loading import RawConfig
from tfengine.config.overrides import Overrides
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.evaluation.evaluator import EvalResult, Evaluator
from tfengine.evaluation.options import DEV
from tfengine.evaluation.watcher import POLL_SECONDS, PollTimeout, Watcher
from tfengine.runtime.devices import on_its_device
from tfengine.storage import records
from tfengine.storage.checkpoints import Checkpoint, MissingCheckpointError
from tfengine.storage.records import DamagedError, Record
from tfengine.storage.run_directory import RunDirectory
from tfengine.storage.watchers import WatcherFolder

_LATEST_ONLY_SECONDS = 120.0


@on_its_device
def evaluate(
    model_dir: str | os.PathLike[str],
    overrides: Overrides = (),
    *,
    checkpoint: Which | None = None,
    average: int = 1,
    task: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
) -> Record:
    """The score record of one checkpoint: by default the best. Nothing is stored.

    With `average`, it is that of the mean of so many checkpoints, which it lists as `averaged`.
    """
    run = RunDirectory(model_dir, trust_code)
    raw = stored_raw_config(run, overrides)
    config = raw.config()
    name = _task_to_score(config, task)
    with load_averaged(run, _scoring(config, name), checkpoint, task, average) as (model, chosen):
        record = _evaluator(model, name, raw, chosen[-1])(chosen[-1].step).record
    return record | ({"averaged": [each.step for each in chosen]} if average > 1 else {})


@on_its_device
def watch(
    model_dir: str | os.PathLike[str],
    overrides: Overrides = (),
    *,
    name: str = DEV,
    task: str | None = None,
    once: bool = False,
    latest_only: bool = False,
    interval_seconds: float | None = None,
    timeout_seconds: float | None = None,
    device: str = "auto",
    trust_code: bool = False,
    should_stop: Callable[[], bool] | None = None,
    report_loss: Callable[[int, float], object] | None = None,
    report_done: Callable[[], object] | None = None,
) -> list[Record]:
    """Scores checkpoints until training has finished, and returns the watcher's ledger.

    Once `should_stop` returns true, there is one more poll, so that no last checkpoint is missed.
    """
    callbacks = Callbacks(should_stop, report_loss, report_done)
    run, timeout = RunDirectory(model_dir, trust_code), PollTimeout(timeout_seconds)
    folder = run.watcher(name)
    if interval_seconds is None:
        interval_seconds = _LATEST_ONLY_SECONDS if latest_only else POLL_SECONDS
    # Polling for the latest passes over step 0, unless it is a single look.
    single_look = latest_only and interval_seconds == 0
    if once or run.config_file.exists():
        _task_to_score(stored_config(run, overrides), task)
    # The lock comes before the wait, since it is what keeps checkpoints from being pruned.
    with folder.owning():
        while (trained := _builder_if_trained(run, overrides, task)) is None:
            if (once or callbacks.should_stop()) and not run.checkpoints.steps():
                log.info(f"{run.path} has no checkpoint to score yet.")
                callbacks.report_done()
                return []
            timeout.wait(f"the first checkpoint in {run.checkpoints.folder}")
        builder, first = trained
        task = _task_to_score(builder.config, task)
        eval_model = EvalModel(dataclasses.replace(builder, config=_scoring(builder.config, task)))
        evaluator = _evaluator(eval_model, task, stored_raw_config(run, overrides), first)
        _claim_name(folder, _settings(builder.config, task, evaluator))

        def load(checkpoint: Checkpoint) -> None:
            builder.vocabularies.check(run.vocabulary, checkpoint)
            eval_model.load(checkpoint)

        def announce(result: EvalResult, is_best: bool) -> None:
            report.announce(DEV, result, is_best)
            callbacks.scored(result.record)

        with contextlib.closing(ScoreReport(run.tensorboard / "watchers" / name)) as report:
            watcher = Watcher(
                run,
                folder,
                load,
                evaluator,
                announce,
                latest_only,
                lowest_step=int(latest_only and not single_look),
            )
            timeout.restart()
            if once or single_look:
                watcher.poll()
            else:
                watcher.watch(interval_seconds, timeout, callbacks.should_stop)
        if best := folder.best_record():
            figure = f"{evaluator.criterion.name}: {score_text(evaluator.value(best))}"
            log.info(f"Best {figure}, at step {best['step']}, kept in {folder.best}.")
    callbacks.report_done()
    return folder.ledger()


def _task_to_score(config: Config, task: str | None) -> str:
    task = choose_task(config, task)
    if config.all_tasks[task].data.dev is None:
        key, fields = f"{config.prefix(task)}data.dev", config.task(task).fields
        files = ", ".join(f"{field}: FILE" for field in fields)
        raise UsageError(f"This run has no dev data. Name some: --set '{key}={{{files}}}'")
    return task


def _scoring(config: Config, task: str) -> Config:
    """A formula combines the scores of all tasks, and only the first is scored with the others."""
    return config if task == config.first_task else config.changed({"eval.combine": None})


def _evaluator(model: EvalModel, task: str, raw: RawConfig, checkpoint: Checkpoint) -> Evaluator:
    config, dev = model.builder.config, {}
    splits = splits_of(config, raw.objects.examples)
    for each in config.all_tasks if task == config.first_task else [task]:
        dev[each] = model.builder.dev_corpora(each, splits[each])
        check_held_out(splits[each], checkpoint)
    return model.dev_evaluator(task, dev)


def _builder_if_trained(
    run: RunDirectory, overrides: Overrides, task: str | None
) -> tuple[Builder, Checkpoint] | None:
    """Until the first checkpoint, a restarted trainer may replace the config and vocabulary."""
    steps = run.checkpoints.steps()
    if not steps and (run.metadata() is None or not run.config_file.exists()):
        return None
    config = stored_config(run, overrides)
    _task_to_score(config, task)
    damage = None
    for step in reversed(steps):
        try:
            with run.checkpoints.reading(step) as checkpoint:
                return builder_for(run, config, checkpoint), checkpoint
        except MissingCheckpointError:
            return None
        except DamagedError as error:
            damage = damage or error
    if damage is not None:
        raise damage
    return None


def _settings(config: Config, task: str, evaluator: Evaluator) -> Record:
    """All that must stay the same for two scores to be compared."""
    deciding = list(evaluator.sets.values())[: None if evaluator.formula else 1]
    data = config.all_tasks[task].data
    return {
        "--task": task,
        "data.dev": [each.corpus.examples.fingerprint for each in deciding],
        "data.too_long": data.max_length if data.too_long == "truncate" else None,
        "data.window": data.window,
        "eval.metrics": evaluator.criterion.name,
        "eval.combine": config.eval.combine,
        "eval.bleu_tokenize": config.eval.bleu_tokenize,
        "eval.multiple_references": config.eval.multiple_references,
        **{f"decode.{key}": value for key, value in config.as_data()["decode"].items()},
    }


def _claim_name(folder: WatcherFolder, settings: Record) -> None:
    stored = folder.settings()
    if stored is None or not folder.ledger():
        stamped = {"format_version": records.FORMAT_VERSION, "settings": settings}
        records.write_record(folder.settings_file, stamped)
        return
    for key, before in stored.items():
        if settings.get(key, before) != before:
            raise UsageError(
                f"The watcher {folder.name!r} has scored this run with another {key}, so its "
                f"scores would not be comparable. Choose another --name, or delete {folder.path}."
            )
