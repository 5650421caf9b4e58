"""Named tensors in TensorFlow's checkpoint format, which checksums each one.

TensorFlow is imported late, so that a run directory can be read without it.
"""

import contextlib
import errno
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import tensorflow as tf

_PREFIX = "variables"
INDEX_FILE = f"{_PREFIX}.index"


def write_tensors(folder: Path, tensors: Mapping[str, "tf.Variable | np.ndarray"]) -> None:
    import tensorflow as tf

    with as_system_errors(), tf.device("/CPU:0"):
        tf.raw_ops.SaveV2(
            prefix=str(folder / _PREFIX),
            tensor_names=list(tensors),
            shape_and_slices=[""] * len(tensors),
            tensors=[tf.convert_to_tensor(tensor) for tensor in tensors.values()],
        )


def read_tensors(folder: Path, prefix: str = "") -> dict[str, np.ndarray]:
    """The tensors whose names start with `prefix`. Raises ValueError when they are damaged."""
    import tensorflow as tf

    with plain_path(folder) as plain:
        try:
            reader = tf.train.load_checkpoint(str(plain / _PREFIX))
            names = sorted(reader.get_variable_to_shape_map())
            return {name: reader.get_tensor(name) for name in names if name.startswith(prefix)}
        except (tf.errors.OpError, RuntimeError, IndexError) as error:
            raise ValueError(str(error)) from error


@contextlib.contextmanager
def plain_path(folder: Path) -> Iterator[Path]:
    """TensorFlow reads a path such as `runs/[a]` as a pattern, so it is given a link instead."""
    if not re.search(r"[*?\[\\]", str(folder)):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch) / "link"
        link.symlink_to(folder.absolute())
        yield link


@contextlib.contextmanager
def as_system_errors() -> Iterator[None]:
    """Reports a failed write of TensorFlow's as the OSError behind it."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.OpError as error:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS):
            if os.strerror(code) in error.message:
                raise OSError(code, os.strerror(code)) from error
        raise OSError(errno.EIO, error.message) from error
