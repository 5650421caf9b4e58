"""Whether the code that a stored config names is the user's own.

A downloaded run belongs to whoever unpacked it, so nothing in it can vouch for it. Training
therefore notes the code that it runs in the user's state folder.
"""

import datetime
import hashlib
import json
import os
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.storage.run_directory import RunDirectory

_FOLDERS = "import_folders"
_FUNCTION_KEYS = {"factory", "language", "function", "pack", "reward", "stream"}
_SECONDS_TO_WRITE = 3


def remember(config: Mapping[str, Any]) -> None:
    """Call it with the plain data of a config that the user has chosen to train."""
    if not (code := code_in(config)):
        return
    try:
        _note_for(code).parent.mkdir(0o700, parents=True, exist_ok=True)
        _note_for(code).touch()
    except OSError as error:
        log.warning(
            f"Could not write to {_note_for(code).parent} ({error.strerror}), so this run will "
            "need --trust_code. To avoid that, set XDG_STATE_HOME to a folder of your own."
        )


def is_trusted(config: Mapping[str, Any], run: RunDirectory) -> bool:
    code = code_in(config)
    return not code or run.trust_code or _note_for(code).exists() or _was_trained_here(run, code)


def check_trusted(config: Mapping[str, Any], run: RunDirectory) -> None:
    """`config` is plain data that `run` has stored."""
    if not is_trusted(config, run):
        named = "".join(f"\n  {key}: {value!r}" for key, value in code_in(config).items())
        raise UsageError(
            f"{run.path} names code that you have not trained with, and opening the run would "
            f"execute it:{named}\nIf you trust it, pass --trust_code, or in Python trust_code=True."
        )


def code_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """By key. The folders count too, since they decide what a name finds."""
    folders = {_FOLDERS: config[_FOLDERS]} if config.get(_FOLDERS) else {}
    return dict(_named_code(config, "")) | folders


def _named_code(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """The config may be unchecked, so this goes by the names of keys wherever they stand."""
    for key, value in section.items():
        if key == "regenerate" and not isinstance(value, Mapping | bool | None):
            yield f"{prefix}{key}", value
        elif key == "regenerate" and isinstance(value, Mapping) and value.get("command"):
            yield f"{prefix}{key}.command", value["command"]
            yield f"{prefix}{key}.folder", value.get("folder")
        if isinstance(value, Mapping):
            yield from _named_code(value, f"{prefix}{key}.")
        elif key in _FUNCTION_KEYS and ":" in str(value):
            yield f"{prefix}{key}", value


def _note_for(code: Mapping[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps(code, sort_keys=True).encode()).hexdigest()
    return platformdirs.user_state_path("tfengine") / "trusted" / digest


def _was_trained_here(run: RunDirectory, code: Mapping[str, Any]) -> bool:
    """Format 1 kept no notes. Copying or unpacking a file gives it a later change time."""
    metadata = run.metadata() or {}
    if metadata.get("format_version") != 1 or code_in(metadata.get("config", {})) != code:
        return False
    status = run.metadata_file.stat()
    written = datetime.datetime.fromisoformat(metadata["last_seen"]).timestamp()
    is_mine = status.st_uid == os.getuid() and metadata["host"] == platform.node()
    return is_mine and 0 <= status.st_ctime - written < _SECONDS_TO_WRITE
