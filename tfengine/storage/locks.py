"""Locks that die with their process. All are `flock`, which also separates threads."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

import filelock

from tfengine.core.errors import UsageError
from tfengine.storage import atomic

# A probe holds a lock for an instant, so a new owner keeps trying for a little longer.
_PROBE_SECONDS = 1.0


@contextlib.contextmanager
def owning(path: Path, busy: str) -> Iterator[None]:
    """Makes the caller the only owner of `path`, or refuses with the message `busy`."""
    lock = filelock.FileLock(
        path, timeout=_PROBE_SECONDS, fallback_to_soft=False, preserve_lock_file=True
    )
    try:
        atomic.make_directory(path.parent)
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(busy) from None
    except (OSError, NotImplementedError) as error:
        raise UsageError(
            f"Could not lock {path}: {getattr(error, 'strerror', None) or error}. A run needs "
            "a writable folder on a filesystem with file locks."
        ) from error
    try:
        yield
    finally:
        lock.release()


def is_owned(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


@contextlib.contextmanager
def shared(path: Path) -> Iterator[None]:
    """Holds off `unless_shared` on an existing file. filelock's shared locks need to write."""
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


@contextlib.contextmanager
def unless_shared(path: Path) -> Iterator[bool]:
    """Yields whether the file has no reader, and keeps new readers waiting if so."""
    with contextlib.ExitStack() as stack:
        free = True
        try:
            fcntl.flock(stack.enter_context(path.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            free = False
        except FileNotFoundError:
            pass
        yield free
