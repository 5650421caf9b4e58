"""Where versions come from: a run's checkpoints, one export, or a folder of numbered exports."""

import functools
import os
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfengine.builders.stored_run import Which, opening
from tfengine.config.overrides import Overrides
from tfengine.core.errors import UsageError
from tfengine.inference.exported import is_export
from tfengine.inference.loaded import LoadedModel, load
from tfengine.serving.servable import Candidate, Servable, Source, TensorInfo
from tfengine.storage.run_directory import RunDirectory

_Load = Callable[[Path], LoadedModel]


def open_source(
    model_dir: str | os.PathLike[str], overrides: Overrides = (), **choices: Any
) -> Source:
    """Tells what kind of folder it is. The `choices` are the keywords of `tfengine.load`."""
    run, loader = RunDirectory(model_dir), functools.partial(load, overrides=overrides, **choices)
    if is_export(run.path):
        return _Exports(lambda: (_number_of(run.path), run.path), loader)
    if run.metadata() is not None or run.checkpoints.steps():
        return _Checkpoints(run, choices.get("checkpoint"), choices.get("task"), loader)
    if any(is_export(path) for path in _numbered(run.path).values()):
        return _Exports(lambda: _highest(run.path), loader)
    raise UsageError(
        f"{run.path} holds nothing to serve. Give a run, a SavedModel from tfengine_export, or a "
        "folder of such exports that are named 1, 2 and so on."
    )


class _Checkpoints:
    """A run, whose version is the checkpoint's step."""

    def __init__(
        self, run: RunDirectory, which: Which | None, task: str | None, loader: _Load
    ) -> None:
        self._run = run
        self._which = which
        self._task = task
        self._loader = loader
        self._seen: tuple[Hashable, Candidate] | None = None

    def newest(self) -> Candidate:
        # Choosing takes a lock and may warn, so it is left until something has changed.
        changes = _stamps([self._run.best_file, *self._run.checkpoints.folder.glob("[0-9]*/*")])
        if self._seen is None or self._seen[0] != changes:
            with opening(self._run, self._which, self._task) as checkpoint:
                files = _stamps(checkpoint.path.iterdir())
                self._seen = changes, Candidate(checkpoint.step, checkpoint.path, files)
        return self._seen[1]

    def load(self, candidate: Candidate) -> Servable:
        # It chooses again, since a trainer may have pruned the candidate for a better one.
        model = self._loader(self._run.path)
        return _servable(model, model.version)


class _Exports:
    """Exports, whose version is the folder's number."""

    def __init__(self, find: Callable[[], tuple[int, Path]], loader: _Load) -> None:
        self._find = find
        self._loader = loader

    def newest(self) -> Candidate:
        version, folder = self._find()
        return Candidate(version, folder, _stamps(folder.rglob("*")))

    def load(self, candidate: Candidate) -> Servable:
        if not is_export(candidate.path):
            raise UsageError(f"{candidate.path} has no saved_model.pb.")
        return _servable(self._loader(candidate.path), candidate.version)


def _numbered(folder: Path) -> dict[int, Path]:
    return {int(p.name): p for p in folder.glob("[0-9]*") if p.name.isdecimal() and p.is_dir()}


def _highest(folder: Path) -> tuple[int, Path]:
    if not (versions := _numbered(folder)):
        raise UsageError(f"{folder} has no numbered folder.")
    return max(versions.items())


def _number_of(export: Path) -> int:
    name = export.resolve().name
    return int(name) if name.isdecimal() else 1


def _stamps(paths: Iterable[Path]) -> Hashable:
    """Gives what changes when one of these files is written, replaced or deleted."""
    stamps = set()
    for path in paths:
        try:
            status = path.stat()
        except FileNotFoundError:
            continue
        stamps.add((path, status.st_ino, status.st_size, status.st_ctime_ns))
    return frozenset(stamps)


def _servable(model: LoadedModel, version: int) -> Servable:
    specs, outputs = model.signature
    # A run reads a graph from its text, where an export would take the tensors of a schedule.
    inputs = {name: specs.get(name, tf.TensorSpec([None], tf.string)) for name in model.fields}
    inputs |= {mask: specs[mask] for name in model.fields if (mask := f"{name}_mask") in specs}
    return Servable(model, version, _described(inputs), _described(outputs))


def _described(specs: dict[str, tf.TensorSpec]) -> dict[str, TensorInfo]:
    return {
        name: TensorInfo(each.dtype.name, None if each.shape.rank is None else tuple(each.shape))
        for name, each in specs.items()
    }
