"""A run's whole state, saved and restored as one."""

from collections.abc import Mapping, Sequence, Set
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfengine.core.errors import RunError
from tfengine.storage.checkpoints import Checkpoint, Lineage
from tfengine.storage.records import Record
from tfengine.storage.retention import Retention
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.learner import Learner


class Stateful(Protocol):
    def state(self) -> Record: ...

    def load(self, state: Record) -> None: ...


class Checkpointer:
    def __init__(
        self,
        run: RunDirectory,
        retention: Retention,
        learner: Learner,
        parts: Mapping[str, Stateful],
        identity: Record,
    ) -> None:
        """`identity` says what the weights mean, and goes into every checkpoint."""
        self._run = run
        self._retention = retention
        self._learner = learner
        self._parts = parts
        self._identity = identity
        self._lineage: Lineage = {}
        self._kept_for_good: list[int] = []  # whatever a later start sets train.keep_every to

    @property
    def newest_step(self) -> int | None:
        return max(self._lineage, default=None)

    def resume(self, checkpoint: Checkpoint) -> None:
        checkpoint.restore(self._learner.variables())
        self._learner.step = checkpoint.step
        self._kept_for_good = list(checkpoint.state["kept_for_good"])
        for name, part in self._parts.items():
            part.load(checkpoint.state[name])
        self._lineage = checkpoint.lineage

    def commit(self, evaluations: Sequence[str], for_good: bool) -> None:
        variables, state = self.snapshot()
        self._kept_for_good += [self._learner.step] * for_good
        state |= {"evaluations": list(evaluations), "kept_for_good": self._kept_for_good}
        checkpoint = self._run.checkpoints.commit(
            self._learner.step, variables, state, self._lineage
        )
        self._lineage = checkpoint.lineage

    def snapshot(self) -> tuple[dict[str, tf.Variable], Record]:
        variables = self._learner.variables()
        for name, variable in variables.items():
            if variable.dtype.is_floating and not np.isfinite(variable.numpy()).all():
                raise RunError(
                    f"By step {self._learner.step}, {name} has overflowed to values that are not "
                    "finite, so nothing was saved. Lower optimizer.learning_rate or "
                    "optimizer.clip_norm, and run the command again."
                )
        return variables, self._identity | {n: part.state() for n, part in self._parts.items()}

    def prune(self, pinned: Set[int]) -> None:
        self._retention.prune(self._lineage, {*pinned, *self._kept_for_good})
