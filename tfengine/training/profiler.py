"""A TensorBoard profile of a few steps."""

from pathlib import Path
from typing import Self

import tensorflow as tf

from tfengine.core.console import log
from tfengine.storage.tensors import as_system_errors


class Profiler:
    def __init__(self, folder: Path, steps: tuple[int, int] | None, step: int) -> None:
        """`steps` are the first and the last to record. Training starts after `step`."""
        self._folder = folder
        self._steps = range(steps[0], steps[1] + 1) if steps else range(0)
        self._start = step
        self._is_recording = False

    def __enter__(self) -> Self:
        self.after(self._start)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def after(self, step: int) -> None:
        if step + 1 not in self._steps:
            self._stop()
        elif not self._is_recording:
            with as_system_errors():
                tf.profiler.experimental.start(str(self._folder))
            self._is_recording = True

    def _stop(self) -> None:
        if self._is_recording:
            self._is_recording = False
            with as_system_errors():
                tf.profiler.experimental.stop()
            log.info(f"The profile is in {self._folder}.")
