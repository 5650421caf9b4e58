"""One entry of the cache: a raw file for each array, and a manifest whose arrival commits them.

Nothing is synced, since every opening checks every byte. No file is ever changed in place, so a
process keeps what it has mapped even if the entry is deleted or built again.
"""

import contextlib
import json
import mmap
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tfengine.core.arrays import Arrays, slices

FORMAT_VERSION = 1
MANIFEST, LOCK = "manifest.json", "lock"

_DELETED_ON_NFS = ".nfs"  # Such a file goes when it is closed, and cannot be deleted before.
_SMALLEST_MAPPED_BYTES = 1 << 20  # A mapping costs a file descriptor.


def write_entry(folder: Path, pieces: Iterable[Arrays]) -> None:
    """Writes the arrays a piece at a time, and then the manifest. The caller holds the lock."""
    clear_entry(folder)
    arrays: dict[str, dict[str, Any]] = {}
    with contextlib.ExitStack() as stack:
        files: dict[str, BinaryIO] = {}
        for piece in pieces:
            for name, array in piece.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / f"{len(files)}.bin").open("xb"))
                    shape = [0, *array.shape[1:]]
                    arrays[name] = {"type": array.dtype.str, "shape": shape, "crc32": 0}
                about = arrays[name]
                content = array.astype(about["type"], casting="safe", copy=False).tobytes()
                files[name].write(content)
                about["shape"][0] += len(array)
                about["crc32"] = zlib.crc32(content, about["crc32"])
    manifest = {"format_version": FORMAT_VERSION, "arrays": arrays, "crc32": _crc32(folder, arrays)}
    (staging := folder / f"{MANIFEST}.incomplete").write_text(json.dumps(manifest))
    staging.replace(folder / MANIFEST)


def read_entry(folder: Path) -> Arrays | None:
    """Returns the entry's arrays, or None unless it is committed and whole."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        arrays = manifest["arrays"]
        is_intact = manifest["crc32"] == _crc32(folder, arrays)
        if not is_intact or manifest["format_version"] != FORMAT_VERSION:
            return None
        return {name: _array(folder / f"{n}.bin", arrays[name]) for n, name in enumerate(arrays)}
    except (OSError, ValueError, TypeError, KeyError):
        return None


def clear_entry(folder: Path) -> None:
    (folder / MANIFEST).unlink(missing_ok=True)
    for path in folder.iterdir():
        if path.name != LOCK and not path.name.startswith(_DELETED_ON_NFS):
            path.unlink()


def _crc32(folder: Path, arrays: Any) -> int:
    return zlib.crc32(json.dumps([folder.name, arrays]).encode())


def _array(path: Path, about: dict[str, Any]) -> np.ndarray:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        is_small = size < _SMALLEST_MAPPED_BYTES
        content = file.read() if is_small else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    octets: np.ndarray = np.ndarray(size, np.uint8, content)
    checksum = 0
    for _, part in slices(octets):
        checksum = zlib.crc32(part.data, checksum)
    if checksum != about["crc32"]:
        raise ValueError(f"{path} fails its checksum")
    return octets.view(about["type"]).reshape(about["shape"])
