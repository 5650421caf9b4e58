"""Starting the commands, and choosing the moments to kill them."""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from tfengine.storage.locks import is_owned

_PATIENCE_SECONDS = 600


class Killer:
    def __init__(self, run: Path, config: Path, seed: int) -> None:
        self._run = run
        self._config = config
        self._draw = random.Random(seed)
        self._watcher: subprocess.Popen[bytes] | None = None
        self._start_up_seconds = 0.0
        self.moments: Counter[str] = Counter()

    def train(self, kills: int) -> None:
        trainer = None
        try:
            self._start_watcher()
            for kill in range(1, kills + 1):
                trainer = self._start("train", "--config", str(self._config))
                self._kill_at_random(trainer)
                if kill % 10 == 3:
                    self._kill_watcher()
            trainer = self._start("train", "--config", str(self._config))
            for process in (trainer, self._watcher):
                if process is not None and process.wait() != 0:
                    raise RuntimeError(f"A command failed. See the logs in {self._run.parent}.")
        finally:
            for process in filter(None, (trainer, self._watcher)):
                process.kill()
                process.wait()

    def _kill_at_random(self, trainer: subprocess.Popen[bytes]) -> None:
        started, newest = time.monotonic(), self._newest()
        aim = self._draw.choice(["start-up", *["save", "evaluation", "any"] * 3])
        if aim == "start-up" and self._start_up_seconds:
            time.sleep(self._draw.uniform(0.3, 0.9) * self._start_up_seconds)
        else:
            self._await(lambda: self._newest() > newest, trainer)
            self._start_up_seconds = time.monotonic() - started
            if aim == "any":
                time.sleep(self._draw.uniform(0, 0.1))
            else:
                self._await(self._is_saving if aim == "save" else self._is_scoring, trainer)
        trainer.kill()
        trainer.wait()
        # What the dead trainer left behind shows what it was doing.
        found = {
            "in all": True,
            "before the first new checkpoint": self._newest() == newest,
            "with a checkpoint half written or half deleted": self._is_saving(),
            "with an evaluation unfinished": self._is_scoring(),
        }
        self.moments.update(moment for moment, holds in found.items() if holds)

    def _kill_watcher(self) -> None:
        """The trainer is down meanwhile, since it may prune what a dead watcher has not scored."""
        if self._watcher is not None:
            self._watcher.kill()
            self._watcher.wait()
            self.moments["of the watcher, besides"] += 1
        self._start_watcher()

    def _start_watcher(self) -> None:
        self._watcher = self._start("eval", "--eval_interval_secs", "0.2")
        self._await(lambda: is_owned(self._run / "watchers/dev/watcher.lock"), self._watcher)

    def _start(self, command: str, *arguments: str) -> subprocess.Popen[bytes]:
        words = [sys.executable, "-m", f"tfengine.cli.{command}", "--model_dir", str(self._run)]
        with self._run.with_suffix(f".{command}.log").open("ab") as log:
            return subprocess.Popen([*words, "--device", "cpu", *arguments], stderr=log)

    def _await(self, condition: Callable[[], bool], process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(
                    f"A command ended or hung before its kill (status {process.returncode}). Raise "
                    f"--steps, or see the logs in {self._run.parent}."
                )
            time.sleep(0.002)

    def _steps(self) -> list[int]:
        return [int(path.name) for path in (self._run / "checkpoints").glob("[0-9]*")]

    def _newest(self) -> int:
        return max(self._steps(), default=0)

    def _is_saving(self) -> bool:
        return any((self._run / "checkpoints").glob(".*"))

    def _is_scoring(self) -> bool:
        every = json.loads(self._config.read_text())["eval"]["every"]
        points = (step for step in self._steps() if step % every == 0)
        return any(not (self._run / f"scores/{step}.json").exists() for step in points)
