"""Running a batch in parts when it does not fit in memory."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfengine.core.errors import RunError

Result = TypeVar("Result")


def in_parts_that_fit(
    compute: Callable[[np.ndarray], Result], indices: np.ndarray, describe: Callable[[int], str]
) -> Iterator[Result]:
    """Yields `compute(indices)`, or else the results of its halves, and so on, in order."""
    try:
        result = compute(indices)
    except tf.errors.ResourceExhaustedError:
        if len(indices) == 1:
            raise RunError(
                f"{describe(int(indices[0]))} does not fit in memory, even in a batch of its "
                "own. Shorten or remove it, or lower data.max_length (with data.too_long: "
                "truncate, that also cuts dev and prediction input)."
            ) from None
    else:
        yield result
        return
    for half in np.array_split(indices, 2):
        yield from in_parts_that_fit(compute, half, describe)
