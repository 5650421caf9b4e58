"""What the readers of binary formats share: their libraries, their files and their errors."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from tfengine.core.errors import UsageError
from tfengine.data.readers.lines import kind_of_binary, open_file
from tfengine.data.readers.options import SplitOptions

_OPENING_BYTES = 512


def library(name: str, extra: str, split: SplitOptions) -> ModuleType:
    return optional_library(name, extra, str(split.file))


def optional_library(name: str, extra: str, file: str) -> ModuleType:
    """Imports the library that reads a file, or says which extra brings it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise UsageError(
            f"{file}: reading it needs the package {package} ({error}). Install it with "
            f"`pip install {package}`, or install tfengine with its extra `{extra}`."
        ) from None


def opening_bytes(split: SplitOptions, key: str | None, signature: bytes, kind: str) -> bytes:
    """Reads the start of the split's file, and refuses it unless it matches `signature`."""
    path = Path(str(split.file))
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name its files, as in {path}/*.{split.table_format}")
    if path.exists() and not path.is_file():
        raise needs_a_file(str(path), split.table_format)
    with open_file(path, unpack=False) as file:
        opening = file.read(_OPENING_BYTES)
    if re.match(signature, opening, re.DOTALL):
        return opening
    if not opening:
        raise UsageError(f"{path} is empty; copy or save it again")
    if opening.startswith(b"\x1f\x8b"):
        raise UsageError(f"{path} is gzip data, and not {kind}; unpack it")
    if other := kind_of_binary(opening):
        raise UsageError(f"{path} is not {kind}, but {other}")
    option = f"set {key}.format" if key else "pass --input_format"
    raise UsageError(
        f"{path} is not {kind}, as it starts with {opening[:24]!r}; save it as one, or {option} "
        "if it has another format"
    )


def needs_a_file(name: str, form: str) -> UsageError:
    return UsageError(f"{name}: {form} cannot be read from a pipe; save it, and name the file")


@contextlib.contextmanager
def reporting_damage(place: str, what: str = "the file") -> Iterator[None]:
    """Blames the file for a failure in a library, which may raise nearly anything on bad bytes."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise UsageError(
            f"{place}: {what} is damaged or cut off ({cause!r}); copy or save the file again"
        ) from None
