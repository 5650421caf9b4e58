"""Child processes, all started under the same conditions."""

import os
import shlex
import subprocess
from pathlib import Path

from benchmarks.speed.errors import BenchmarkError

_LINES_SHOWN = 25


def run_quietly(*command: str | Path) -> None:
    """Runs a command with oneDNN on, and shows its output only if it fails."""
    words = [str(word) for word in command]
    try:
        process = subprocess.run(
            words,
            env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise BenchmarkError(f"Cannot start {words[0]}: {error.strerror}") from error
    if process.returncode:
        tail = "\n".join(process.stdout.splitlines()[-_LINES_SHOWN:])
        raise BenchmarkError(f"{shlex.join(words)} exited with {process.returncode}:\n{tail}")
