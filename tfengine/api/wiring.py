"""The loop's collaborators, wired together for one start of a run."""

import contextlib
from collections.abc import Callable, Sequence

from tfengine.builders import phases
from tfengine.builders.evaluators import Replica
from tfengine.builders.model_checks import check_users_code
from tfengine.builders.placement import Placement
from tfengine.builders.preparation import Prepared, offering_earlier
from tfengine.builders.task_data import compiled_shapes
from tfengine.builders.train_step import build_learner
from tfengine.builders.word_vectors import load_vectors
from tfengine.config.compatibility import config_of
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.data.batching.loader import Feeds
from tfengine.evaluation.evaluator import Assessment, Evaluation
from tfengine.evaluation.options import SUBMISSIONS
from tfengine.evaluation.supervisor import Announce, Supervisor
from tfengine.inference.predict import Model
from tfengine.inference.submissions import Submissions
from tfengine.runtime.process_group import WAIT
from tfengine.runtime.signals import Interruptions
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import Record
from tfengine.storage.retention import Retention
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.checkpointer import Archive, Stateful
from tfengine.training.controller import TOLD_TO_STOP, Controller
from tfengine.training.dumps import Dumps
from tfengine.training.learner import COPY
from tfengine.training.loop import run_phase
from tfengine.training.metrics_logger import Journal, Observer
from tfengine.training.profiler import Profiler
from tfengine.training.specs import Phase
from tfengine.training.steering import Steering
from tfengine.training.stepper import READ, UPDATE, Stepper
from tfengine.training.triggers import Timetable

_INDEX = "index"


class Trainer:
    """Making one writes nothing. `run` needs the run directory's lock."""

    def __init__(self, run: RunDirectory, prepared: Prepared, placement: Placement) -> None:
        config = prepared.config
        self._run = run
        self._prepared = prepared
        self.learner = build_learner(prepared.parts, placement.strategy, placement.lanes)
        self.replica = Replica(prepared.parts)
        self._evaluations = {task: self._evaluations_of(task) for task in phases.leaders(config)}
        self._feeds = Feeds(
            (task, material.feed(prepared.parts, task, phases.last_epoch(config, task)))
            for task, material in prepared.materials.items()
        )
        if config.prelude:
            material = prepared.materials[config.first_task]
            self._feeds[config.prelude] = material.feed(prepared.parts, config.first_task, None)
        self._stepper = Stepper(self.learner, self._feeds, placement.read_every)
        self.indexer = prepared.parts.indexer(self.learner.network)
        names_tasks = bool(config.tasks or config.prelude)
        self._journal = Journal(run.log_file, config.train.log_every, names_tasks)
        self._steering = Steering(
            config.schedule,
            config.optimizer.learning_rate,
            config.eval,
            config.train.stop_after_misses,
            run.checkpoints,
        )
        stateful: dict[str, Stateful] = {
            "cursors": self._feeds,
            "controller": self._steering,
            "learner": self.learner,
            "guard": self.learner.guard,
            "log": self._journal,
        }
        retention = Retention(run, config.train.keep)
        self._archive = Archive(run, retention, self.learner, stateful, prepared.identity())
        if prepared.checkpoint is not None:
            self._resume(prepared.checkpoint)
        elif prepared.origin is not None:
            prepared.origin.initialise(self.learner.network)
        else:
            load_vectors(prepared.parts.vocabularies, self.learner.network)
        for task, material in prepared.materials.items() if config.runs_users_code else ():
            metrics, scorer = prepared.parts.metrics(task), self.replica.scorer(task)
            will_answer = config.eval.traces > 0 or any(each.reads_outputs for each in metrics)
            check_users_code(
                self.learner,
                scorer,
                task,
                material.train,
                placement.device,
                will_answer,
                config.train.allow_padding_leak,
            )

    def run(
        self,
        started: float,
        observers: Sequence[Observer],
        announce: Announce,
        should_stop: Callable[[], bool],
    ) -> str:
        """Returns the reason that training ended. `started` is by `time.monotonic`."""
        config, learner = self._prepared.config, self.learner
        minutes = config.train.max_minutes
        interruptions = Interruptions(
            None if minutes is None else started + 60 * minutes, should_stop, learner.team
        )
        profiles = self._run.tensorboard / "train"
        with (
            interruptions.listening(),
            Profiler(profiles, config.train.profile_steps, learner.step) as profiler,
            self._closing_data(),
            Supervisor(self._run, self.replica.load, announce) as supervisor,
        ):
            self._journal.open(observers)
            learner.copy_from_chief()  # Each worker has read its own first weights.
            controller = Controller(
                learner,
                self._stepper,
                self._feeds,
                Timetable(config.train, config.eval),
                self._steering,
                supervisor,
                self._archive,
                self._journal,
                Dumps(self._run, self._archive, learner.guard, config.train.max_dumps),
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
        team = self.learner.team
        interruptions = Interruptions(None, lambda: False, team)
        with interruptions.listening(), self._closing_data():
            while True:
                kind, details = team.await_order(interruptions.signal_number)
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
        stack.callback(self._feeds.close)
        for material in self._prepared.materials.values():
            stack.callback(material.splits.close)
        return stack

    def _phase(self, index: int, start: int) -> Phase:
        config = self._prepared.config
        leaders = phases.leaders(config)
        if self.indexer and leaders[index] != config.prelude:
            self.indexer.for_training(store=True)
            self.learner.team.order(_INDEX)
        return Phase(
            index,
            leaders[index],
            phases.regimen_of(config, leaders[index]),
            *self._evaluations[leaders[index]],
            *phases.schedule_of(config, leaders[index]),
            phases.last_step(config, index, start),
            is_last=index == len(leaders) - 1,
        )

    def _evaluations_of(self, leader: str) -> tuple[Assessment | None, dict[str, Evaluation]]:
        if leader == self._prepared.config.prelude:
            return None, {}
        materials, options = self._prepared.materials, self._prepared.config.eval
        dev = {task: material.dev for task, material in materials.items()}
        others: dict[str, Evaluation] = {
            name: self.replica.sample_assessment(leader, materials[leader].train, dev, sample)
            for name, sample in options.samples.items()
        }
        if options.submissions is not None:
            first = self._prepared.config.first_task
            model = Model(self._prepared.parts, self.replica.network, first)
            others[SUBMISSIONS] = Submissions(self._run, model, options.submissions)
        return self.replica.dev_assessment(leader, dev) if dev[leader] else None, others

    def _resume(self, checkpoint: Checkpoint) -> None:
        with offering_earlier(self._run, checkpoint.step):
            self._archive.resume(checkpoint)
        config = self._prepared.config
        before = config_of(checkpoint)
        for task in config.all_tasks:
            feed = self._feeds[task]
            if _planning(before, task) != _planning(config, task):
                feed.start_new_epoch()
                if config.prelude:
                    self._feeds[config.prelude].start_new_epoch()
                log.warning(
                    f"{config.prefix(task)}batching, the length limit or train.xla has changed, "
                    f"so a new epoch starts here, as epoch {feed.cursor.epoch}."
                )


def _planning(config: Config, task: str) -> tuple[object, ...]:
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
