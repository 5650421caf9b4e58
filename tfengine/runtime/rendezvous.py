"""Waiting until every worker has started.

TensorFlow would wait too, but it holds the GIL meanwhile and ignores SIGTERM.
"""

import contextlib
import socket
import time
from collections.abc import Sequence

from tfengine.core.errors import RunError, UsageError

PORT_IS_TAKEN = "This worker cannot listen on its port in TF_CONFIG. Choose one that is free."

_PATIENCE_MINUTES = 60  # as TensorFlow's
_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.1


def await_workers(own: str, others: Sequence[str]) -> None:
    """Returns once all the others listen, whether here or already through TensorFlow."""
    deadline = time.monotonic() + 60 * _PATIENCE_MINUTES
    with _listener(_host_and_port(own)[1]) as listener:
        listener.setblocking(False)
        while absent := next((each for each in others if not _listens(each)), None):
            if time.monotonic() > deadline:
                raise RunError(
                    f"The worker at {absent} has not answered in {_PATIENCE_MINUTES} minutes. "
                    "Check that it has started, and that this machine can reach its port."
                )
            with contextlib.suppress(OSError):  # A full queue would turn the others away.
                while True:
                    listener.accept()[0].close()
            time.sleep(_POLL_SECONDS)


def _listener(port: int) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    try:
        return socket.create_server(("", port), family=family, dualstack_ipv6=both)
    except (OSError, OverflowError):
        raise UsageError(PORT_IS_TAKEN) from None


def _listens(address: str) -> bool:
    try:
        socket.create_connection(_host_and_port(address), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)
