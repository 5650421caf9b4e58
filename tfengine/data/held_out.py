"""Draws a dev set from the training data."""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from tfengine.core.arrays import Arrays
from tfengine.core.errors import UsageError
from tfengine.core.seeds import random_generator
from tfengine.data.examples import Cell, Examples
from tfengine.data.options import HeldOut


def held_out(
    examples: Examples, inputs: Sequence[str], options: HeldOut, seed: int, key: str
) -> np.ndarray:
    """Marks the examples to hold out. `key` is the `data` section's place in the config."""
    whole = np.flatnonzero(~examples.blank)
    count = options.examples or max(1, round((options.fraction or 0) * len(whole)))
    if count >= len(whole):
        raise UsageError(
            f"{key}.dev holds out {count} of the {len(whole)} whole examples in "
            f"{examples.files}, which leaves none to train on. Hold out fewer."
        )
    order = random_generator(seed, "held out").permutation(whole)
    drawn = order[:count]
    if options.grouped:
        drawn = order[_whole_groups(_digests(examples, inputs)[order], count)]
    if len(drawn) == len(whole):
        raise UsageError(
            f"{key}.dev cannot be held out of {examples.files}, since every example has the same "
            f"{' and '.join(inputs)}. Check the columns."
        )
    chosen = np.zeros(len(examples), bool)
    chosen[drawn] = True
    return chosen


def _whole_groups(groups: np.ndarray, count: int) -> np.ndarray:
    """Marks whole groups, in order of appearance, as long as they fit into `count` examples."""
    _, firsts, members, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    taken = np.zeros(len(sizes), bool)
    for group in np.argsort(firsts):
        if sizes[group] <= count:
            taken[group], count = True, count - sizes[group]
        if not count:
            break
    if not taken.any():
        taken[sizes.argmin()] = True
    return taken[members]


def _digests(examples: Examples, inputs: Sequence[str]) -> np.ndarray:
    def build() -> Iterator[Arrays]:
        for part in examples.parts():
            digests = b"".join(map(_digest, part.only(inputs).rows()))
            yield {"digests": np.frombuffer(digests, np.int64)}

    return examples.remembered("inputs", list(inputs), build)["digests"]


def _digest(row: Sequence[Cell]) -> bytes:
    """Hashes inputs alike if they differ only in case, spacing or Unicode form."""
    cells = (
        " ".join(unicodedata.normalize("NFC", cell).casefold().split()).encode()
        if isinstance(cell, str)
        else cell.tobytes()
        for cell in row
    )
    return hashlib.blake2b(b"\0".join(cells), digest_size=8).digest()
