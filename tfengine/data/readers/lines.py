"""Files and pipes to lines, however they were saved."""

import difflib
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from tfengine.core.errors import UsageError
from tfengine.data.readers.text import UnreadableError, codec_name, text_pieces

MAX_LINE_CHARACTERS = 5_000_000


def read_lines(
    path: Path, encoding: str | None = None, option: str | None = "encoding", errors: str = "strict"
) -> Iterator[str]:
    """A file's lines, without their endings. `option` is the key that sets `encoding`, if any."""
    with _open(Path(path)) as stream:
        yield from stream_lines(stream, str(path), encoding, option, errors)


def stream_lines(
    stream: BinaryIO,
    name: str,
    encoding: str | None = None,
    option: str | None = "encoding",
    errors: str = "strict",
) -> Iterator[str]:
    """Like `read_lines`, for a pipe: each line is yielded as soon as it has arrived."""
    if encoding is not None:
        try:
            codec_name(encoding)
        except ValueError as error:
            raise UsageError(f"{option}: {error}") from None
    splitter = _Splitter()
    try:
        for piece in text_pieces(stream, name, encoding, option, errors):
            yield from splitter.feed(piece)
        yield from splitter.finish()
    except UnreadableError as error:
        raise UsageError(f"{name}:{splitter.current_line()}: {error}") from None


class _Splitter:
    """Cuts text at line feeds, or at carriage returns if there turn out to be no line feeds."""

    def __init__(self) -> None:
        self._ending: str | None = None
        self._unfinished = ""
        self._count = 0

    def current_line(self) -> int:
        return self._count + 1 + (0 if self._ending else self._unfinished.count("\r"))

    def feed(self, piece: str) -> list[str]:
        if "\n" in piece:
            if self._ending == "\r":
                raise UnreadableError(
                    "a line feed follows lines that end in carriage returns; "
                    "save the file with one kind of line ending"
                )
            self._ending = "\n"
        self._unfinished += piece
        if len(self._unfinished) <= MAX_LINE_CHARACTERS:
            return self._cut(self._ending) if self._ending else []
        # Waiting any longer for a line feed would mean holding the whole file.
        self._ending = self._ending or "\r"
        # Pieces are far shorter than the limit, so only the first line can pass it.
        if self._unfinished.find(self._ending, 0, MAX_LINE_CHARACTERS + 1) < 0:
            raise UnreadableError(
                f"this line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters; "
                "put one example on each line"
            )
        return self._cut(self._ending)

    def finish(self) -> list[str]:
        lines = self._cut(self._ending or "\r")
        # Ctrl-Z ends the files of some Windows programs, `copy` among them.
        last = self._unfinished.removesuffix("\x1a").lstrip("\ufeff")
        return [*lines, last.rstrip("\r")] if last else lines

    def _cut(self, ending: str) -> list[str]:
        text = self._unfinished
        *lines, self._unfinished = text.split(ending)
        self._count += len(lines)
        if "\r" in text or "\ufeff" in text:
            # Files joined by `cat` have byte-order marks further down, too.
            return [line.rstrip("\r").lstrip("\ufeff") for line in lines]
        return lines


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except FileNotFoundError:
        raise UsageError(f"{path}: no such file; {_suggest_file(path)}") from None
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder; name a file inside it") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(
            f"{path}: cannot be opened ({cause}); check the path and its permissions"
        ) from None


def _suggest_file(path: Path) -> str:
    try:
        with os.scandir(path.parent) as entries:
            names = [entry.name for entry in islice(entries, 2000)]
    except OSError:
        return f"there is no folder {path.parent}"
    if path.name in names:
        return "it is a link to a file that is gone"
    nearest = difflib.get_close_matches(path.name, names, n=1, cutoff=0.75)
    return f"did you mean {nearest[0]}?" if nearest else "check the path"
