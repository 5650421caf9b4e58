"""Getting ready to train, which a dry run and every worker do alike. It writes nothing."""

from typing import NamedTuple

from tfengine.builders.evaluators import EvalModel
from tfengine.builders.placement import Placement
from tfengine.builders.preparation import PreparedRun, RunRequest, prepare
from tfengine.builders.trainer import build_trainer
from tfengine.core.errors import UsageError
from tfengine.inference.submissions import submissions_of
from tfengine.runtime.process_group import ProcessGroup
from tfengine.runtime.waiting import interruptibly
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.trainer import Trainer


class ReadyRun(NamedTuple):
    prepared: PreparedRun
    placement: Placement
    eval_model: EvalModel
    trainer: Trainer


def get_ready(
    run: RunDirectory, asked: RunRequest, device: str, group: ProcessGroup | None = None
) -> ReadyRun:
    placement = Placement.choose(asked.config, device, group and group.strategy)
    prepared = prepare(run, asked, placement.gpus)
    if group:
        _check_all_agree(group, prepared, placement)
    eval_model = EvalModel(prepared.builder)
    trainer = build_trainer(run, prepared, placement, eval_model, submissions_of(run, eval_model))
    return ReadyRun(prepared, placement, eval_model, trainer)


def _check_all_agree(group: ProcessGroup, prepared: PreparedRun, placement: Placement) -> None:
    """Each worker has read the config, the data and the run directory for itself."""
    config = prepared.config
    for task, options in config.all_tasks.items():
        if options.data.changes:
            raise UsageError(
                f"{config.prefix(task)}data changes from epoch to epoch, and each worker would "
                "get its own. Train on fixed files, or without TF_CONFIG."
            )
    mine = dict(prepared.identity(), checkpoint=prepared.checkpoint and prepared.checkpoint.id)
    mine["devices"] = placement.describe()
    chiefs, *others = interruptibly(lambda: group.exchange(mine))
    for rank, other in enumerate(others, start=1):
        if differing := [key for key in chiefs if other[key] != chiefs[key]]:
            raise UsageError(
                f"Worker {rank} and the chief differ in their {' and '.join(differing)}. Give all "
                "workers the same command and devices, with the data and --model_dir at the same "
                "paths of a shared filesystem."
            )
