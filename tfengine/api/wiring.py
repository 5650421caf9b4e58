"""The loop's collaborators, wired together for one start of a run."""

import contextlib
from collections.abc import Callable, Sequence

from tfengine.builders import phases
from tfengine.builders.evaluators import EvalModel
from tfengine.builders.model_checks import check_users_code
from tfengine.builders.placement import Placement
from tfengine.builders.preparation import PreparedRun, offering_earlier
from tfengine.builders.task_data import compiled_shapes
from tfengine.builders.train_step import build_learner
from tfengine.builders.word_vectors import load_vectors
from tfengine.config.compatibility import config_of
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.data.batching.loader import DataLoaders
from tfengine.evaluation.evaluator import Evaluation, Evaluator
from tfengine.evaluation.options import SUBMISSIONS
from tfengine.evaluation.supervisor import Announce, Supervisor
from tfengine.inference.predict import InferenceModel
from tfengine.inference.submissions import Submissions
from tfengine.runtime.process_group import WAIT
from tfengine.runtime.signals import Interruptions
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import Record
from tfengine.storage.retention import Retention
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.checkpointer import Checkpointer, Stateful
from tfengine.training.controller import TOLD_TO_STOP, Controller
from tfengine.training.dumps import Dumps
from tfengine.training.learner import COPY
from tfengine.training.loop import run_phase
from tfengine.training.metrics_logger import Callback, MetricsLogger
from tfengine.training.profiler import Profiler
from tfengine.training.specs import Phase
from tfengine.training.steering import Steering
from tfengine.training.stepper import READ, UPDATE, Stepper
from tfengine.training.triggers import Triggers

_INDEX = "index"


