"""Reads NumPy's `.npy` files, and never unpickles one."""

import math
from typing import BinaryIO

import numpy as np

from tfengine.core.errors import UsageError
from tfengine.data.readers.binary import reporting_damage
from tfengine.data.readers.limits import check_signal


def read_npy(file: BinaryIO, subject: str) -> np.ndarray:
    """Returns float32 [time, n]. `subject` names the record and the file in a message."""
    if (opening := file.read(6)) != np.lib.format.MAGIC_PREFIX:
        raise UsageError(
            f"{subject} is not a .npy file, as it starts with {opening!r}; save one array in it, "
            "with numpy.save"
        )
    with reporting_damage(subject):
        shape, dtype = _header(file)
        if dtype.kind not in "biuf":
            raise UsageError(
                f"{subject} holds the type {dtype}, and not real numbers; save an array of floats"
            )
        if len(shape) not in (1, 2):
            raise UsageError(f"{subject} has the shape {list(shape)}; save it as [time, n]")
        check_signal(subject, math.prod(shape))
        file.seek(0)
        values = np.lib.format.read_array(file, allow_pickle=False)
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, np.float32)
    return values if values.ndim == 2 and values.size else values.reshape(-1, 1)


def _header(file: BinaryIO) -> tuple[tuple[int, ...], np.dtype]:
    file.seek(0)
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype
