"""Arrays that are made a piece at a time, and may be mapped from files larger than memory."""

import json
import mmap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

Arrays = Mapping[str, np.ndarray]
Build = Callable[[], Iterable[Arrays]]  # Pieces of one name are joined along their first axis.

_ROWS_IN_A_SLICE = 1 << 20
_ROWS_TAKEN_AT_ONCE = 1 << 11
_HUGE_PAGE_BYTES = 1 << 21  # The system may map this much around the byte that is read.
_BYTES_LEFT_MAPPED = 1 << 24


class Store(Protocol):
    def fetch(self, kind: str, key: Any, build: Build) -> Arrays:
        """What `build` makes, or made before. `key` is JSON data that decides all of it."""


class _InMemory:
    def fetch(self, kind: str, key: Any, build: Build) -> Arrays:
        pieces = defaultdict(list)
        for piece in build():
            for name, array in piece.items():
                pieces[name].append(array)
        return {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}


IN_MEMORY: Store = _InMemory()


def packed(data: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(data).encode(), np.uint8)


def unpacked(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def index_type(count: int) -> type[np.signedinteger]:
    return np.int32 if count < 2**31 else np.int64


def release(array: np.ndarray) -> None:
    """Hands a mapped array's pages back to the system's file cache. It can still be read.

    Otherwise every page that was ever read would count as this process's memory.
    """
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if isinstance(whole.base, mmap.mmap) and whole.nbytes > _BYTES_LEFT_MAPPED and array.size:
        offset = array.ctypes.data - whole.ctypes.data
        start = max(0, offset // _HUGE_PAGE_BYTES - 1) * _HUGE_PAGE_BYTES
        length = offset - start + array.nbytes + _HUGE_PAGE_BYTES
        whole.base.madvise(mmap.MADV_DONTNEED, start, length)


def slices(array: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each with its first position. There is always at least one."""
    for start in range(0, len(array) or 1, _ROWS_IN_A_SLICE):
        yield start, (part := array[start : start + _ROWS_IN_A_SLICE])
        release(part)


def taken(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`array[indices]`, without the whole array coming into memory on the way."""
    if array.nbytes <= _BYTES_LEFT_MAPPED or not len(indices):
        return array[indices]
    touched = array[indices.min() : indices.max() + 1]
    if touched.nbytes > _BYTES_LEFT_MAPPED and len(indices) > _ROWS_TAKEN_AT_ONCE:
        return np.concatenate([taken(array, part) for part in np.array_split(indices, 2)])
    result = array[indices]
    release(touched)
    return result
