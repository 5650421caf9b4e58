"""Checkpoints: folders named by step, which appear whole or not at all."""

import contextlib
import functools
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfengine.core.errors import UsageError
from tfengine.storage import atomic, locks, records, tensors
from tfengine.storage.records import DamagedError, Record
from tfengine.storage.train_state import TrainState

if TYPE_CHECKING:
    import tensorflow as tf

STATE_FILE = "state.json"

# Steps with the ids of their checkpoints. Going back to an earlier checkpoint reuses steps, so a
# step alone does not say which weights a score belongs to.
Lineage = dict[int, str]


class MissingCheckpointError(UsageError):
    pass


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    record: Record  # `state.json` as it is stored

    @functools.cached_property
    def state(self) -> TrainState:
        return TrainState.model_validate(self.record)

    @property
    def step(self) -> int:
        return self.record["step"]

    @property
    def id(self) -> str:
        return self.record["id"]

    @property
    def lineage(self) -> Lineage:
        """Every checkpoint that led here, pruned ones and this one included."""
        earlier = {int(step): id_ for step, id_ in self.record["earlier"].items()}
        return earlier | {self.step: self.id}

    def read(self, prefix: str = "") -> dict[str, np.ndarray]:
        try:
            if _index_digest(self.path) == self.id:
                return tensors.read_tensors(self.path, prefix)
        except (OSError, ValueError):
            pass
        raise DamagedError(
            f"{self.path} is damaged: its variables are missing, cut short or fail their checksum."
        )

    def restore(self, variables: Mapping[str, "tf.Variable"], prefix: str = "") -> None:
        assign(variables, self.read(prefix), self.path)


def assign(
    variables: Mapping[str, "tf.Variable"], values: Mapping[str, np.ndarray], origin: Path
) -> None:
    """Assigns all the variables, or none if any does not match."""
    for name in sorted(variables.keys() | values.keys()):
        stored = np.shape(values[name]) if name in values else "absent"
        wanted = tuple(variables[name].shape) if name in variables else "absent"
        if stored != wanted:
            raise UsageError(
                f"{origin} does not match the model: {name} is {stored} in the checkpoint and "
                f"{wanted} in the model. Use the config and model code that it was trained with."
            )
    for name, variable in variables.items():
        variable.assign(values[name])


def write_checkpoint(
    folder: Path, step: int, variables: Mapping[str, "tf.Variable"], state: Record, earlier: Lineage
) -> Record:
    """Fills a staged folder, and returns the state as stored."""
    tensors.write_tensors(folder, variables)
    stored = {
        "format_version": records.FORMAT_VERSION,
        "step": step,
        "id": _index_digest(folder),
        **state,
        "earlier": earlier,
    }
    stored["checksum"] = _checksum(stored)
    (folder / STATE_FILE).write_text(records.to_json(stored, indent=1), "utf-8", "backslashreplace")
    return stored


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Checkpoint]:
    """Opens a checkpoint, and keeps retention from deleting it meanwhile."""
    state_file = path / STATE_FILE
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Reading the state explains it better.
            stack.enter_context(locks.shared(state_file))
        state = records.read_record(state_file, fix="")
        if state is None and not path.is_dir():
            raise MissingCheckpointError(f"There is no checkpoint at {path}.")
        if state is None:
            raise DamagedError(f"{path} is damaged, or no checkpoint: it has no {STATE_FILE}.")
        records.check_format_version(state, state_file)
        if state.get("checksum") != _checksum(state):
            raise DamagedError(f"{state_file} is damaged: it fails its checksum.")
        yield Checkpoint(path, state)


class CheckpointFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, step: int) -> Path:
        return self.folder / str(step)

    def steps(self) -> list[int]:
        return steps_in(self.folder)

    def reading(self, step: int) -> contextlib.AbstractContextManager[Checkpoint]:
        return reading(self.path(step))

    def commit(
        self, step: int, variables: Mapping[str, "tf.Variable"], state: Record, earlier: Lineage
    ) -> Checkpoint:
        with atomic.staged_directory(self.path(step)) as staging:
            stored = write_checkpoint(staging, step, variables, state, earlier)
        return Checkpoint(self.path(step), stored)

    def remove_unless_read(self, step: int) -> None:
        path = self.path(step)
        with atomic.explaining_failure(path), locks.unless_shared(path / STATE_FILE) as free:
            if free:
                atomic.remove(path)

    def lineage(self) -> Lineage:
        """The newest checkpoint's lineage. One whose state is damaged has an empty id."""
        damaged: Lineage = {}
        for step in reversed(self.steps()):
            try:
                with self.reading(step) as checkpoint:
                    return checkpoint.lineage | dict(sorted(damaged.items()))
            except DamagedError:
                damaged[step] = ""
            except MissingCheckpointError:  # Pruned since the listing, so there is a newer one.
                if step not in self.steps():
                    return self.lineage()
        return dict(sorted(damaged.items()))


def steps_in(folder: Path, suffix: str = "") -> list[int]:
    """The steps that name entries of a folder, in order."""
    names = (path.name.removesuffix(suffix) for path in folder.glob(f"[0-9]*{suffix}"))
    return sorted(int(name) for name in names if name.isdecimal() and name == str(int(name)))


def _checksum(state: Record) -> str:
    text = records.to_json({key: value for key, value in state.items() if key != "checksum"})
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _index_digest(folder: Path) -> str:
    """The index holds each tensor's checksum, so its digest stands for all the values."""
    return hashlib.sha256((folder / tensors.INDEX_FILE).read_bytes()).hexdigest()[:16]
