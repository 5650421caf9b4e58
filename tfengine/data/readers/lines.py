"""Reads a file or a pipe as lines of text, with errors that name the line and the cause."""

import codecs
import difflib
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.limits import MAX_LINE_CHARACTERS

SURROGATE = re.compile("[\ud800-\udfff]")

_CHUNK_BYTES = 1 << 16
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKED_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_MARKS = {"\ufeff".encode(name): name for name in _MARKED_ENCODINGS}

_SAVE_AS_TEXT = "save it as CSV, TSV or plain text"
_AS_A_TABLE = "give it as a table, in a file named"
_NOT_TEXT = {
    rb"PK\x03\x04": f"a zip archive or an Office file; unpack it, or {_AS_A_TABLE} .xlsx",
    rb"\xd0\xcf\x11\xe0": "an Office file such as .xls, or one with a password; save it as CSV, or "
    "as .xlsx without a password",
    rb"PAR1\x15": f"a Parquet file; {_AS_A_TABLE} .parquet",
    rb"ARROW1\x00|\xff{4}": f"an Arrow file; {_AS_A_TABLE} .arrow",
    rb"%PDF-\d|\{\\rtf1": f"a PDF or RTF document; {_SAVE_AS_TEXT}",
    rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed, but not by gzip; unpack it",
    rb"\x1f\x8b": "gzip data that is not named .gz, or is compressed twice; rename or unpack it",
    rb"(?s).{257}ustar[\x00 ][0 ][0\x00]": "a tar archive; unpack it and name a file inside",
    rb"version https://git-lfs\.": "a Git LFS pointer; fetch the data with `git lfs pull`",
}

# A decoder raises for a whole chunk. This handler leaves a zero instead, which shows the line.
_MARK_INVALID = "tfengine.mark_invalid"
codecs.register_error(_MARK_INVALID, lambda error: ("\0", len(error.object)))


class _ReadError(Exception):
    """Gives a cause and its fix. `stream_lines` adds the file and the line."""


def codec_name(encoding: str) -> str:
    """Returns Python's name for a text encoding, or raises ValueError if there is none."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(
            f"unknown encoding {encoding!r}; use a name such as utf-8, cp1252, latin-1 or shift_jis"
        ) from None
    return codecs.lookup(encoding).name


def kind_of_binary(opening: bytes) -> str | None:
    """Says what a file that starts with these bytes is, and what to do, if it is no text."""
    return next((kind for start, kind in _NOT_TEXT.items() if re.match(start, opening)), None)


def read_lines(
    path: Path,
    encoding: str | None = None,
    option: str | None = "encoding",
    errors: str = _MARK_INVALID,
    longest: int = MAX_LINE_CHARACTERS,
) -> Iterator[str]:
    """Yields a file's lines without their endings. `option` is the key that sets `encoding`."""
    with open_file(Path(path)) as stream:
        yield from stream_lines(stream, str(path), encoding, option, errors, longest)


def stream_lines(
    stream: Any,
    name: str,
    encoding: str | None = None,
    option: str | None = "encoding",
    errors: str = _MARK_INVALID,
    longest: int = MAX_LINE_CHARACTERS,
) -> Iterator[str]:
    """Yields each line of a binary stream as soon as it has arrived."""
    try:
        codec = codec_name(encoding or "utf-8")
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
    splitter = _Splitter(longest)
    try:
        for text in _decode(_chunks(stream), name, codec, option, errors):
            yield from splitter.feed(text)
        yield from splitter.finish()
    except (_ReadError, UnicodeError) as error:
        raise UsageError(f"{name}:{splitter.current_line()}: {error}") from None


def _chunks(stream: Any) -> Iterator[bytes]:
    # `read1` returns what a pipe holds now, where `read` would wait for a full chunk.
    read = getattr(stream, "read1", stream.read)
    try:
        while chunk := read(_CHUNK_BYTES):
            yield chunk
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        fix = "copy it again, or drop .gz from its name if it is plain text"
        raise _ReadError(f"the gzip data is damaged or cut off ({error}); {fix}") from None
    except OSError as error:
        raise _ReadError(f"reading failed: {error.strerror or error}") from None


def _decode(
    chunks: Iterator[bytes], name: str, codec: str, option: str | None, errors: str
) -> Iterator[str]:
    """Yields all the text that comes before a fault. A byte-order mark overrules `codec`."""
    head = b""
    while len(head) < 1024 and b"\n" not in head and (chunk := next(chunks, b"")):
        head += chunk
    if kind := kind_of_binary(head):
        raise _ReadError(f"this is {kind}")
    codec = next((marked for mark, marked in _MARKS.items() if head.startswith(mark)), codec)
    chunks = chain([head], chunks)
    if not codec.startswith("utf"):
        chunks = _warn_of_utf8(chunks, f"{name} looks like UTF-8, but {option} is {codec}")
    for text in codecs.iterdecode(chunks, codec, errors):
        if codec not in _MARKED_ENCODINGS:
            text = SURROGATE.sub("\0", text)  # UTF-7, for one, can give half a character.
        valid, fault, _ = text.partition("\0")
        yield valid
        if fault:
            other = f", or set {option} to its encoding, such as cp1252 or utf-16-le"
            raise _ReadError(
                f"this line is not valid {codec.upper()} text, or has a zero byte; "
                f"save the file as UTF-8{other if option else ''}"
            )


def _warn_of_utf8(chunks: Iterator[bytes], doubt: str) -> Iterator[bytes]:
    """Warns of UTF-8 under an encoding such as Latin-1, which accepts any bytes."""
    for chunk in chunks:
        text = chunk.decode("utf-8", errors="replace").strip("\ufffd")
        if "\ufffd" not in text and not text.isascii():
            log.warning(f"{doubt}, which garbles it. Convert all the files to UTF-8.")
        yield chunk
        if not chunk.isascii():
            break
    yield from chunks


class _Splitter:
    """Cuts text at line feeds, or at carriage returns if there turn out to be no line feeds."""

    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._ending: str | None = None
        self._pieces: list[str] = []  # of the unfinished line
        self._length = 0
        self._count = 0

    @property
    def _unfinished(self) -> str:
        return "".join(self._pieces)

    def current_line(self) -> int:
        return self._count + 1 + (0 if self._ending else self._unfinished.count("\r"))

    def feed(self, text: str) -> list[str]:
        if "\n" in text:
            if self._ending == "\r":
                raise _ReadError(
                    "a line feed follows lines that end in carriage returns; "
                    "save the file with one kind of line ending"
                )
            self._ending = "\n"
        self._pieces.append(text)
        self._length += len(text)
        if self._length <= self._longest:
            return self._cut(self._ending) if self._ending and self._ending in text else []
        # Waiting any longer for a line feed would mean holding the whole file.
        self._ending = self._ending or "\r"
        # Chunks are far shorter than the limit, so only the first line can pass it.
        if self._unfinished.find(self._ending, 0, self._longest + 1) < 0:
            raise _ReadError(
                f"this line is longer than the limit of {self._longest:,} characters; "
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
        *lines, rest = text.split(ending)
        self._pieces, self._length = [rest], len(rest)
        self._count += len(lines)
        if "\r" in text or "\ufeff" in text:
            # Files joined by `cat` have byte-order marks further down, too.
            return [line.rstrip("\r").lstrip("\ufeff") for line in lines]
        return lines


def open_file(path: Path, unpack: bool = True) -> io.BufferedIOBase:
    """Opens a file for its bytes, or explains why that fails."""
    try:
        return gzip.open(path) if unpack and path.suffix.lower() == ".gz" else path.open("rb")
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
