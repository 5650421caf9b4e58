"""Signals, the time limit and a program's callback, which ask for a save and an early end."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

from tfengine.core.errors import Interrupted
from tfengine.runtime.process_group import WAIT, ProcessGroup

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# `timeout` and `make` pass one signal on twice, to the process and to its group.
ECHO_SECONDS = 0.05


class Interruptions:
    def __init__(
        self, deadline: float | None, should_stop: Callable[[], bool], group: ProcessGroup
    ) -> None:
        self.should_stop = should_stop
        self._deadline = deadline
        self._group = group
        self._signal_number: int | None = None

    @property
    def signal_number(self) -> int | None:
        return self._signal_number or self._group.signal_number

    @property
    def out_of_time(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def ask_other_workers(self) -> None:
        """Learns of their signals while no update is made, since they speak only in answer."""
        self._group.order(WAIT)

    def raise_if_signalled(self) -> None:
        if self.signal_number is not None:
            raise Interrupted(self.signal_number)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """The first signal is noted. A second ends the process at once."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        # Python's handlers wait for a running op to end, so a thread hears the signals instead.
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        listener = threading.Thread(target=self._listen, args=[reader], daemon=True)
        listener.start()
        former_writer = signal.set_wakeup_fd(writer)
        former_handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
        try:
            yield
        finally:
            for number, handler in former_handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            signal.set_wakeup_fd(former_writer)
            os.close(writer)
            listener.join()
            os.close(reader)

    def _note(self, number: int, frame: object) -> None:
        self._signal_number = self._signal_number or number

    def _listen(self, reader: int) -> None:
        first: tuple[int, float] | None = None
        while received := os.read(reader, 1):
            number, now = received[0], time.monotonic()
            if number not in _SIGNALS:
                continue
            if first is None:
                first = number, now
                with contextlib.suppress(OSError):
                    os.write(2, b"\nSaving after this update. A second signal exits at once.\n")
            elif number != first[0] or now - first[1] > ECHO_SECONDS:
                os._exit(128 + number)
