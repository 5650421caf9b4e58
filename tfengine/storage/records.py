"""JSON files and JSON Lines logs."""

import json
import math
import os
from pathlib import Path
from typing import Any

from tfengine.core.errors import UsageError
from tfengine.storage import atomic

Record = dict[str, Any]

FORMAT_VERSION = 2


class DamagedError(UsageError):
    """Something stored no longer reads as it was written."""


def to_json(record: Record | list[Any], indent: int | None = None) -> str:
    """Strict JSON, which has no NaN or infinity: those become null."""
    return json.dumps(finite(record), ensure_ascii=False, indent=indent)


def write_record(path: Path, record: Record) -> None:
    atomic.write_file(path, _encode(to_json(record, indent=1)))


def read_record(path: Path, fix: str = "Restore it from a copy.") -> Record | None:
    """None when there is no such file."""
    content = _read(path)
    return None if content is None else _parse(content, str(path), fix)


def check_format_version(record: Record, path: Path) -> None:
    version = record.get("format_version")
    if not isinstance(version, int):
        raise DamagedError(f"{path} is damaged: it has no format_version.")
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {version}, and this tfengine reads versions up to "
            f"{FORMAT_VERSION}. Upgrade tfengine to open it."
        )


def read_log(path: Path) -> list[Record]:
    """The whole lines of a log. A torn last line is what a crash leaves, and is ignored."""
    lines = (_read(path) or b"").split(b"\n")[:-1]
    return [
        _parse(line, f"{path}:{number}", "Delete that line.")
        for number, line in enumerate(lines, start=1)
    ]


def write_log(path: Path, records: list[Record]) -> None:
    atomic.write_file(path, b"".join(_encode(to_json(record)) for record in records))


class LogWriter:
    """Appends to a log, after cutting it back to its last whole line within `length` bytes."""

    def __init__(self, path: Path, length: int | None = None) -> None:
        self._path = path
        self.length = (_read(path) or b"")[:length].rfind(b"\n") + 1
        with atomic.explaining_failure(path), path.open("ab") as file:
            file.truncate(self.length)

    def append(self, record: Record) -> None:
        line = _encode(to_json(record))
        with atomic.explaining_failure(self._path), self._path.open("ab") as file:
            file.write(line)
        self.length += len(line)

    def sync(self) -> None:
        with atomic.explaining_failure(self._path), self._path.open("ab") as file:
            os.fsync(file.fileno())


def _encode(text: str) -> bytes:
    # A path that is not UTF-8 arrives with lone surrogates, and this writes JSON's escape for them.
    return f"{text}\n".encode(errors="backslashreplace")


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from error


def _parse(content: bytes, place: str, fix: str) -> Record:
    try:
        record = json.loads(content)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise DamagedError(f"{place} is damaged: it is not a JSON object. {fix}".rstrip())
    return record


def finite(value: Any) -> Any:
    """Puts None in the place of every NaN and infinity."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
