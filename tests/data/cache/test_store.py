import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tfengine.core.arrays import slices, taken
from tfengine.data.cache.store import Cache, CacheOptions, default_folder

NUMBERS = np.arange(600, dtype=np.int32).reshape(-1, 2)


class Builder:
    def __init__(self):
        self.calls = 0

    def __call__(self):
        self.calls += 1
        yield {"numbers": NUMBERS[:100], "none": np.zeros(0)}
        yield {"numbers": NUMBERS[100:]}


def opened(folder, maker="", **options):
    return Cache(CacheOptions(folder=folder, **options), maker)


def fetch(cache, build, key=1):
    arrays = cache.fetch("ids", key, build)
    np.testing.assert_array_equal(arrays["numbers"], NUMBERS, strict=True)
    assert arrays["none"].shape == (0,)


def test_an_entry_is_built_once_for_its_key_and_code(tmp_path):
    build = Builder()
    for maker, key, calls in [("a", 1, 1), ("a", 1, 1), ("a", 2, 2), ("b", 1, 3)]:
        fetch(opened(tmp_path, maker), build, key)
        assert build.calls == calls


@pytest.mark.parametrize("name", ["0.bin", "manifest.json"])
def test_any_damage_is_noticed(tmp_path, name):
    build = Builder()
    fetch(opened(tmp_path), build)
    (path,) = tmp_path.glob(f"*/{name}")
    whole = path.read_bytes()
    damaged = [b"", b"[]", whole[:-1], whole + b"0"]
    for at in range(0, len(whole), len(whole) // 40):
        damaged.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for count, content in enumerate([*damaged, None], start=2):
        path.unlink() if content is None else path.write_bytes(content)
        fetch(opened(tmp_path), build)
        assert build.calls == count


def test_a_kill_leaves_nothing_that_passes_for_an_entry(tmp_path):
    script = f"""
import os, numpy
from tfengine.data.cache.store import Cache, CacheOptions
def build():
    yield {{"numbers": numpy.zeros((50_000, 2), "int32")}}
    os.kill(os.getpid(), 9)
Cache(CacheOptions(folder={str(tmp_path)!r}), "").fetch("ids", 1, build)
"""
    killed = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3])
    (left,) = tmp_path.glob("*/0.bin")
    assert killed.returncode == -9 and left.stat().st_size
    fetch(opened(tmp_path), Builder())


def test_of_two_at_once_one_builds_and_the_other_waits(tmp_path, monkeypatch):
    build, waiting = Builder(), threading.Event()
    monkeypatch.setattr("tfengine.data.cache.store.log.info", lambda _: waiting.set())

    def slow():
        assert waiting.wait(30)
        yield from build()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: fetch(opened(tmp_path), slow), range(2)))
    assert build.calls == 1


def test_pruning_takes_the_least_recently_used_and_nothing_in_use(tmp_path):
    (tmp_path / "my-files").mkdir()
    (leftover := tmp_path / f"ids-{'0' * 32}.v1").mkdir()
    build, busy = Builder(), opened(tmp_path)
    fetch(busy, build, "in use")
    assert not leftover.exists()
    for key in ("used again", "stale"):
        fetch(opened(tmp_path), build, key)
    for age, path in enumerate(sorted(tmp_path.glob("*/manifest.json"), key=os.path.getmtime)):
        os.utime(path, (1 + age, 1 + age))
    fetch(opened(tmp_path), build, "used again")
    fetch(opened(tmp_path, max_gb=3.5 * NUMBERS.nbytes / 1e9), build, "new")
    for key in ("in use", "used again", "new"):
        fetch(opened(tmp_path), None, key)
    assert len(list(tmp_path.glob("ids-*"))) == 3 and (tmp_path / "my-files").exists()


@pytest.fixture
def nfs(monkeypatch):
    """As on NFS, a file that is deleted while open is only renamed, until it is closed."""
    lingering = []

    def is_open(path):
        return any(os.path.realpath(each) == str(path) for each in Path("/proc/self/fd").iterdir())

    def forget_closed(unlink=os.unlink):
        for path in [path for path in lingering if not is_open(path)]:
            unlink(path)
            lingering.remove(path)

    def unlink(path, missing_ok=False, plain=Path.unlink):
        if not is_open(path):
            plain(path, missing_ok)
        elif path in lingering:
            raise OSError(errno.EBUSY, "Device or resource busy")
        else:
            lingering.append(path.rename(path.with_name(f".nfs{path.stat().st_ino}")))

    def rmdir(path, plain=Path.rmdir):
        forget_closed()
        plain(path)

    monkeypatch.setattr(Path, "unlink", unlink)
    monkeypatch.setattr(Path, "rmdir", rmdir)


def test_pruning_on_nfs_deletes_only_what_it_must(tmp_path, nfs):
    build = Builder()
    for age, key in enumerate(("stale", "kept", "also kept"), start=1):
        fetch(opened(tmp_path), build, key)
        os.utime(max(tmp_path.glob("*/manifest.json"), key=os.path.getmtime), (age, age))
    fetch(opened(tmp_path, max_gb=3.5 * NUMBERS.nbytes / 1e9), build, "new")
    assert len(list(tmp_path.iterdir())) == 3
    for key in ("kept", "also kept", "new"):
        fetch(opened(tmp_path), build, key)
    assert build.calls == 4


def test_an_entry_that_is_open_on_nfs_can_be_made_again(tmp_path, nfs, messages):
    build = Builder()
    fetch(opened(tmp_path), build)
    (manifest,) = tmp_path.glob("*/manifest.json")
    with manifest.open("w"):
        fetch(opened(tmp_path), build)
    fetch(opened(tmp_path), build)
    assert build.calls == 2 and not any("in memory" in message for message in messages)


def test_a_full_or_unusable_folder_falls_back_to_memory(tmp_path, monkeypatch, messages):
    (tmp_path / "file").touch()
    fetch(opened(tmp_path / "file/cache"), Builder())

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    cache = opened(tmp_path / "full")
    for key in (1, 2):
        fetch(cache, Builder(), key)
    assert len(messages) == 2 and "No space left" in messages[1] and "cache.folder" in messages[1]
    assert not list(tmp_path.glob("full/*/*.bin"))


def test_the_default_folder_follows_xdg(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for value, expected in [("/x", Path("/x")), ("", tmp_path / ".cache")]:
        monkeypatch.setenv("XDG_CACHE_HOME", value)
        assert default_folder() == expected / "tfengine"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_reading_a_mapped_array_does_not_keep_it_in_memory(tmp_path):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    piece = np.arange(1 << 20, dtype=np.int32)
    array = opened(tmp_path).fetch("ids", 1, lambda: [{"a": piece}] * 10)["a"]
    before, indices = resident(), np.arange(0, len(array), 1000)
    assert sum(int(part.max()) for _, part in slices(array)) == 10 * piece[-1]
    np.testing.assert_array_equal(taken(array, indices), indices % len(piece))
    assert resident() - before < array.nbytes / 4
