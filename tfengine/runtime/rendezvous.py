"""Waiting until every worker has started, and noticing when one has ended.

TensorFlow would wait too, but it holds the GIL meanwhile and ignores SIGTERM.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from tfengine.core.console import log
from tfengine.core.errors import RunError, UsageError

PORT_IS_TAKEN = "This worker cannot listen on its port in TF_CONFIG. Choose one that is free."

_PATIENCE_MINUTES = 60  # as TensorFlow's
_NAME_MINUTES = 5  # Kubernetes publishes a pod's name only once the pod has an address.
_REMINDER_SECONDS = 60
_CONNECT_SECONDS = 5
_RECONNECT_SECONDS = 20
_POLL_SECONDS = 0.1
_LOOKUP_SECONDS = 1
# A worker that ends in good order may go before its last message has been read.
_LAST_WORDS_SECONDS = 3


def await_workers(own: str, others: Sequence[str]) -> None:
    """Returns once all the others listen, whether here or already through TensorFlow."""
    started = reminded = time.monotonic()
    # Its own name too, or this worker would go on to join others that can never find it.
    unknown = list(dict.fromkeys(_host_and_port(each)[0] for each in (own, *others)))
    with _listener(_host_and_port(own)[1]) as listener:
        listener.setblocking(False)
        while True:
            unknown = [host for host in unknown if not _resolves(host)]
            named = [each for each in others if _host_and_port(each)[0] not in unknown]
            silent = [each for each in named if not _listens(each)]
            if not unknown and not silent:
                return
            now = time.monotonic()
            _check_patience((now - started) / 60, unknown, silent)
            if now - reminded >= _REMINDER_SECONDS:
                reminded = now
                absent = [*silent, *(f"{host} (no such host yet)" for host in unknown)]
                log.info(f"Still waiting for {', '.join(absent)}.")
            with contextlib.suppress(OSError):  # A full queue would turn the others away.
                while True:
                    listener.accept()[0].close()
            time.sleep(_LOOKUP_SECONDS if unknown else _POLL_SECONDS)


def _check_patience(minutes: float, unknown: Sequence[str], silent: Sequence[str]) -> None:
    # No UsageError, since a pod that still waits for a machine has no name either.
    if unknown and minutes > _NAME_MINUTES:
        raise RunError(
            f"No host named {' or '.join(unknown)} has been found in {_NAME_MINUTES} minutes. "
            "Check the spelling in TF_CONFIG, and that the machine or pod exists."
        )
    if minutes > _PATIENCE_MINUTES:
        raise RunError(
            f"No worker has answered at {' or '.join(silent)} in {_PATIENCE_MINUTES} minutes. "
            "Check that it has started, and that this machine can reach its port."
        )


@contextlib.contextmanager
def watching(others: Sequence[str], on_end: Callable[[str], None]) -> Iterator[None]:
    """Calls `on_end`, in another thread, with the address of each worker whose process ends.

    Heartbeats cannot tell a stalled process from a dead one. Its system can, since it closes the
    connections of the dead one only.
    """
    done = threading.Event()

    def watch(address: str) -> None:
        _await_end(address, done)
        if not done.wait(_LAST_WORDS_SECONDS):
            on_end(address)

    for address in others:
        threading.Thread(target=watch, args=[address], daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _await_end(address: str, done: threading.Event) -> None:
    """A living worker also hangs up on a silent caller now and then, but takes the next call."""
    peer = _host_and_port(address)
    while not done.is_set():
        try:
            with socket.create_connection(peer, _RECONNECT_SECONDS) as connection:
                peer = connection.getpeername()[:2]  # The name may pass to a new pod.
                _await_hang_up(connection, done)
        except socket.gaierror:
            pass  # That says nothing about the worker.
        except OSError:
            return
        done.wait(_LOOKUP_SECONDS)


def _await_hang_up(connection: socket.socket, done: threading.Event) -> None:
    connection.settimeout(1)
    with contextlib.suppress(ConnectionError):
        while not done.is_set():
            with contextlib.suppress(TimeoutError):
                if not connection.recv(4096):
                    return


def _listener(port: int) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    try:
        return socket.create_server(("", port), family=family, dualstack_ipv6=both)
    except (OSError, OverflowError):
        raise UsageError(PORT_IS_TAKEN) from None


def _resolves(host: str) -> bool:
    try:
        socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):  # The latter for a name such as `a..b`.
        return False
    return True


def _listens(address: str) -> bool:
    try:
        socket.create_connection(_host_and_port(address), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)
