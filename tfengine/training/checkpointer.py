"""Saving and restoring the whole state of a run as one."""

from collections.abc import Mapping, Sequence, Set

import numpy as np
import tensorflow as tf

from tfengine.core.errors import RunError
from tfengine.core.protocols import Loader
from tfengine.storage.checkpoints import Checkpoint, Lineage
from tfengine.storage.retention import Retention
from tfengine.storage.run_directory import RunDirectory
from tfengine.storage.train_state import RunIdentity, TrainState
from tfengine.training.metrics_logger import MetricsLogger
from tfengine.training.plateau import PlateauController
from tfengine.training.step import TrainStep


class Checkpointer:
    def __init__(
        self,
        run: RunDirectory,
        keep: int,
        identity: RunIdentity,
        train_step: TrainStep,
        loaders: Mapping[str, Loader],
        plateau: PlateauController,
        logger: MetricsLogger,
    ) -> None:
        self._run = run
        self._retention = Retention(run, keep)
        self._identity = identity
        self._train_step = train_step
        self._loaders = loaders
        self._plateau = plateau
        self._logger = logger
        self._lineage: Lineage = {}
        self._kept_for_good: list[int] = []
        # A resume repeats the newest checkpoint's decisions, and needs all that they may read.
        self._needed_on_resume: Set[int] = set()

    @property
    def newest_step(self) -> int | None:
        return max(self._lineage, default=None)

    def restore(self, checkpoint: Checkpoint) -> None:
        state, train_step = checkpoint.state, self._train_step
        checkpoint.restore(train_step.variables())
        train_step.step = checkpoint.step
        train_step.load_state_dict(state.learner)
        train_step.guard.load_state_dict(state.guard)
        for task, loader in self._loaders.items():
            loader.load_state_dict(state.cursors[task])
        self._plateau.state = state.controller
        self._logger.load_state_dict(state.log)
        self._kept_for_good = list(state.kept_for_good)
        self._lineage, self._needed_on_resume = checkpoint.lineage, self._plateau.pinned()

    def save(self, evaluations: Sequence[str], for_good: bool) -> None:
        step, (variables, state) = self._train_step.step, self.snapshot()
        if for_good:
            self._kept_for_good.append(step)
        state.evaluations, state.kept_for_good = list(evaluations), self._kept_for_good
        checkpoint = self._run.checkpoints.commit(
            step, variables, state.model_dump(), self._lineage
        )
        self._lineage, self._needed_on_resume = checkpoint.lineage, self._plateau.pinned()

    def snapshot(self) -> tuple[dict[str, tf.Variable], TrainState]:
        train_step, variables = self._train_step, self._train_step.variables()
        for name, variable in variables.items():
            if variable.dtype.is_floating and not np.isfinite(variable.numpy()).all():
                raise RunError(
                    f"By step {train_step.step}, {name} has overflowed to values that are not "
                    "finite, so nothing was saved. Lower optimizer.learning_rate or "
                    "optimizer.clip_norm, and run the command again."
                )
        return variables, TrainState(
            **dict(self._identity),
            cursors={task: loader.state_dict() for task, loader in self._loaders.items()},
            controller=self._plateau.state,
            learner=train_step.state_dict(),
            guard=train_step.guard.state_dict(),
            log=self._logger.state_dict(),
        )

    def prune(self, pinned: Set[int]) -> None:
        needed = {*self._kept_for_good, *self._needed_on_resume, *self._plateau.pinned()}
        self._retention.prune(self._lineage, needed | pinned)
