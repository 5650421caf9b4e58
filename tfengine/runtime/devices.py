"""Starting TensorFlow quietly, on the right device."""

import concurrent.futures
import contextlib
import contextvars
import functools
import gc
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from tfengine.core.errors import UsageError
from tfengine.runtime.heap import keep_freed_memory
from tfengine.runtime.notices import import_tensorflow_quietly, wants_quiet

if TYPE_CHECKING:
    import tensorflow as tf

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

DEVICES = ("auto", "cpu", "gpu")

_SHARE_OF_MEMORY = 0.75
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_owned = threading.Event()
_confinement = contextvars.ContextVar[str | None]("confinement", default=None)


def start_tensorflow() -> None:
    """Imports TensorFlow without its notices, unless the user has asked for a lower log level."""
    # Past this, oneDNN's allocator fails in a way that can be caught. The system would just kill.
    os.environ.setdefault("TF_MKL_ALLOC_MAX_BYTES", str(int(_SHARE_OF_MEMORY * _memory_bytes())))
    if "tensorflow" in sys.modules or not wants_quiet():
        return
    with _sparing_the_collector():
        import_tensorflow_quietly()
    importlib.import_module("tensorflow").get_logger().setLevel("ERROR")


def _memory_bytes() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


@contextlib.contextmanager
def _sparing_the_collector() -> Iterator[None]:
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
    gpus = [] if device == "cpu" else tf.config.get_visible_devices("GPU")
    if device == "gpu" and not gpus and tf.config.list_physical_devices("GPU"):
        raise UsageError(
            'The GPUs are hidden from this process, by an earlier call with device="cpu" or by '
            "tf.config.set_visible_devices. Use a new process, or make the call on the GPU first."
        )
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


@contextlib.contextmanager
def confined_to(device: str) -> Iterator[None]:
    """Keeps this thread's ops on the CPU, if that is the chosen device and a GPU is still visible.

    Once TensorFlow has started, it is too late to hide a GPU, and ops go there by default.
    """
    import tensorflow as tf

    with contextlib.ExitStack() as stack:
        if device == "/CPU:0" and tf.config.get_visible_devices("GPU"):
            stack.enter_context(tf.device(device))
            stack.callback(_confinement.reset, _confinement.set(device))
        yield


def on_its_device(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs a function on the device that its keyword argument `device` names."""

    @functools.wraps(function)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with confined_to(choose_device(str(options.get("device", "auto")))):
            return function(*arguments, **options)

    return run


def advanced_on(device: str, items: Iterator[Result]) -> Iterator[Result]:
    """Confines the making of each item to `device`, wherever it is asked for."""
    while True:
        with confined_to(device):
            try:
                item = next(items)
            except StopIteration:
                return
        yield item


def thread_pool(threads: int, name: str) -> concurrent.futures.ThreadPoolExecutor:
    """Makes threads that are confined as the caller is. `tf.device` holds for one thread only."""
    import tensorflow as tf

    device = _confinement.get()
    enter = (lambda: tf.device(device).__enter__()) if device else None
    return concurrent.futures.ThreadPoolExecutor(threads, name, enter)


def strategy_for(device: str) -> "tf.distribute.Strategy":
    """Over all of this machine's devices of that kind."""
    import tensorflow as tf

    names = [each.name for each in tf.config.list_logical_devices(device[1:4])]
    if len(names) > 1:
        # TensorFlow's default is NCCL, even for a plug-in's devices that only go by the name GPU.
        has_nccl = device != "/CPU:0" and min(compute_capabilities(), default=(0, 0)) > (0, 0)
        copying = None if has_nccl else tf.distribute.ReductionToOneDevice()
        return tf.distribute.MirroredStrategy(names, copying)
    return tf.distribute.OneDeviceStrategy(device)


def compute_capabilities() -> list[tuple[int, int]]:
    """Lists that of each visible GPU, with (0, 0) for one that is not NVIDIA's."""
    import tensorflow as tf

    cards = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [card.get("compute_capability") or (0, 0) for card in cards]


def own_the_process() -> None:
    """For a command, after which nothing else will run."""
    _owned.set()


def tune_for_lanes() -> None:
    """It cannot be undone, so a program that only calls tfengine keeps its own settings."""
    import tensorflow as tf

    if _owned.is_set():
        keep_freed_memory()
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(1)
