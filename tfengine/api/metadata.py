"""`metadata.json`: what a run came from, and when it was last seen alive."""

import contextlib
import datetime
import platform
import subprocess
import sys
import time
from pathlib import Path

from tfengine.builders.preparation import PreparedRun
from tfengine.core.errors import RunError
from tfengine.evaluation.options import DEV
from tfengine.runtime.versions import package_versions
from tfengine.storage import records
from tfengine.storage.records import Record
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.metrics_logger import Callback
from tfengine.training.step import StepInfo

_REFRESH_SECONDS = 10.0


class Metadata(Callback):
    def __init__(
        self, run: RunDirectory, prepared: PreparedRun, step: int, config_folder: Path
    ) -> None:
        self._path = run.metadata_file
        scored = [each for each in run.scores.steps() if each <= step]
        self._scores = {DEV: run.scores.read(scored[-1])} if scored else {}
        self._record = {
            "format_version": records.FORMAT_VERSION,
            "versions": package_versions(),
            "command": sys.argv,
            "host": platform.node(),
            **_git_state(config_folder, Path.cwd()),
            "config": prepared.config.as_data(),  # As it ran; a user may edit config.yaml.
            "corpus_fingerprints": prepared.corpora,
            "started": (run.metadata() or {}).get("started", _now()),
            "step": step,
        }

    def write(self) -> None:
        self._written = time.monotonic()
        records.write_record(
            self._path, self._record | {"last_seen": _now(), "latest_scores": self._scores}
        )

    def note_scores(self, evaluation: str, record: Record) -> None:
        """Called from the supervisor's thread, so it replaces and never changes in place."""
        self._scores = self._scores | {evaluation: record}

    def on_step(self, info: StepInfo) -> None:
        self._record["step"] = info.step
        if time.monotonic() - self._written >= _REFRESH_SECONDS:
            self.write()

    def close(self) -> None:
        with contextlib.suppress(RunError):  # It would hide the failure that ended the run.
            self.write()


def _git_state(*folders: Path) -> Record:
    """Of the first of these folders that is in a repository."""
    for folder in folders:
        if commit := _git(folder, "rev-parse", "HEAD"):
            changes = _git(folder, "status", "--porcelain", "--untracked-files=no")
            return {"commit": commit, "dirty": None if changes is None else bool(changes)}
    return {"commit": None, "dirty": None}


def _git(folder: Path, *arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
