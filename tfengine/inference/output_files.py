"""Checks and opens the files for predictions and exports, so that nothing of value is lost."""

import contextlib
import gzip
import io
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from tfengine.config.loading import named_paths
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.data.readers.inputs import status_of
from tfengine.data.readers.shards import files_matching
from tfengine.storage import atomic
from tfengine.storage.run_directory import RunDirectory


def check_output(output: Path | None, source: Path | None, config: Config) -> None:
    """Refuses a file that must not be written to. None stands for standard output or input."""
    named = f"--output {output}" if output else "Standard output"
    if output and output.is_dir():
        raise UsageError(f"{named} is a folder. Name a file.")
    if output:
        check_outside_runs(output)
    written = status_of(output, sys.stdout)
    if written is None or not stat.S_ISREG(written.st_mode):
        return
    if (read := status_of(source)) and os.path.samestat(read, written):
        raise UsageError(f"{named} is the input, which would be lost. Name another file.")
    for key, pattern in named_paths(config):
        for path in files_matching(pattern):
            if (used := status_of(path)) and os.path.samestat(used, written):
                raise UsageError(f"{named} is the run's {key}, {path}. Name another file.")
    # Root may write to any file, and a rename needs no right to the file at all.
    if output and not (written.st_mode & 0o222 and os.access(output, os.W_OK)):
        raise UsageError(f"{named} is read-only. Name another file, or make it writable.")


def check_outside_runs(output: Path) -> None:
    """Refuses what any run keeps for itself. Other names in a run's folder are the user's."""
    for path in (Path(os.path.realpath(output)), Path(os.path.normpath(output.absolute()))):
        for run in map(RunDirectory, path.parents):
            if run.owns(path):
                raise UsageError(
                    f"--output {output} would change the files of the run in {run.path}. "
                    "Choose another name."
                )


@contextlib.contextmanager
def writing(path: Path | None) -> Iterator[TextIO]:
    """Opens standard output, or a file that appears whole, so a failure spares the one before."""
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout
        sys.stdout.flush()
        return
    is_descriptor = path.parent in (Path("/dev"), Path("/dev/fd")) or path.is_relative_to("/proc")
    in_place = path.exists() and (is_descriptor or not path.is_file())
    with (
        contextlib.nullcontext(path) if in_place else atomic.staged(path.resolve()) as target,
        atomic.explaining_failure(path),
        # Behind /dev/stdout may be a file that the shell opened to append to.
        (gzip.open if path.suffix == ".gz" else open)(
            target, "at", encoding="utf-8", newline=""
        ) as file,
    ):
        yield file
