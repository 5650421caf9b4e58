"""Waiting for a call into TensorFlow in a way that a signal can end."""

import concurrent.futures
import threading
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_POLL_SECONDS = 0.05


def interruptibly(call: Callable[[], Result]) -> Result:
    """Makes the call in another thread, since Python's signal handlers wait for an op to end."""
    future: concurrent.futures.Future[Result] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    # An executor's thread would hold up the exit for as long as the call lasts.
    threading.Thread(target=run, daemon=True).start()
    # A signal that another thread receives would not end a wait without a limit.
    while not future.done():
        concurrent.futures.wait([future], _POLL_SECONDS)
    return future.result()
