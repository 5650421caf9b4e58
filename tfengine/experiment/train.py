"""Starting or resuming a run."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import NamedTuple

from tfengine.core.errors import Paused, UsageError
from tfengine.core.runtime import choose_device
from tfengine.evaluation.assessment import Finding
from tfengine.evaluation.options import DEV
from tfengine.experiment import phases
from tfengine.experiment.callbacks import Callbacks
from tfengine.experiment.config.compatibility import with_derived_keys_of
from tfengine.experiment.config.loading import ConfigSource, Draft
from tfengine.experiment.config.overrides import Overrides
from tfengine.experiment.config.schema import Config
from tfengine.experiment.metadata import Metadata
from tfengine.experiment.preparation import Prepared, prepare, request
from tfengine.experiment.reports import ends, startup
from tfengine.experiment.reports.progress import Progress
from tfengine.experiment.reports.scores import ScoreReport
from tfengine.experiment.trainer import Trainer
from tfengine.experiment.yaml_text import dump_yaml
from tfengine.storage import atomic, records
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import Record
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.controller import TOLD_TO_STOP
from tfengine.training.journal import Observer

PAUSED = "max_minutes"


class Result(NamedTuple):
    step: int
    reason: str  # max_steps, max_epochs, early_stopping, should_stop, or max_minutes (paused)
    best: Record | None  # its step, metric and value


def train(
    model_dir: str | os.PathLike[str],
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    resume_from: int | None = None,
    device: str = "auto",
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
    started = time.monotonic()
    run, device = RunDirectory(model_dir), choose_device(device)
    callbacks = Callbacks(should_stop, report_loss, report_done)
    with contextlib.ExitStack() as stack:
        # A new folder is made only once nothing can refuse the run.
        if existed := run.path.exists():
            stack.enter_context(run.owning())
        asked = request(run, config, overrides, resume_from)
        if resume_from is None and (finished := _finished_as(asked.config, run, asked.checkpoint)):
            ends.report_finished_before(run, finished)
            callbacks.report_done()
            return Result(finished["step"], finished["reason"], run.best())
        prepared = prepare(run, asked)
        trainer = Trainer(run, prepared, device)
        if not existed:
            stack.enter_context(run.owning())
            if run.checkpoints.steps():
                raise UsageError(f"Another trainer has begun a run in {run.path}. Try again.")
        startup.report(prepared, trainer.learner, device)
        metadata = Metadata(run, prepared.corpora, trainer.learner.step, asked.draft.folder)
        _set_up(run, prepared, metadata)
        reason = _run(run, prepared, trainer, metadata, callbacks, started)
        result = Result(trainer.learner.step, reason, run.best())
        if reason == PAUSED:
            ends.report_paused(result.step)
        else:
            records.write_record(run.finished_file, {"step": result.step, "reason": reason})
            ends.report_finished(run, result.step, reason)
            callbacks.report_done()
        return result


def _finished_as(config: Config, run: RunDirectory, checkpoint: Checkpoint | None) -> Record | None:
    """The finished marker, unless the config has changed since."""
    finished = run.finished()
    if finished is None or checkpoint is None or not run.config_file.exists():
        return None
    if finished["reason"] == TOLD_TO_STOP:
        return None
    # With --config left out the two are the same file, so a user's edit shows only here.
    trained = Config.model_validate(checkpoint.state["config"])
    config = with_derived_keys_of(checkpoint.state["config"], config)
    return finished if config == trained == Draft(run.config_file).config() else None


def _set_up(run: RunDirectory, prepared: Prepared, metadata: Metadata) -> None:
    metadata.write()  # First, since it marks the folder as a run.
    atomic.remove(run.finished_file)
    if prepared.checkpoint is None:
        prepared.parts.vocabularies.store(run.vocabulary)
    elif folder := run.set_aside_after(prepared.checkpoint.step):
        startup.report_set_aside(folder)
    text = dump_yaml(prepared.config.as_data())
    atomic.write_file(run.config_file, text.encode(errors="backslashreplace"))


def _run(
    run: RunDirectory,
    prepared: Prepared,
    trainer: Trainer,
    metadata: Metadata,
    callbacks: Callbacks,
    started: float,
) -> str:
    steps = phases.expected_steps(prepared.config, prepared.materials)
    with (
        contextlib.closing(metadata),
        contextlib.closing(ScoreReport(run.tensorboard)) as scores,
        Progress(run.tensorboard / "train", trainer.learner.step, steps) as progress,
    ):

        def announce(name: str, finding: Finding, is_best: bool) -> None:
            scores.announce(name, finding, is_best)
            metadata.note_scores(name, finding.record)
            if name == DEV:
                callbacks.scored(finding.record)

        observers: list[Observer] = [progress, metadata]
        if not any(material.dev for material in prepared.materials.values()):
            observers.append(callbacks)
        try:
            return trainer.run(started, observers, announce, callbacks.should_stop)
        except Paused:
            return PAUSED
        except KeyboardInterrupt:
            ends.report_interrupted(run)
            raise
