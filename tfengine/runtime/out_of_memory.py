"""Running a batch in parts when it does not fit in memory."""

import math
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import numpy as np
import tensorflow as tf

from tfengine.core.console import log
from tfengine.core.errors import RunError

Result = TypeVar("Result")


class Corpus(Protocol):
    def positions(self, indices: np.ndarray) -> int: ...

    def place(self, index: int) -> str: ...


class BatchSplitter:
    """Remembers what did not fit, since TensorFlow waits ten seconds before each refusal."""

    def __init__(self) -> None:
        self._too_many_positions = math.inf

    def __call__(
        self, compute: Callable[[np.ndarray], Result], indices: np.ndarray, corpus: Corpus
    ) -> Iterator[Result]:
        """Yields `compute(indices)`, or else the results of its halves, and so on, in order."""
        if len(indices) == 1 or not self._known_not_to_fit(indices, corpus):
            try:
                result = compute(indices)
            except tf.errors.ResourceExhaustedError:
                self._note_failure(indices, corpus)
            except tf.errors.OpError as error:
                raise _model_failed(error, indices, corpus) from error
            else:
                yield result
                return
        for half in np.array_split(indices, 2):
            yield from self(compute, half, corpus)

    def _known_not_to_fit(self, indices: np.ndarray, corpus: Corpus) -> bool:
        limit = self._too_many_positions
        return limit < math.inf and corpus.positions(indices) >= limit

    def _note_failure(self, indices: np.ndarray, corpus: Corpus) -> None:
        positions = corpus.positions(indices)
        if len(indices) == 1:
            raise RunError(
                f"{corpus.place(int(indices[0]))} does not fit in memory, even alone in a batch of "
                f"{positions:,} positions. Lower data.max_length and run the command again. For "
                "dev or prediction input, also set data.too_long to truncate."
            ) from None
        if self._too_many_positions == math.inf:
            log.warning(
                f"A batch of {len(indices):,} examples and {positions:,} positions did not fit in "
                "memory. Such batches now run in parts, and nothing is dropped. To avoid that, "
                "lower batching.max_tokens or batching.size, and raise train.update_every."
            )
        self._too_many_positions = positions


def cause_of(error: tf.errors.OpError) -> str:
    lines = [line.strip() for line in error.message.splitlines() if line.strip()]
    # A graph's error begins with the stack of its node's making, and ends with the node's name.
    named = next((n for n, line in enumerate(lines) if line.startswith("[[")), len(lines))
    cause = next((line for line in lines if "Error: " in line), lines[named - 1] if lines else "")
    return cause[:400]


def _model_failed(error: tf.errors.OpError, indices: np.ndarray, corpus: Corpus) -> RunError:
    longest = max(indices[:, None], key=corpus.positions)
    return RunError(
        f"The model failed on a batch of {len(indices):,} examples, of which the longest is at "
        f"{corpus.place(int(longest[0]))}: {cause_of(error)}\nA model must take every length "
        "from 1 up. To bound them, set data.max_length and data.too_long: truncate."
    )
