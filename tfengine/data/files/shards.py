"""A split that names several files, by lists and globs, as one split for each shard."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfengine.core.errors import UsageError
from tfengine.data.files.options import SplitOptions


def shards_of(split: SplitOptions, fields: Sequence[str], key: str) -> list[SplitOptions]:
    """In the order that they are read in. Each names single files."""
    if split.file is not None:
        return [split.model_copy(update={"file": f}) for f in _files(split.file, f"{key}.file")]
    files = {field: _files(split.fields[field], f"{key}.{field}") for field in fields}
    if len({len(each) for each in files.values()}) > 1:
        counts = " and ".join(f"{len(each)} for {field}" for field, each in files.items())
        raise UsageError(
            f"{key} names unequal numbers of files: {counts}. Shard n of each field must hold "
            "the same examples, so look for a missing or an extra file."
        )
    return [
        split.model_copy(update=dict(zip(files, paths, strict=True)))
        for paths in zip(*files.values(), strict=True)
    ]


def natural_order(name: str) -> tuple[list[Any], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name


def _files(named: Any, key: str) -> list[str]:
    patterns = [named] if isinstance(named, str) else named
    return [file for pattern in patterns for file in _matches(pattern, key)]


def _matches(pattern: str, key: str) -> list[str]:
    """What exists is taken as it is written, so a name may hold `[` or `*`."""
    if os.path.lexists(pattern):
        return [pattern]
    folder = next(filter(os.path.isdir, Path(pattern).parents), None)
    if folder is None or not re.search(r"[*?[]", rest := str(Path(pattern).relative_to(folder))):
        return [pattern]  # The reader says what is wrong with it.
    names = glob.glob(rest, root_dir=folder, recursive=True)  # noqa: PTH207
    names.sort(key=lambda name: (natural_order(_matched_part(name, rest)), name))
    files = [str(folder / name) for name in names if not (folder / name).is_dir()]
    if not files:
        raise UsageError(f"{key}: no file matches {pattern}; check the path and the pattern")
    return files


def _matched_part(name: str, pattern: str) -> str:
    """What the wildcards stand for. A language's suffix must not sort its shards differently."""
    fixed = re.split(r"\*\*/|\*+|\?|\[.+?\]", pattern)
    found = re.fullmatch("(.*)".join(map(re.escape, fixed)), name, re.DOTALL)
    return "".join(found.groups()) if found else name
