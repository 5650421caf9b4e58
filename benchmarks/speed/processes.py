"""Child processes, all started under the same conditions."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.errors import BenchmarkError

# A GPU would otherwise round float32 products to TF32 for some trainers, and not for others.
CONDITIONS = {"TF_ENABLE_ONEDNN_OPTS": "1", "NVIDIA_TF32_OVERRIDE": "0"}

_LINES_SHOWN = 25
_POLL_SECONDS = 0.05
_BYTES_IN_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Outcome(NamedTuple):
    first_record_seconds: float | None  # From the start until something stood in the `log`.
    peak_bytes: int


def run_quietly(
    *command: str | Path, variables: Mapping[str, str] | None = None, log: Path | None = None
) -> Outcome:
    """Runs a command, and shows its output only if it fails."""
    words = [str(word) for word in command]
    environment = {**os.environ, **CONDITIONS, **(variables or {})}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.monotonic()
        try:
            process = subprocess.Popen(words, env=environment, stdout=output, stderr=output)
        except OSError as error:
            raise BenchmarkError(f"Cannot start {words[0]}: {error.strerror}") from error
        try:
            outcome = _wait(process, log, started)
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            output.seek(0)
            tail = "\n".join(output.read().splitlines()[-_LINES_SHOWN:])
            raise BenchmarkError(f"{shlex.join(words)} exited with {process.returncode}:\n{tail}")
    return outcome


def peak_bytes(max_rss: int) -> int:
    return max_rss * _BYTES_IN_RSS_UNIT


def _wait(process: "subprocess.Popen[bytes]", log: Path | None, started: float) -> Outcome:
    first = None
    while True:
        watching = log is not None and first is None
        ended, status, usage = os.wait4(process.pid, os.WNOHANG if watching else 0)
        if watching and log is not None and log.exists() and log.stat().st_size:
            first = time.monotonic() - started
        if ended:
            process.returncode = os.waitstatus_to_exitcode(status)
            return Outcome(first, peak_bytes(usage.ru_maxrss))
        time.sleep(_POLL_SECONDS)
