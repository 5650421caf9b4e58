"""Opening a run that has been trained, to score it, predict with it or export it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tfengine.builders.builder import Builder
from tfengine.builders.evaluators import EvalModel
from tfengine.builders.pretrained import PretrainedModel
from tfengine.builders.trust import check_trusted
from tfengine.builders.vocabularies import Vocabularies
from tfengine.config.compatibility import check_weights_fit, check_whole
from tfengine.config.loading import RawConfig
from tfengine.config.migrations import stored_config_data
from tfengine.config.overrides import Overrides
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.paths import expanded
from tfengine.storage.checkpoints import Checkpoint, MissingCheckpointError, reading
from tfengine.storage.records import DamagedError, Record
from tfengine.storage.run_directory import RunDirectory

Which = str | int | os.PathLike[str]  # best, latest, a step, or a checkpoint's path


def stored_raw_config(run: RunDirectory, overrides: Overrides) -> RawConfig:
    if run.metadata() is None and not run.checkpoints.steps():
        raise UsageError(f"{run.path} holds no run. Give the --model_dir of tfengine_train.")
    untouched, last = RawConfig(run.config_file), _last_start(run)
    check_trusted(untouched.data, run)
    raw = RawConfig(run.config_file, overrides) if overrides else untouched
    if last:
        check_whole(untouched, last["config"], run.config_file)
        raw.earlier = stored_config_data(last)
    return raw


def is_config_whole(run: RunDirectory) -> bool:
    try:
        last = _last_start(run) or {"config": {}}
        check_whole(RawConfig(run.config_file), last["config"], run.config_file)
    except UsageError:
        return False
    return True


def _last_start(run: RunDirectory) -> Record | None:
    """A record of the config as it last ran. A user may have edited `config.yaml` since."""
    metadata = run.metadata() or {}
    if "config" in metadata:
        return metadata
    for step in reversed(run.checkpoints.steps()):
        with (
            contextlib.suppress(MissingCheckpointError, DamagedError),
            run.checkpoints.reading(step) as checkpoint,
        ):
            return checkpoint.record
    return None


def stored_config(run: RunDirectory, overrides: Overrides) -> Config:
    return stored_raw_config(run, overrides).config()


def builder_for(run: RunDirectory, config: Config, checkpoint: Checkpoint) -> Builder:
    check_weights_fit(config, checkpoint)
    assets = config.task(config.first_task).assets(run, None)
    vocabularies = Vocabularies.load(config, run.vocabulary, checkpoint)
    pretrained = PretrainedModel.of_run(run) if config.pretrained else None
    return Builder(config, vocabularies, assets, pretrained)


@contextlib.contextmanager
def load_run(
    run: RunDirectory, config: Config, which: Which | None, task: str | None
) -> Iterator[tuple[EvalModel, Checkpoint]]:
    """Loads a checkpoint into a model, and keeps it from being pruned meanwhile."""
    with opening(run, which, task) as checkpoint:
        model = EvalModel(builder_for(run, config, checkpoint))
        model.load(checkpoint)
        yield model, checkpoint


@contextlib.contextmanager
def opening(
    run: RunDirectory, which: Which | None, task: str | None = None
) -> Iterator[Checkpoint]:
    """Without a choice, the best checkpoint, or the latest while there is no score."""
    with _offering_others(run), contextlib.ExitStack() as stack:
        path, checkpoint = _path_of(run, which, task), None
        while checkpoint is None:
            try:
                checkpoint = stack.enter_context(reading(path))
            except MissingCheckpointError:
                # A live trainer may have replaced the best or the latest since the choice.
                former, path = path, _path_of(run, which, task)
                if path == former:
                    steps = ", ".join(map(str, run.checkpoints.steps())) or "none"
                    raise MissingCheckpointError(
                        f"There is no checkpoint at {path}. Choose best, latest, a path, or one "
                        f"of this run's steps: {steps}."
                    ) from None
        yield checkpoint


def is_path(which: Which | None) -> bool:
    is_step = isinstance(which, int | str) and str(which).isdecimal()
    return not is_step and which not in (None, "best", "latest")


def _path_of(run: RunDirectory, which: Which | None, task: str | None) -> Path:
    if which not in (None, "best", "latest"):
        return expanded(str(which)) if is_path(which) else run.checkpoints.path(int(str(which)))
    steps = run.checkpoints.steps()
    if not steps:
        raise UsageError(f"{run.path} has no checkpoint yet. Wait for training to save one.")
    if which != "latest" and task and (step := _best_of_finished_task(run, task, steps[-1])):
        return run.checkpoints.path(step)
    best = None if which == "latest" else run.best()
    if best is None and which == "best":
        raise UsageError(f"{run.path} has no dev score to call best. Use --checkpoint latest.")
    if best and not run.scores.path(steps[-1]).exists() and not run.has_trainer():
        log.warning(
            f"Taking step {best['step']}, the best that has a score. The trainer stopped before "
            f"it scored step {steps[-1]}; resume it, or choose --checkpoint latest."
        )
    return run.checkpoints.path(best["step"] if best else steps[-1])


def _best_of_finished_task(run: RunDirectory, task: str, newest: int) -> int | None:
    """In a serial regimen, `best.json` is only the current task's."""
    with (
        contextlib.suppress(MissingCheckpointError, DamagedError),
        run.checkpoints.reading(newest) as checkpoint,
    ):
        return checkpoint.state.controller.earlier_bests.get(task)
    return None


@contextlib.contextmanager
def _offering_others(run: RunDirectory) -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        steps = ", ".join(map(str, run.checkpoints.steps()))
        raise DamagedError(f"{error} Restore it, or choose a --checkpoint among {steps}.") from None
