"""Starting or resuming a run."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import NamedTuple

from tfengine.api.callbacks import Callbacks
from tfengine.api.metadata import Metadata
from tfengine.api.reports import ends, startup
from tfengine.api.reports.progress import Progress
from tfengine.api.reports.scores import ScoreReport
from tfengine.api.start import ReadyRun, get_ready
from tfengine.builders import phases, trust
from tfengine.builders.preparation import (
    PreparedRun,
    RunRequest,
    offering_earlier,
    request,
)
from tfengine.builders.stored_run import is_config_whole
from tfengine.config.compatibility import earlier_config
from tfengine.config.loading import ConfigSource
from tfengine.config.overrides import Overrides
from tfengine.config.schema import Config
from tfengine.config.yaml_text import dump_yaml
from tfengine.core.console import log
from tfengine.core.errors import Interrupted, Paused, UsageError
from tfengine.evaluation.evaluator import EvalResult
from tfengine.evaluation.options import DEV
from tfengine.evaluation.supervisor import Supervisor
from tfengine.runtime import cluster
from tfengine.runtime.devices import on_its_device
from tfengine.runtime.process_group import ProcessGroup
from tfengine.runtime.signals import Interruptions
from tfengine.runtime.waiting import interruptibly
from tfengine.storage import atomic, records
from tfengine.storage.records import Record
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.metrics_logger import Callback
from tfengine.training.trainer import TOLD_TO_STOP

PAUSED = "max_minutes"
_BEGIN, _END = "begin", "end"  # orders to the other workers


class Result(NamedTuple):
    step: int
    reason: str  # max_steps, max_epochs, early_stopping, should_stop, or max_minutes (paused)
    best: Record | None  # its step, metric and value


@on_its_device
def train(
    model_dir: str | os.PathLike[str],
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    resume_from: int | None = None,
    device: str = "auto",
    trust_code: bool = False,
    should_stop: Callable[[], bool] | None = None,
    report_loss: Callable[[int, float], object] | None = None,
    report_done: Callable[[], object] | None = None,
) -> Result:
    """Trains in `model_dir`, or resumes the run that is there.

    `config` is a path, the name of a shipped config or a dict. `overrides` maps dotted keys to
    values. `should_stop` is asked after each update. `report_loss` gets the step and the loss of
    each dev score, or without dev data of each log record. After SIGINT or SIGTERM the run is
    saved, and then KeyboardInterrupt is raised.
    """
    callbacks = Callbacks(should_stop, report_loss, report_done)
    run, started = RunDirectory(model_dir, trust_code), time.monotonic()

    def ask() -> RunRequest:
        return request(run, config, overrides, resume_from)

    with cluster.joining(device) as group:
        if group is None or group.is_chief:
            result = _lead(run, ask, resume_from, device, group, callbacks, started)
            if group:
                group.order(_END, **result._asdict())
        else:
            result = _follow(run, ask, device, group)
    if result.reason != PAUSED:
        callbacks.report_done()
    return result


def _lead(
    run: RunDirectory,
    ask: Callable[[], RunRequest],
    resume_from: int | None,
    device: str,
    group: ProcessGroup | None,
    callbacks: Callbacks,
    started: float,
) -> Result:
    with contextlib.ExitStack() as lock:
        # A new folder is made only once nothing can refuse the run.
        if existed := run.path.exists():
            lock.enter_context(run.owning())
        asked = ask()
        if resume_from is None and (finished := _finished_as(asked, run)):
            trust.remember(asked.config.as_data())
            if not is_config_whole(run):
                _write_config(run, asked.config)
            ends.report_finished_before(run, finished)
            return Result(finished["step"], finished["reason"], run.best())
        if group:
            group.order(_BEGIN)
        ready = get_ready(run, asked, device, group)
        if not existed:
            lock.enter_context(run.owning())
            if run.checkpoints.steps():
                raise UsageError(f"Another trainer has begun a run in {run.path}. Try again.")
        startup.report(ready)
        metadata = Metadata(run, ready.prepared, ready.trainer.step, asked.raw.folder)
        _set_up(run, ready.prepared, metadata)
        reason, step = _run(run, ready, metadata, callbacks, started), ready.trainer.step
        if reason == PAUSED:
            log.info(
                f"Paused by train.max_minutes, and saved at step {step}. Run the command again."
            )
        else:
            records.write_record(run.finished_file, {"step": step, "reason": reason})
            ends.report_finished(run, step, reason)
        return Result(step, reason, run.best())


def _follow(
    run: RunDirectory, ask: Callable[[], RunRequest], device: str, group: ProcessGroup
) -> Result:
    """Reads the run directory once the chief holds it, and never writes there."""
    kind, end = interruptibly(group.await_order)
    if kind == _BEGIN:
        trainer = get_ready(run, ask(), device, group).trainer
        log.info(f"Training as worker {group.rank}. The chief logs, saves and scores.")
        end = trainer.follow(Interruptions(None, lambda: False, group))
    if "signal_number" in end:
        raise Interrupted(end["signal_number"])
    return Result(**end)


def _finished_as(asked: RunRequest, run: RunDirectory) -> Record | None:
    """The finished marker, unless the config has changed since."""
    finished, checkpoint = run.finished(), asked.checkpoint
    if finished is None or checkpoint is None or finished["reason"] == TOLD_TO_STOP:
        return None
    last = run.metadata() or {}
    if "config" not in last:
        return None
    if asked.config.fingerprint() != earlier_config(last, run.metadata_file).fingerprint():
        return None
    with offering_earlier(run, checkpoint.step):
        checkpoint.read()
    return finished


def _set_up(run: RunDirectory, prepared: PreparedRun, metadata: Metadata) -> None:
    trust.remember(prepared.config.as_data())
    atomic.remove(run.finished_file)
    metadata.write()  # Before any other file, since it marks the folder as a run.
    if prepared.checkpoint is None:
        prepared.builder.vocabularies.store(run.vocabulary)
        if pretrained := prepared.builder.pretrained:
            pretrained.store(run, with_weights=prepared.config.model.lora is not None)
    elif folder := run.set_aside_after(prepared.checkpoint.step):
        log.info(f"The later checkpoints and their scores are set aside in {folder}.")
    prepared.builder.assets.store()
    _write_config(run, prepared.config)


def _write_config(run: RunDirectory, config: Config) -> None:
    text = dump_yaml(config.as_data())
    atomic.write_file(run.config_file, text.encode(errors="backslashreplace"))


def _run(
    run: RunDirectory, ready: ReadyRun, metadata: Metadata, callbacks: Callbacks, started: float
) -> str:
    prepared, _, eval_model, trainer = ready
    config = prepared.config
    steps = phases.expected_steps(config, prepared.datasets)
    unit = (
        "tokens" if config.task(config.first_task).target_kind in ("text", "tags") else "examples"
    )
    with (
        contextlib.closing(metadata),
        contextlib.closing(ScoreReport(run.tensorboard)) as scores,
        Progress(run.tensorboard / "train", trainer.step, steps, unit) as progress,
    ):

        def announce(name: str, result: EvalResult, is_best: bool) -> None:
            scores.announce(name, result, is_best)
            metadata.note_scores(name, result.record)
            if name == DEV:
                callbacks.scored(result.record)

        listeners: list[Callback] = [progress, metadata]
        if not any(task_data.dev for task_data in prepared.datasets.values()):
            listeners.append(callbacks)
        minutes = config.train.max_minutes
        deadline = None if minutes is None else started + 60 * minutes
        interruptions = Interruptions(deadline, callbacks.should_stop, trainer.train_step.group)
        supervisor = Supervisor(run, eval_model.load, announce)
        logs_each_task = bool(config.tasks) or len(config.trained_tasks) > 1
        try:
            return trainer.train(supervisor, interruptions, listeners, logs_each_task)
        except Paused:
            return PAUSED
        except KeyboardInterrupt as interrupt:
            ends.report_interrupted(run)
            if isinstance(interrupt, Interrupted):
                trainer.train_step.group.order(_END, signal_number=interrupt.signal_number)
            raise
