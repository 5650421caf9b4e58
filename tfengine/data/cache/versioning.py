"""The cache that a config asks for."""

import functools
import hashlib
import importlib.metadata
import unicodedata
from pathlib import Path

from tfengine.core.arrays import IN_MEMORY, Store
from tfengine.data.cache.store import Cache, CacheOptions

# All the code that has a say in how files become vocabularies and ids.
_PACKAGES = ("core", "data", "graphs", "tasks")
_LIBRARIES = {"numpy", "sentencepiece", "tensorflow", "tensorflow-text"}


def store_for(options: CacheOptions) -> Store:
    return Cache(options, _code_fingerprint()) if options.enabled else IN_MEMORY


@functools.cache
def _code_fingerprint() -> str:
    """Of the source itself, since a version number is only as good as the memory to raise it."""
    digest = hashlib.sha256(unicodedata.unidata_version.encode())
    for library in sorted(_LIBRARIES):
        for found in importlib.metadata.distributions(name=library):
            digest.update(found.version.encode())
    for package in _PACKAGES:
        (folder,) = importlib.import_module(f"tfengine.{package}").__path__
        for path in sorted(Path(folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