class Trainer:
    """Making one writes nothing. `run` needs the run directory's lock."""

    def __init__(self, run: RunDirectory, prepared: PreparedRun, placement: Placement) -> None:
        config = prepared.config
        self._run = run
        self._prepared = prepared
        self.learner = build_learner(prepared.builder, placement.strategy, placement.lanes)
        self.eval_model = EvalModel(prepared.builder)
        self._evaluations = {task: self._evaluations_of(task) for task in phases.leaders(config)}
        self._loaders = DataLoaders(
            (task, task_data.loader(prepared.builder, task, phases.last_epoch(config, task)))
            for task, task_data in prepared.datasets.items()
        )
        if config.prelude:
            task_data = prepared.datasets[config.first_task]
            self._loaders[config.prelude] = task_data.loader(
                prepared.builder, config.first_task, None
            )
        self._stepper = Stepper(self.learner, self._loaders, placement.read_every)
        self.indexer = prepared.builder.indexer(self.learner.network)
        names_tasks = bool(config.tasks or config.prelude)
        self._logger = MetricsLogger(run.log_file, config.train.log_every, names_tasks)
        self._steering = Steering(
            config.schedule,
            config.optimizer.learning_rate,
            config.eval,
            config.train.stop_after_misses,
            run.checkpoints,
        )
        stateful: dict[str, Stateful] = {
            "cursors": self._loaders,
            "controller": self._steering,
            "learner": self.learner,
            "guard": self.learner.guard,
            "log": self._logger,
        }
        retention = Retention(run, config.train.keep)
        self._checkpointer = Checkpointer(
            run, retention, self.learner, stateful, prepared.identity()
        )
        if prepared.checkpoint is not None:
            self._resume(prepared.checkpoint)
        elif prepared.warm_start is not None:
            prepared.warm_start.initialise(self.learner.network)
        else:
            load_vectors(prepared.builder.vocabularies, self.learner.network)
        for task, task_data in prepared.datasets.items() if config.runs_users_code else ():
            metrics, scorer = prepared.builder.metrics(task), self.eval_model.scorer(task)
            will_answer = config.eval.traces > 0 or any(each.reads_outputs for each in metrics)
            check_users_code(
                self.learner,
                scorer,
                task,
                task_data.train,
                placement.device,
                will_answer,
                config.train.allow_padding_leak,
            )

    def run(
        self,
        started: float,
        observers: Sequence[Callback],
        announce: Announce,
        should_stop: Callable[[], bool],
    ) -> str:
        """Returns the reason that training ended. `started` is by `time.monotonic`."""
        config, learner = self._prepared.config, self.learner
        minutes = config.train.max_minutes
        interruptions = Interruptions(
            None if minutes is None else started + 60 * minutes, should_stop, learner.group
        )
        profiles = self._run.tensorboard / "train"
        with (
            interruptions.listening(),
            Profiler(profiles, config.train.profile_steps, learner.step) as profiler,
            self._closing_data(),
            Supervisor(self._run, self.eval_model.load, announce) as supervisor,
        ):
            self._logger.open(observers)
            learner.copy_from_chief()  # Each worker has read its own first weights.
            controller = Controller(
                learner,
                self._stepper,
                self._loaders,
                Triggers(config.train, config.eval),
                self._steering,
                supervisor,
                self._checkpointer,
                self._logger,
                Dumps(self._run, self._checkpointer, learner.guard, config.train.max_dumps),
                profiler,
                interruptions,
            )
            phase = self._phase(self._steering.now.phase, self._steering.now.phase_start)
            while True:
                reason = run_phase(phase, learner, self._stepper, controller)
                out_of_steps = (
                    config.train.max_steps is not None and learner.step >= config.train.max_steps
                )
                if phase.is_last or out_of_steps or reason == TOLD_TO_STOP:
                    return reason
                phase = self._phase(phase.index + 1, learner.step)
                log.info(f"step {learner.step}: the task {phase.leader} begins.")

    def follow(self) -> Record:
        """For a worker other than the chief. Returns what the chief has said of the end."""
        group = self.learner.group
        interruptions = Interruptions(None, lambda: False, group)
        with interruptions.listening(), self._closing_data():
            while True:
                kind, details = group.await_order(interruptions.signal_number)
                if kind == UPDATE:
                    self._stepper.update(**details)
                elif kind == READ:
                    list(self._stepper.read())
                elif kind == COPY:
                    self.learner.copy_from_chief()
                elif kind == _INDEX and self.indexer:
                    self.indexer.for_training(store=False)
                elif kind != WAIT:
                    return details

    def _closing_data(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        stack.callback(self._loaders.close)
        for task_data in self._prepared.datasets.values():
            stack.callback(task_data.splits.close)
        return stack

    def _phase(self, index: int, start: int) -> Phase:
        config = self._prepared.config
        leaders = phases.leaders(config)
        if self.indexer and leaders[index] != config.prelude:
            self.indexer.for_training(store=True)
            self.learner.group.order(_INDEX)
        return Phase(
            index,
            leaders[index],
            phases.regimen_of(config, leaders[index]),
            *self._evaluations[leaders[index]],
            *phases.schedule_of(config, leaders[index]),
            phases.last_step(config, index, start),
            is_last=index == len(leaders) - 1,
        )

    def _evaluations_of(self, leader: str) -> tuple[Evaluator | None, dict[str, Evaluation]]:
        if leader == self._prepared.config.prelude:
            return None, {}
        datasets, options = self._prepared.datasets, self._prepared.config.eval
        dev = {task: task_data.dev for task, task_data in datasets.items()}
        others: dict[str, Evaluation] = {
            name: self.eval_model.sample_evaluator(leader, datasets[leader].train, dev, sample)
            for name, sample in options.samples.items()
        }
        if options.submissions is not None:
            first = self._prepared.config.first_task
            model = InferenceModel(self._prepared.builder, self.eval_model.network, first)
            others[SUBMISSIONS] = Submissions(self._run, model, options.submissions)
        return self.eval_model.dev_evaluator(leader, dev) if dev[leader] else None, others

    def _resume(self, checkpoint: Checkpoint) -> None:
        with offering_earlier(self._run, checkpoint.step):
            self._checkpointer.resume(checkpoint)
        config = self._prepared.config
        before = config_of(checkpoint)
        for task in config.all_tasks:
            loader = self._loaders[task]
            if _batching_options(before, task) != _batching_options(config, task):
                loader.start_new_epoch()
                if config.prelude:
                    self._loaders[config.prelude].start_new_epoch()
                log.warning(
                    f"{config.prefix(task)}batching, the length limit or train.xla has changed, "
                    f"so a new epoch starts here, as epoch {loader.cursor.epoch}."
                )


def _batching_options(config: Config, task: str) -> tuple[object, ...]:
    """All that decides which batch a cursor points at, besides the data itself."""
    data, batching = config.all_tasks[task].data, config.all_tasks[task].batching
    return (
        batching,
        compiled_shapes(config, task),
        data.sample,
        data.max_length,
        data.too_long,
        data.window,
        data.skip_labels,
    )
