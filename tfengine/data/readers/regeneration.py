"""Runs a user's command that writes new training files between epochs."""

import contextlib
import os
import shlex
import signal
import subprocess
from pathlib import Path
from typing import Any

from pydantic import model_validator

from tfengine.core.errors import Error, RunError, UsageError
from tfengine.core.options import Options

_STANDARD_ERROR = 2
_SECONDS_TO_END = 5
# Its input ends when the trainer does, even by SIGKILL. It then kills the process group that it
# shares with the command, and any that the command has made for itself, as `timeout` does.
_REAPER = """
trap '' TERM
echo ready
read command && { read end; kill -s KILL -- -$command; }
kill -s KILL 0
"""


class RegenerateOptions(Options):
    command: tuple[str, ...] = ()  # without one, the files are only read again
    folder: Path = Path()  # where it runs
    wait: bool = False  # for a slow command, in place of another epoch on the old data

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if given is True:
            return {}
        given = {"command": given} if isinstance(given, str | list) else given
        if isinstance(given, dict) and isinstance(given.get("command"), str):
            return given | {"command": shlex.split(given["command"])}
        if isinstance(given, dict) and isinstance(given.get("command"), list):
            return given | {"command": [str(word) for word in given["command"]]}
        return given


class Regenerator:
    """Runs the command without a shell. Its `--epoch` counts from 0, and training's from 1."""

    def __init__(self, options: RegenerateOptions, key: str) -> None:
        self._options = options
        self._key = key
        self._process: subprocess.Popen[bytes] | None = None
        self._reaping = contextlib.ExitStack()

    def run(self, epoch: int) -> None:
        try:
            self.start(epoch, UsageError)
            self._has_ended(None, UsageError)
        finally:
            self.close()

    def start(self, epoch: int, failure: type[Error] = RunError) -> None:
        """Prepares that epoch in the background, unless the command is still at an earlier one."""
        if not self._options.command or self._process is not None:
            return
        self._command = [*self._options.command, "--epoch", str(epoch - 1)]
        try:
            # In a group of their own, so that Ctrl-C lets the trainer save before it ends them.
            reaper = subprocess.Popen(
                ["/bin/sh", "-c", _REAPER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
            assert reaper.stdin and reaper.stdout
            self._reaping.enter_context(reaper)
            reaper.stdout.readline()
            self._process = subprocess.Popen(
                self._command,
                cwd=self._options.folder,
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
                process_group=reaper.pid,
            )
            os.write(reaper.stdin.fileno(), b"%d\n" % self._process.pid)
        except (OSError, ValueError) as error:
            self.close()
            raise failure(f"{self._key}: could not run {self._command[0]}: {error}.") from None

    def files_are_ready(self) -> bool:
        return self._has_ended(None if self._options.wait else 0, RunError)

    def close(self) -> None:
        """Ends the command, and whatever it has started."""
        process, self._process = self._process, None
        with self._reaping:
            if process is not None and process.poll() is None:
                os.killpg(os.getpgid(process.pid), signal.SIGTERM)
                try:
                    process.wait(_SECONDS_TO_END)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()

    def _has_ended(self, seconds: float | None, failure: type[Error]) -> bool:
        try:
            status = self._process.wait(seconds) if self._process else 0
        except subprocess.TimeoutExpired:
            return False
        self.close()
        if status:
            raise failure(
                f"{self._key}: `{shlex.join(self._command)}` ended with status {status}. Mend "
                "it, and run tfengine_train again."
            )
        return True
