"""Reads a pipe in bursts that end when its writer pauses."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")

PAUSE_SECONDS = 0.01
_LONGEST_WAIT_SECONDS = 1.0  # for a writer that trickles without ever pausing


class Arrivals(Generic[Item]):
    """Reads up to `most` items ahead in a thread, so that a pause is seen wherever it falls."""

    def __init__(self, items: Iterable[Item], most: int) -> None:
        self._most = most
        self._queue: queue.Queue[Item | Exception] = queue.Queue(most)
        self._end: Exception | None = None
        self._held: deque[Item] = deque()
        threading.Thread(target=self._read, args=[items], daemon=True).start()

    def __iter__(self) -> Iterator[Item]:
        return self

    def __next__(self) -> Item:
        if not self._held:
            self._held.extend(self.burst(patience=0))
        if not self._held:
            raise StopIteration
        return self._held.popleft()

    def is_paused(self) -> bool:
        """Says whether asking for the next item would mean waiting for the writer."""
        if not self._held and self._queue.empty():
            time.sleep(PAUSE_SECONDS)
        return not self._held and self._queue.empty()

    def burst(self, patience: float = _LONGEST_WAIT_SECONDS) -> list[Item]:
        """Waits for an item, and returns it with those close behind it. Empty at the end.

        A fault in reading is raised once all the items before it have been returned.
        """
        items = list(self._held)
        self._held.clear()
        timeout, deadline = 0.0 if items else None, 0.0
        with contextlib.suppress(queue.Empty):
            while self._end is None and len(items) < self._most:
                item = self._queue.get(timeout=timeout)
                if isinstance(item, Exception):
                    self._end = item
                else:
                    items.append(item)
                deadline = deadline or time.monotonic() + patience
                timeout = PAUSE_SECONDS if time.monotonic() < deadline else 0
        if not items and self._end and not isinstance(self._end, StopIteration):
            raise self._end
        return items

    def _read(self, items: Iterable[Item]) -> None:
        try:
            for item in items:
                self._queue.put(item)
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(StopIteration())
