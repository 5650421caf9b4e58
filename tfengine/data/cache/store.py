"""Arrays that are slow to make, kept for later runs. Any of them may be deleted at any time."""

import contextlib
import fcntl
import functools
import hashlib
import importlib.metadata
import json
import os
import re
import unicodedata
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfengine.core.arrays import IN_MEMORY, Arrays, Build, Store
from tfengine.core.console import log
from tfengine.core.options import Options, PositiveFloat
from tfengine.core.paths import expanded
from tfengine.data.cache.entry import (
    FORMAT_VERSION,
    LOCK,
    MANIFEST,
    clear_entry,
    read_entry,
    write_entry,
)
from tfengine.storage import locks

# The folder may hold a user's own files too, and only names of this form are ever deleted.
_ENTRY_NAME = re.compile(r"[a-z]+-[0-9a-f]{32}\.v\d+")
# These hold all the code that decides how files become vocabularies and ids.
_PACKAGES = ("core", "data", "graphs", "tasks")
_LIBRARIES = (
    "conllu",
    "numpy",
    "openpyxl",
    "pyarrow",
    "sentencepiece",
    "soundfile",
    "tensorflow",
    "tensorflow-text",
)


class CacheOptions(Options):
    enabled: bool = True
    folder: Path | None = None
    max_gb: PositiveFloat = 20.0


def default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (home if home.is_absolute() else expanded("~/.cache")) / "tfengine"


def store_for(options: CacheOptions) -> Store:
    """Opens the cache that a config asks for."""
    return Cache(options, _code_fingerprint()) if options.enabled else IN_MEMORY


@functools.cache
def _code_fingerprint() -> str:
    """Hashes the source code and the libraries' versions, so that a change renews the cache."""
    digest = hashlib.sha256(unicodedata.unidata_version.encode())
    for library in _LIBRARIES:
        for found in importlib.metadata.distributions(name=library):
            digest.update(found.version.encode())
    for package in _PACKAGES:
        (folder,) = importlib.import_module(f"tfengine.{package}").__path__
        for path in sorted(Path(folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class Cache:
    """Stores arrays on disk by key. `code_version` is a part of every key."""

    def __init__(self, options: CacheOptions, code_version: str) -> None:
        self.folder = options.folder or default_folder()
        self._most_bytes = options.max_gb * 1e9
        self._code_version = code_version
        self._has_warned = False
        self._in_use = contextlib.ExitStack()
        weakref.finalize(self, self._in_use.close)

    def fetch(self, kind: str, key: Any, build: Build) -> Arrays:
        digest = hashlib.sha256(json.dumps([self._code_version, key]).encode()).hexdigest()
        entry = self.folder / f"{kind}-{digest[:32]}.v{FORMAT_VERSION}"
        try:
            return self._use(entry) or self._build(entry, build)
        except OSError as error:
            if not self._has_warned:
                log.warning(
                    f"Could not write to the cache {self.folder}: {error.strerror or error}. The "
                    "data is held in memory instead. Free some space there, or set cache.folder."
                )
            self._has_warned = True
        return IN_MEMORY.fetch(kind, key, build)

    def _use(self, entry: Path) -> Arrays | None:
        if arrays := read_entry(entry):
            with contextlib.suppress(OSError):  # Another user's cache can still be read.
                self._in_use.enter_context(locks.shared(entry / MANIFEST))
                os.utime(entry / MANIFEST)
        return arrays

    def _build(self, entry: Path, build: Build) -> Arrays:
        # Entries hold the training text, which is no other user's business.
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with _building(entry):
            if arrays := self._use(entry):  # Another process was first.
                return arrays
            if (entry / MANIFEST).exists():
                log.warning(f"{entry} is damaged, so it is made again.")
            try:
                write_entry(entry, build())
            except BaseException:
                with contextlib.suppress(OSError):
                    clear_entry(entry)
                raise
            if not (arrays := self._use(entry)):
                raise OSError("what was written there cannot be read back")
        self._prune()
        return arrays

    def _prune(self) -> None:
        """Deletes what killed builders left, and then whatever has lain unused the longest."""
        entries = []
        for entry in self.folder.iterdir():
            with contextlib.suppress(OSError):
                if _ENTRY_NAME.fullmatch(entry.name):
                    files = {path.name: path.stat() for path in entry.iterdir()}
                    used = files[MANIFEST].st_mtime if MANIFEST in files else 0
                    entries.append((used, sum(each.st_size for each in files.values()), entry))
        total = sum(size for _, size, _ in entries)
        for used, size, entry in sorted(entries):
            if (not used or total > self._most_bytes) and _delete_if_idle(entry, bool(used)):
                total -= size


@contextlib.contextmanager
def _building(entry: Path, wait: bool = True) -> Iterator[None]:
    """Locks an entry for writing. It tries again if pruning deleted the lock in the meantime."""
    while True:
        entry.mkdir(exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                lock = stack.enter_context((entry / LOCK).open("ab"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    if not wait:
                        raise
                    log.info(f"Waiting for another process, which is preparing {entry}.")
                    fcntl.flock(lock, fcntl.LOCK_EX)
                is_in_place = os.path.samestat(os.fstat(lock.fileno()), (entry / LOCK).stat())
            except FileNotFoundError:
                continue
            if is_in_place:
                yield
                return


def _delete_if_idle(entry: Path, was_committed: bool) -> bool:
    is_deleted = False
    with (
        contextlib.suppress(OSError),
        _building(entry, wait=False),
        locks.unless_shared(entry / MANIFEST) as is_idle,
    ):
        if is_idle and was_committed == (entry / MANIFEST).exists():
            clear_entry(entry)
            (entry / LOCK).unlink()
            is_deleted = True
    if is_deleted:
        # On NFS a deleted file lingers while it is open, as the two locks were until now.
        with contextlib.suppress(OSError):
            entry.rmdir()
    return is_deleted
