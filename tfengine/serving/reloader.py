"""Follows a folder, and swaps each new version in once it is ready."""

import contextlib
import gc
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tfengine.core.console import log
from tfengine.core.errors import Error, RunError
from tfengine.runtime.heap import release_freed_memory
from tfengine.serving.metrics import Metrics
from tfengine.serving.servable import Candidate, Example, Servable, Source
from tfengine.serving.warmup import warm_up


class Reloader:
    def __init__(
        self, source: Source, metrics: Metrics, real: Callable[[], Sequence[Example]]
    ) -> None:
        """`real` gives examples from requests, to warm a new version with."""
        self._source = source
        self._real = real
        self._metrics = metrics
        self._tried = self._loaded = source.newest()
        self._last_warning = ""
        self._former: weakref.ref[Servable] | None = None
        self.current = source.load(self._loaded)
        self._is_sound = warm_up(self.current) is None

    @contextlib.contextmanager
    def polling(self, seconds: float) -> Iterator[None]:
        """Polls in a thread, unless `seconds` is 0."""
        stopping = threading.Event()

        def run() -> None:
            while seconds and not stopping.wait(seconds):
                self.poll()

        thread = threading.Thread(target=run, name="reloader")
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()

    def poll(self) -> None:
        """Loads the newest version if it has changed. A broken one is tried once in each state."""
        if not self._free_former():
            return
        try:
            candidate = self._source.newest()
        except Exception as error:
            self._warn("Could not look for a new version.", error)
            return
        self._last_warning = ""
        tried, self._tried = self._tried, candidate
        if candidate in (tried, self._loaded):
            return
        try:
            # Keras numbers its layers anew in each thread. TensorFlow keeps a kernel for every
            # name of a variable that it meets, so new names would leak megabytes at each reload.
            with ThreadPoolExecutor(1, "loader") as new_thread:
                servable = new_thread.submit(self._warmed, candidate).result()
        except Exception as error:
            self._metrics.reloads.labels("failed").inc()
            self._warn(f"Could not load version {candidate.version}.", error)
        else:
            self._former = weakref.ref(self.current)
            self.current, self._loaded = servable, candidate
            self._metrics.reloads.labels("loaded").inc()
            log.info(f"Now serving version {servable.version}.")
            return
        gc.collect()  # What was loaded of the broken version.

    def _warmed(self, candidate: Candidate) -> Servable:
        servable = self._source.load(candidate)
        failure = warm_up(servable, self._real())
        # A user's own model may be sound, and yet fail on the made-up example in every version.
        if failure and self._is_sound:
            raise RunError(f"It fails on an example that the former version answers: {failure}")
        self._is_sound = failure is None
        return servable

    def _free_former(self) -> bool:
        """Frees the former version, or returns False while requests still wait for it."""
        if self._former is None:
            return True
        gc.collect()  # Models and graphs are full of cycles.
        if self._former() is not None:
            return False
        self._former = None
        release_freed_memory()
        return True

    def _warn(self, what: str, error: Exception) -> None:
        reason = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        warning = f"{what} Still serving version {self.current.version}. {reason}"
        if warning != self._last_warning:
            log.warning(warning)
        self._last_warning = warning
