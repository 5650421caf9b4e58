"""Starting TensorFlow quietly, on the right device."""

import contextlib
import gc
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tfengine.core.errors import UsageError

if TYPE_CHECKING:
    import tensorflow as tf

DEVICES = ("auto", "cpu", "gpu")


def start_tensorflow() -> None:
    """Imports TensorFlow without its notices, unless the user has chosen a log level."""
    if "tensorflow" in sys.modules or "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    with _standard_error_held_back(), sparing_the_collector():
        importlib.import_module("tensorflow").get_logger().setLevel("ERROR")


@contextlib.contextmanager
def sparing_the_collector() -> Iterator[None]:
    """For an import whose million objects would otherwise be searched for garbage many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def choose_device(device: str) -> str:
    """The TensorFlow device for `auto`, `cpu` or `gpu`. A GPU takes memory only as needed."""
    import tensorflow as tf

    if device not in DEVICES:
        raise UsageError(f"The device must be one of {', '.join(DEVICES)}, not {device!r}.")
    gpus = [] if device == "cpu" else tf.config.list_physical_devices("GPU")
    if device == "gpu" and not gpus:
        raise UsageError(
            "TensorFlow finds no GPU. Install tfengine with its `gpu` extra and check the "
            "driver with nvidia-smi, or use --device cpu."
        )
    # A program that has already started TensorFlow's devices has made these choices itself.
    with contextlib.suppress(RuntimeError):
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    return "/GPU:0" if gpus else "/CPU:0"


def strategy_for(device: str) -> "tf.distribute.Strategy":
    import tensorflow as tf

    return tf.distribute.OneDeviceStrategy(device)


@contextlib.contextmanager
def _standard_error_held_back() -> Iterator[None]:
    """Some notices ignore the log level. What is held back is shown only after a failure."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
