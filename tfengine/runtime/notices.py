"""Keeps TensorFlow's notices off standard error, and lets everything else through."""

import contextlib
import importlib
import logging
import os
import re
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator

# As absl writes them from C++: its own preamble, or a severity, a time, a thread and a source line.
_NOTICE = re.compile(
    rb"^(WARNING: All log messages before absl|[IWE]\d{4} [\d:.]+ +\d+ \S+:\d+\]).*\n?",
    re.MULTILINE,
)
_PASSING_ON = ("logging", "absl", "tensorflow", "keras")
_lock = threading.RLock()


def wants_quiet() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") == "3"


def import_tensorflow_quietly() -> None:
    """Does nothing if the user has asked for a lower log level."""
    if not wants_quiet():
        return
    with _lock:
        if "tensorflow" not in sys.modules:
            os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
            with _notices_held_back():
                importlib.import_module("tensorflow")
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).addFilter(_concerns_the_user)


def _concerns_the_user(record: logging.LogRecord) -> bool:
    """Drops the warnings about tfengine's own calls, such as that each new model is traced."""
    if record.levelno >= logging.ERROR:
        return True
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _PASSING_ON:
            return package != "tfengine"
    return True


@contextlib.contextmanager
def _notices_held_back() -> Iterator[None]:
    """Some ignore the log level. Other lines are shown afterwards, and after a failure all are."""
    sys.stderr.flush()
    original, succeeded = os.dup(2), False
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
            succeeded = True
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            held.seek(0)
            with os.fdopen(original, "wb") as shown:
                shown.write(_NOTICE.sub(b"", held.read()) if succeeded else held.read())
