import os
import platform
import subprocess
import sys

import pytest

# Prints the megabytes that stay resident after a thread has filled and freed a hundred.
PROGRAM = """
import resource, sys, threading
from tfengine.runtime import heap

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() >> 20

if sys.argv[1] == "keep":
    heap.keep_freed_memory()
before = resident()
thread = threading.Thread(target=lambda: b"x" * (100 << 20))
thread.start()
thread.join()
print(resident() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is tuned.")
@pytest.mark.parametrize(
    ("mode", "variables", "is_kept"),
    [
        ("keep", {}, True),
        ("leave", {}, False),
        ("keep", {"MALLOC_ARENA_MAX": "4"}, False),
        ("keep", {"GLIBC_TUNABLES": "glibc.malloc.arena_max=4"}, False),
    ],
)
def test_freed_memory_is_kept_unless_the_user_tunes_the_heap(mode, variables, is_kept):
    untuned = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "GLIBC_"))}
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, mode], env=untuned | variables
    )
    assert (int(printed) > 50) == is_kept
