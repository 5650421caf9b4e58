"""Building a trainer, with the weights and the state that it starts from."""

import functools
from collections.abc import Mapping

from tfengine.builders import phases
from tfengine.builders.evaluators import EvalModel
from tfengine.builders.model_checks import check_users_code
from tfengine.builders.placement import Placement
from tfengine.builders.preparation import PreparedRun, offering_earlier
from tfengine.builders.task_data import compiled_shapes
from tfengine.builders.train_step import build_train_step
from tfengine.builders.word_vectors import load_vectors
from tfengine.config.compatibility import config_of
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.data.batching.loader import DataLoader
from tfengine.data.lengths import limit_of
from tfengine.evaluation.evaluator import Evaluation
from tfengine.storage.run_directory import RunDirectory
from tfengine.tasks.assets import ModelHooks
from tfengine.training.plateau import PlateauController
from tfengine.training.specs import Phase
from tfengine.training.trainer import Trainer


def build_trainer(
    run: RunDirectory,
    prepared: PreparedRun,
    placement: Placement,
    eval_model: EvalModel,
    further_evaluations: Mapping[str, Evaluation],
) -> Trainer:
    config, builder = prepared.config, prepared.builder
    train_step = build_train_step(builder, placement.strategy, placement.lanes)
    hooks = builder.hooks(train_step.network)
    loaders = {
        name: prepared.datasets[task].loader(
            builder, task, phases.last_epoch(config, name), train_step.sharding
        )
        for name, task in config.trained_tasks.items()
    }
    rate, misses = config.optimizer.learning_rate, config.train.stop_after_misses
    trainer = Trainer(
        run,
        prepared.identity(),
        train_step,
        loaders,
        [
            _phase(prepared, index, eval_model, further_evaluations, hooks)
            for index in range(len(phases.leaders(config)))
        ],
        PlateauController(config.schedule, rate, config.eval, misses, run.checkpoints),
        config.train,
        config.eval,
        placement.read_every,
    )
    if prepared.checkpoint is not None:
        with offering_earlier(run, prepared.checkpoint.step):
            trainer.checkpointer.restore(prepared.checkpoint)
        _restart_changed_epochs(loaders, config_of(prepared.checkpoint), config)
    elif prepared.warm_start is not None:
        prepared.warm_start.initialise(train_step.network)
    else:
        load_vectors(builder.vocabularies, train_step.network)
    if config.runs_users_code:
        for task, task_data in prepared.datasets.items():
            check_users_code(train_step, eval_model, task, task_data.train, placement.device)
    return trainer


def _phase(
    prepared: PreparedRun,
    index: int,
    eval_model: EvalModel,
    further_evaluations: Mapping[str, Evaluation],
    hooks: ModelHooks,
) -> Phase:
    config, datasets = prepared.config, prepared.datasets
    leader = phases.leaders(config)[index]
    dev, others = None, dict[str, Evaluation]()
    if leader in datasets:  # Otherwise it trains a part of the model, which cannot be scored.
        corpora = {task: task_data.dev for task, task_data in datasets.items()}
        for name, sample in config.eval.samples.items():
            others[name] = eval_model.sample_evaluator(
                leader, datasets[leader].train, corpora, sample
            )
        others |= further_evaluations
        dev = eval_model.dev_evaluator(leader, corpora) if corpora[leader] else None
    return Phase(
        leader,
        phases.regimen_of(config, leader),
        dev,
        others,
        *phases.schedule_of(config, leader),
        functools.partial(phases.last_step, config, index),
        (hooks if leader in datasets else ModelHooks()).on_phase_begin,
    )


def _restart_changed_epochs(
    loaders: Mapping[str, DataLoader], before: Config, config: Config
) -> None:
    for name, task in config.trained_tasks.items():
        if _batching_options(before, task) == _batching_options(config, task):
            continue
        loaders[name].start_new_epoch()
        if name == task:
            log.warning(
                f"{config.prefix(task)}batching, the length limit or train.xla has changed, "
                f"so a new epoch starts here, as epoch {loaders[name].cursor.epoch}."
            )


def _batching_options(config: Config, task: str) -> tuple[object, ...]:
    """All that decides which batch a cursor points at, besides the data itself."""
    data, batching = config.all_tasks[task].data, config.all_tasks[task].batching
    return (
        batching,
        compiled_shapes(config, task),
        data.sample,
        [limit_of(data.max_length, field) for field in config.task(task).limited_fields],
        data.too_long,
        data.window,
        data.skip_labels,
    )
