"""Finds the files that the cells of a field name."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tfengine.core.arrays import Arrays, packed, unpacked
from tfengine.core.errors import UsageError
from tfengine.core.paths import expanded
from tfengine.data.examples import Cell, Examples
from tfengine.data.numbers import features_of
from tfengine.data.progress import progress
from tfengine.data.signals.files import SUFFIXES, SignalFile, stamp_of

Signal = np.ndarray | SignalFile  # either way, float32 [steps, width]


def names_files(examples: Examples, name: str) -> bool:
    """Whether any cell of the field stands for a file."""

    def build() -> Iterator[Arrays]:
        cells = examples.texts[name]
        yield {"found": np.array([any(isinstance(c, SignalFile) or _is_path(c) for c in cells)])}

    return bool(examples.remembered("paths", name, build)["found"][0])


def with_files(examples: Examples, name: str) -> Examples:
    """Puts a checked file in place of each path, so that the examples' fingerprint covers it."""
    if not names_files(examples, name):
        return examples
    cells = list(examples.texts[name])
    paths = {i: _path_of(examples, name, i) for i, cell in enumerate(cells) if _is_path(cell)}
    stamps = {i: stamp_of(path, examples.place(i, name)) for i, path in paths.items()}

    def build() -> Iterator[Arrays]:
        found = []
        with progress(f"Checking the files of {name}", len(paths)) as show:
            for index, path in paths.items():
                file = SignalFile.checked(path, examples.place(index, name))
                found.append([file.steps, file.width, file.digest])
                show(len(found))
        yield {"files": packed(found)}

    key = hashlib.sha256(json.dumps([paths, stamps]).encode()).hexdigest()
    found = unpacked(examples.remembered("signals", [name, key], build)["files"])
    for (index, path), about in zip(paths.items(), found, strict=True):
        cells[index] = SignalFile(path, stamps[index], *about)
    return examples.with_field(name, cells, beside=name)


def signal_of(examples: Examples, name: str, index: int, count: int | None = None) -> Signal:
    """Gives a cell's file or numbers. With a `count`, they must be frames of that size."""
    file = _file_of(examples, name, index)
    if file is None:
        return features_of(examples, name, index, count)
    subject = f"{examples.place(index, name)}: {file}"
    if count is not None and file.is_audio:
        raise UsageError(
            f"{subject} is audio, and this model takes frames, as in its first training example; "
            "give every example in one form"
        )
    if count is not None and file.steps and file.width != count:
        raise UsageError(
            f"{subject} has the shape [{file.steps}, {file.width}], where the first training "
            f"example has {count} numbers at each step; save every array as [time, n]"
        )
    return file


def samples_of(examples: Examples, name: str, index: int) -> Signal:
    """Gives a cell's audio, or the numbers that stand for its samples."""
    signal = signal_of(examples, name, index)
    width = signal.width if isinstance(signal, SignalFile) else signal.shape[1]
    if width != 1:
        raise UsageError(
            f"{examples.place(index, name)}: {name} has the shape [{len(signal)}, {width}], and "
            "this model takes audio. Give a .wav file, or one channel's samples at 16,000 Hz."
        )
    return signal


def _is_path(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.rstrip()[-4:].lower() in SUFFIXES


def _file_of(examples: Examples, name: str, index: int) -> SignalFile | None:
    cell = examples.texts[name][index]
    if _is_path(cell):
        return SignalFile.checked(_path_of(examples, name, index), examples.place(index, name))
    return cell if isinstance(cell, SignalFile) else None


def _path_of(examples: Examples, name: str, index: int) -> str:
    """Starts from the table's folder, or for a pipe or a list from the working directory."""
    table = Path(examples.place(index, name).rpartition(":")[0])
    folder = table.parent if table.is_file() else Path()
    return str((folder / expanded(examples.texts[name][index].strip())).absolute())
