"""One start of the real `tfengine_train`, measured from outside."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# The first steps of a start trace the graph and fill the allocator.
_UNTIMED_STEPS = 10
_LINES_SHOWN = 25


class Start(NamedTuple):
    seconds_to_report: float
    seconds_to_first_step: float
    processor_seconds: float
    peak_megabytes: float
    steps_per_second: float
    batches_in_epoch: int


def train(run: Path, config: Path, last_step: int) -> Start:
    words = ["--model_dir", run, "--config", config, "--set", f"train.max_steps={last_step}"]
    command = [sys.executable, "-m", "tfengine.cli.train", "--device", "cpu", *map(str, words)]
    started = time.monotonic()
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace")
    with process:
        assert process.stderr is not None
        heard = [(time.monotonic() - started, line) for line in process.stderr]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("".join(["tfengine_train failed:\n", *(x for _, x in heard[-_LINES_SHOWN:])]))

    def first(pattern: str) -> tuple[float, re.Match[str]]:
        return next((at, match) for at, line in heard if (match := re.match(pattern, line)))

    reported, batches = first(r"batches +([\d,]+) in an epoch")
    stepped, step = first(r"step (\d+)/")
    records = map(json.loads, (run / "train.jsonl").read_text().splitlines())
    seconds = [each["seconds"] for each in records if each["step"] >= int(step[1])]
    seconds = seconds[min(_UNTIMED_STEPS, len(seconds) - 1) :]
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    rate, count = len(seconds) / sum(seconds), int(batches[1].replace(",", ""))
    return Start(reported, stepped, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, rate, count)
