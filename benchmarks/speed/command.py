"""Running a benchmark's command so that it leaves nothing behind."""

import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.speed.errors import BenchmarkError

_SIGNALLED = 128


def run_in_scratch(work: Callable[[Path], None]) -> None:
    # Without this, suspended trainers would outlive a benchmark that is terminated.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNALLED + number))
    with tempfile.TemporaryDirectory(prefix="tfengine-benchmark-") as scratch:
        try:
            work(Path(scratch))
        except BenchmarkError as error:
            sys.exit(str(error))
