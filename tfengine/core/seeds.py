"""Every random draw is a function of the run's seed and its purpose, so none needs saving."""

import hashlib
import json

import numpy as np


def derive_seed(*parts: int | str) -> int:
    """A 62-bit seed, unrelated to that of any other parts."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 2


def random_generator(*parts: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*parts))
