"""Every random draw is a function of the run's seed and its purpose, so none needs saving."""

import contextlib
import hashlib
import json
import random
from collections.abc import Iterator

import numpy as np


def derive_seed(*parts: int | str) -> int:
    """A 62-bit seed, unrelated to that of any other parts."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 2


def random_generator(*parts: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*parts))


@contextlib.contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """For code that draws from the global generators, as Keras's initializers do."""
    import keras

    python_state, numpy_state = random.getstate(), np.random.get_state()
    keras.utils.set_random_seed(seed % 2**31)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
