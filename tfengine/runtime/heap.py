"""Making glibc keep freed memory. Otherwise each step faults its tensors' pages in again."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From malloc.h.
_SETTINGS = {
    _M_TRIM_THRESHOLD: -1,  # Never.
    _M_MMAP_MAX: 0,
    # A thread's own arena unmaps its free heaps whatever the threshold.
    _M_ARENA_MAX: 1,
}


def keep_freed_memory() -> None:
    """Call it before threads start. They will share one lock, which suits few cores only."""
    if platform.libc_ver()[0] == "glibc" and not _is_tuned_by_the_user():
        libc = ctypes.CDLL(None)
        for parameter, value in _SETTINGS.items():
            libc.mallopt(parameter, value)


def release_freed_memory() -> None:
    """Hands the free pages in the middle of the heap back to the system."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _is_tuned_by_the_user() -> bool:
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    return "glibc.malloc." in tunables or any(name.startswith("MALLOC_") for name in os.environ)
