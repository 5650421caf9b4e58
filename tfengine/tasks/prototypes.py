"""Finding similar sentences by MinHash, in time that grows with their number and not its square.

Common words put very many sentences into some buckets, so each looks at a bounded number of them.
"""

from collections.abc import Sequence

import numpy as np

from tfengine.core.seeds import derive_seed, random_generator
from tfengine.data.options import PrototypeOptions

# Two sets at a distance of 0.5 share some band 96 times in 100, and at 0.4, 997 times in 1,000.
_BANDS, _HASHES_IN_BAND = 24, 3
_FROM_EACH_BUCKET = 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_prototypes(
    texts: Sequence[str], pool: Sequence[str], options: PrototypeOptions
) -> list[list[int]]:
    """Finds each text's nearest in the pool, by the Jaccard distance of their sets of words.

    Only those under `max_distance` count, and none with just the same words.
    """
    sets = [frozenset(text.lower().split()) for text in texts]
    first_with = {frozenset(pool[n].lower().split()): n for n in reversed(range(len(pool)))}
    first_with.pop(frozenset(), None)
    others, found = list(first_with), []
    for words, candidates in zip(sets, _candidates(sets, others), strict=True):
        near = []
        for other in (others[n] for n in set(candidates.tolist()) if n >= 0):
            shared = len(words & other)
            distance = 1 - shared / (len(words) + len(other) - shared)
            if 0 < distance < options.max_distance:
                near.append((distance, first_with[other]))
        found.append([position for _, position in sorted(near)[: options.per_text]])
    return found


def _candidates(sets: Sequence[frozenset[str]], others: Sequence[frozenset[str]]) -> np.ndarray:
    """Returns [sets, candidates] positions among the others, with -1 for none."""
    if not others:
        return np.full([len(sets), 0], -1)
    words = [word for each in (*sets, *others) for word in each or [""]]
    hashes = {word: derive_seed(word) for word in set(words)}
    values = np.array([hashes[word] for word in words], np.uint64)
    starts = np.cumsum([0, *(len(each) or 1 for each in (*sets, *others))])[:-1]
    draw, picks = random_generator("prototypes"), []
    for salts in draw.integers(2**63, size=(_BANDS, _HASHES_IN_BAND), dtype=np.uint64):
        keys = np.zeros(len(starts), np.uint64)
        for salt in salts:
            keys = _mixed(keys ^ np.minimum.reduceat(_mixed(values ^ salt), starts))
        wanted, offered = keys[: len(sets)], keys[len(sets) :]
        order = np.lexsort([draw.permutation(len(others)), offered])
        first, end = (np.searchsorted(offered[order], wanted, side) for side in ("left", "right"))
        places = first[:, None] + np.arange(_FROM_EACH_BUCKET)
        picks.append(
            np.where(places < end[:, None], order[places % len(order)], -1).astype(np.int32)
        )
    return np.concatenate(picks, axis=1)


def _mixed(values: np.ndarray) -> np.ndarray:
    for _ in range(2):
        values = (values ^ (values >> np.uint64(31))) * _MIXER
    return values
