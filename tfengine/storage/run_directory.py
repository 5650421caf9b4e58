"""Where everything in a run lives, and who may write it."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfengine.core.errors import UsageError
from tfengine.core.options import NAME_PATTERN
from tfengine.core.paths import expanded
from tfengine.storage import atomic, locks, records
from tfengine.storage.checkpoints import CheckpointFolder, steps_in
from tfengine.storage.index import IndexFolder
from tfengine.storage.records import Record
from tfengine.storage.watchers import WatcherFolder


def local_path(path: str | os.PathLike[str]) -> Path:
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", os.fspath(path)):
        raise UsageError(
            f"{path} is in an object store, which has neither locks nor atomic renames. Use a "
            "local or mounted folder, and copy it afterwards."
        )
    if not os.fspath(path):  # as an unset shell variable gives
        raise UsageError("The folder's name is empty. For the working directory, write `.`.")
    return expanded(path)


class ScoreFolder:
    """One score record for each step."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, step: int) -> Path:
        return self.folder / f"{step}.json"

    def steps(self) -> list[int]:
        return steps_in(self.folder, ".json")

    def read(self, step: int) -> Record | None:
        return records.read_record(self.path(step), "Delete it.")

    def write(self, record: Record) -> None:
        records.write_record(self.path(record["step"]), record)


class RunDirectory:
    def __init__(self, path: str | os.PathLike[str], trust_code: bool = False) -> None:
        self.path = local_path(path)
        self.trust_code = trust_code  # whether the user vouches for the code that its config names
        self.config_file = self.path / "config.yaml"
        self.metadata_file = self.path / "metadata.json"
        self.log_file = self.path / "train.jsonl"
        self.best_file = self.path / "best.json"
        self.finished_file = self.path / "finished.json"
        self.vocabulary = self.path / "vocabulary"
        self.pretrained = self.path / "pretrained_model"
        self.tensorboard = self.path / "tensorboard"
        self.checkpoints = CheckpointFolder(self.path / "checkpoints")
        self.nonfinite = CheckpointFolder(self.path / "nonfinite")
        self.scores = ScoreFolder(self.path / "scores")
        self.index = IndexFolder(self.path / "index")
        self._lock_file = self.path / "trainer.lock"
        self._samples = self.path / "samples"
        self._submissions = self.path / "submissions"
        self._watchers = self.path / "watchers"

    def metadata(self) -> Record | None:
        """None unless a trainer has begun a run here. Refuses a newer format."""
        metadata = records.read_record(
            self.metadata_file,
            f'Restore it, or replace it with {{"format_version": {records.FORMAT_VERSION}}}.',
        )
        if metadata is not None:
            records.check_format_version(metadata, self.metadata_file)
        return metadata

    def owns(self, path: Path) -> bool:
        """Tells whether a run is here, and keeps this path for itself."""
        own = [self.config_file, self.metadata_file, self.log_file, self.best_file, self.vocabulary]
        own += [self.finished_file, self._lock_file, self.tensorboard, self.path / "set_aside"]
        own += [each.folder for each in (self.checkpoints, self.nonfinite, self.scores, self.index)]
        own += [self._samples, self._submissions, self._watchers, self.pretrained]
        is_run = self.metadata_file.is_file() and self.checkpoints.folder.is_dir()
        return is_run and any(map(path.is_relative_to, own))

    def best(self) -> Record | None:
        return records.read_record(self.best_file, "Run tfengine_train again to rebuild it.")

    def finished(self) -> Record | None:
        return records.read_record(self.finished_file, "Delete it and run tfengine_train again.")

    def has_trainer(self) -> bool:
        return locks.is_owned(self._lock_file)

    def is_over(self) -> bool:
        """A trainer that is about to extend a run holds its lock before it removes the marker."""
        return not self.has_trainer() and self.finished() is not None

    def samples(self, name: str) -> ScoreFolder:
        return ScoreFolder(self._samples / name)

    def submission(self, name: str, step: int) -> Path:
        return self._submissions / f"sub_{name}_{step}.csv"

    def watcher(self, name: str) -> WatcherFolder:
        if not re.fullmatch(NAME_PATTERN, name):
            raise UsageError(
                f"The watcher's name {name!r} becomes a folder's, so use only letters, digits, "
                "'_', '-' and '.'."
            )
        return WatcherFolder(self._watchers / name)

    def live_watchers(self) -> list[WatcherFolder]:
        folders = (WatcherFolder(path) for path in sorted(self._watchers.glob("*")))
        return [folder for folder in folders if folder.is_live()]

    @contextlib.contextmanager
    def owning(self) -> Iterator[None]:
        """Makes the caller this run's one trainer, and clears what a killed one left."""
        self._refuse_other_peoples_files()
        busy = (
            f"Another trainer is using {self.path}. Wait for it or stop it, or choose another "
            "--model_dir."
        )
        with locks.owning(self._lock_file, busy):
            folders = [self.path, self.checkpoints.folder, self.nonfinite.folder, self._submissions]
            folders.append(self.index.folder)
            for folder in [*folders, *(scores.folder for scores in self._score_folders())]:
                atomic.clear_leftovers(folder)
            yield

    def set_aside_after(self, step: int) -> Path | None:
        """Moves later checkpoints and their scores to a new folder, if there are any."""
        later = [self.checkpoints.path(s) for s in self.checkpoints.steps()[::-1] if s > step]
        for scores in self._score_folders():
            later += [scores.path(s) for s in scores.steps() if s > step]
        for path in self._submissions.glob("sub_*.csv"):
            if (written := path.stem.rpartition("_")[2]).isdecimal() and int(written) > step:
                later.append(path)
        if not later:
            return None
        folder = atomic.next_numbered(self.path / "set_aside")
        for file in (self.log_file, self.config_file, self.best_file):
            if file.exists():
                atomic.write_file(folder / file.name, file.read_bytes())
        # Newest first, so that a crash here leaves a run that is merely shorter.
        for path in later:
            atomic.move(path, folder / path.relative_to(self.path))
        return folder

    def _score_folders(self) -> list[ScoreFolder]:
        return [self.scores, *(ScoreFolder(path) for path in self._samples.glob("*"))]

    def _refuse_other_peoples_files(self) -> None:
        if self.metadata() is not None or self.checkpoints.steps():
            return
        files = [self.config_file, self.log_file, self.best_file, self.finished_file]
        folders = [self.vocabulary, self.pretrained, self._samples]
        for path in [*files, *folders, self.scores.folder, self.index.folder]:
            if path.exists():
                raise UsageError(
                    f"{self.path} is not a tfengine run, and training would overwrite {path}. "
                    "Choose a new or empty --model_dir."
                )
