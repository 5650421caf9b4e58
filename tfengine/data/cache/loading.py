"""Reads a split's files once, into a store that finds them again by their content."""

import contextlib
import hashlib
import itertools
import logging
import re
import stat
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfengine.core.arrays import IN_MEMORY, Arrays, Store, packed, unpacked
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.cache.stored_examples import StoredExamples, StoredRows
from tfengine.data.examples import Examples
from tfengine.data.progress import PROGRESS, progress
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.rows import Row
from tfengine.data.readers.shards import shards_of
from tfengine.data.readers.split import read_rows

# Less than this is read sooner than it is found in a cache.
SMALLEST_CACHED_BYTES = 1 << 15

_BYTES_AT_ONCE = 1 << 18


def load_split(split: SplitOptions, fields: Sequence[str], key: str, store: Store) -> Examples:
    """Reads a split, or finds it in the store. `key` is the split's place in the config."""
    shards = shards_of(split, fields, key)
    files = {field: [shard.origin(field) for shard in shards] for field in fields}
    named = [key, *itertools.chain.from_iterable(files.values())]
    states = {file: _state_of(file) for file in named[1:]}
    digests = _digests(states) if store is not IN_MEMORY else None
    store = store if digests else IN_MEMORY
    content = digests and [_described(shard, fields, digests) for shard in shards]
    was_read = False

    def build() -> Iterator[Arrays]:
        nonlocal was_read
        was_read = True
        with _recording_messages() as messages:
            yield from _pieces(shards, fields, key)
        for file, state in states.items():
            if digests and _state_of(file) != state:
                raise UsageError(f"{file} changed while it was read. Try again once it is whole.")
        yield {"messages": packed({"named": named, "messages": messages})}

    arrays = store.fetch("text", content, build)
    if not was_read:
        _repeat(unpacked(arrays["messages"]), named)
    origins = {field: split.origin(field) for field in fields}
    return StoredExamples(StoredRows(arrays, files, origins, store, content), fields)


def _state_of(file: str) -> tuple[int, int, int] | None:
    """Returns a regular file's size, time and inode. A pipe or a missing file gives None."""
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISREG((found := Path(file).stat()).st_mode):
            return found.st_size, found.st_mtime_ns, found.st_ino
    return None


def _digests(states: dict[str, Any]) -> dict[str, str] | None:
    """Hashes each file, or returns None if the files cannot be cached or are too small for it."""
    if not all(states.values()) or sum(each[0] for each in states.values()) < SMALLEST_CACHED_BYTES:
        return None
    digests = {}
    for file in states:
        try:
            with Path(file).open("rb") as stream:
                digests[file] = hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError:
            return None
    return digests


def _described(shard: SplitOptions, fields: Sequence[str], digests: dict[str, str]) -> Any:
    """Builds a shard's cache key from content and not names, so that a moved file is found."""
    options = shard.model_dump(include=set(SplitOptions.model_fields) - {"file"})
    table = shard.file and [shard.table_format, [shard.fields[field] for field in fields]]
    return [options, table, [[field, digests[shard.origin(field)]] for field in fields]]


def _pieces(shards: Sequence[SplitOptions], fields: Sequence[str], key: str) -> Iterator[Arrays]:
    count, sizes = 0, dict.fromkeys(fields, 0)
    yield {f"{field}.bounds": np.zeros(1, np.int64) for field in fields}
    yield _piece([], sizes)
    with progress(f"Reading {key}") as show:
        for shard in shards:
            rows, at_once = read_rows(shard, fields, key, shard is shards[-1]), 1
            while part := list(itertools.islice(rows, at_once)):
                before = sum(sizes.values())
                yield _piece(part, sizes)
                size = sum(sizes.values()) - before + 8 * len(part)
                at_once = min(8 * at_once, 1 + len(part) * _BYTES_AT_ONCE // size)
                show(count := count + len(part))
            yield {"shard_ends": np.array([count], np.int64)}


def _piece(rows: Sequence[Row], sizes: dict[str, int]) -> Arrays:
    """Packs rows into arrays, and adds each field's bytes to its total in `sizes`."""
    piece = {"lines": np.array([row.line for row in rows], np.int64)}
    for position, field in enumerate(sizes):
        texts = [row.texts[position] for row in rows]
        encoded = [text.encode() for text in texts]
        lengths = np.fromiter(map(len, encoded), np.int64, len(rows))
        piece[f"{field}.text"] = np.frombuffer(b"".join(encoded), np.uint8)
        piece[f"{field}.bounds"] = sizes[field] + np.cumsum(lengths)
        piece[f"{field}.blank"] = np.array([not text.strip() for text in texts], bool)
        sizes[field] += int(lengths.sum())
    return piece


@contextlib.contextmanager
def _recording_messages() -> Iterator[list[tuple[int, str]]]:
    """Records reader warnings so that cache hits can repeat them."""
    messages, thread = [], threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        if record.thread == thread and not hasattr(record, PROGRESS):
            messages.append((record.levelno, record.getMessage()))
        return True

    log.addFilter(keep)
    try:
        yield messages
    finally:
        log.removeFilter(keep)


def _repeat(recorded: dict[str, Any], named: Sequence[str]) -> None:
    """Logs recorded messages again, with the names that the files and the split have now."""
    now = dict(zip(recorded["named"], named, strict=True))
    names = "|".join(map(re.escape, sorted(now, key=len, reverse=True)))
    for level, message in recorded["messages"]:
        log.log(level, re.sub(names, lambda match: now[match[0]], message))
