"""Expands the lists and globs of a split into one split for each shard."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfengine.core.errors import UsageError
from tfengine.data.readers.options import SplitOptions


class _File(NamedTuple):
    path: str
    stem: str | None = None  # what a glob's wildcards stand for


def shards_of(split: SplitOptions, fields: Sequence[str], key: str) -> list[SplitOptions]:
    """Lists the shards in reading order. Each names single files."""
    if split.file is not None:
        tables = _files(split.file, f"{key}.file")
        return [split.model_copy(update={"file": table.path}) for table in tables]
    files = {field: _files(split.fields[field], f"{key}.{field}") for field in fields}
    if len({len(each) for each in files.values()}) > 1:
        counts = " and ".join(f"{len(each)} for {field}" for field, each in files.items())
        raise UsageError(
            f"{key} names unequal numbers of files: {counts}. Shard n of each field must hold "
            "the same examples, so look for a missing or an extra file."
        )
    first, *others = files.values()
    for other in others:
        _check_paired(first, other, key)
    return [
        split.model_copy(update={f: each.path for f, each in zip(files, shard, strict=True)})
        for shard in zip(*files.values(), strict=True)
    ]


def files_matching(pattern: str) -> list[Path]:
    """Lists the files that a name or a glob stands for, which may be none."""
    try:
        return [Path(file.path) for file in _matches(pattern, "")]
    except UsageError:
        return []


def natural_order(name: str) -> tuple[list[Any], str]:
    """Gives a sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name


def _check_paired(first: list[_File], second: list[_File], key: str) -> None:
    """Refuses shards whose names do not pair up, since their lengths may well be equal."""
    if not {each.stem for each in first} & {each.stem for each in second} - {None}:
        return
    for one, other in zip(first, second, strict=True):
        if one.stem != other.stem and None not in (one.stem, other.stem):
            raise UsageError(
                f"{key} would pair {one.path} with {other.path}. Look for a missing or an extra "
                "file; if those two do belong together, list the files in place of a glob."
            )


def _files(named: Any, key: str) -> list[_File]:
    patterns = [named] if isinstance(named, str) else named
    return [file for pattern in patterns for file in _matches(pattern, key)]


def _matches(pattern: str, key: str) -> list[_File]:
    """Expands a glob. A file that exists is taken as written, so its name may hold `[` or `*`."""
    if os.path.lexists(pattern):
        return [_File(pattern)]
    folder = next(filter(os.path.isdir, Path(pattern).parents), None)
    if folder is None or not re.search(r"[*?[]", rest := str(Path(pattern).relative_to(folder))):
        return [_File(pattern)]  # The reader says what is wrong with it.
    names = glob.glob(rest, root_dir=folder, recursive=True)  # noqa: PTH207
    files = [
        _File(str(folder / n), _matched_part(n, rest)) for n in names if not (folder / n).is_dir()
    ]
    files.sort(key=lambda file: (natural_order(file.stem or ""), file.path))
    if not files:
        raise UsageError(f"{key}: no file matches {pattern}; check the path and the pattern")
    return files


def _matched_part(name: str, pattern: str) -> str:
    """Extracts what the wildcards stand for, so that every field's shards sort alike."""
    fixed = re.split(r"\*\*/|\*+|\?|\[.+?\]", pattern)
    found = re.fullmatch("(.*)".join(map(re.escape, fixed)), name, re.DOTALL)
    return "/".join(found.groups()) if found else name
