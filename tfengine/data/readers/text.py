"""Bytes to text, a piece at a time: gzip, byte-order marks and encodings."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from tfengine.core.console import log

_PIECE_BYTES = 1 << 16
_HEAD_BYTES = 1024
_GZIP_MAGIC = b"\x1f\x8b"

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MARKS = {"\ufeff".encode(name): name for name in (*_WIDE_ENCODINGS, "utf-8")}

_SAVE_AS_TEXT = "save it as CSV, TSV or plain text"
_NOT_TEXT = {
    rb"PK\x03\x04": f"a zip archive or an Office file such as .xlsx; unpack it, or {_SAVE_AS_TEXT}",
    rb"\xd0\xcf\x11\xe0": f"an Office file such as .xls; {_SAVE_AS_TEXT}",
    rb"PAR1\x15": f"a Parquet file; {_SAVE_AS_TEXT}",
    rb"%PDF-\d|\{\\rtf1": f"a PDF or RTF document; {_SAVE_AS_TEXT}",
    rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed, but not by gzip; unpack it",
    rb"\x1f\x8b": "compressed twice; unpack it",
    rb"(?s).{257}ustar[\x00 ][0 ][0\x00]": "a tar archive; unpack it and name a file inside",
    rb"version https://git-lfs\.": "a Git LFS pointer; fetch the data with `git lfs pull`",
}
SURROGATE = re.compile("[\ud800-\udfff]")


class UnreadableError(Exception):
    """A cause and its fix. The caller, who counts lines, adds the place."""


def codec_name(encoding: str) -> str:
    """Python's own name for a text encoding. Raises ValueError if there is none."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(
            f"unknown encoding {encoding!r}; use a name such as utf-8, cp1252, latin-1 or shift_jis"
        ) from None
    return codecs.lookup(encoding).name


def text_pieces(
    stream: BinaryIO, name: str, encoding: str | None, option: str | None, errors: str = "strict"
) -> Iterator[str]:
    """Yields all the text that comes before a fault, and then raises UnreadableError."""
    try:
        head, pieces = _with_head(_byte_pieces(stream))
        if head.startswith(_GZIP_MAGIC):
            head, pieces = _with_head(_byte_pieces(gzip.GzipFile(fileobj=_PieceReader(pieces))))
        for signature, kind in _NOT_TEXT.items():
            if re.match(signature, head):
                raise UnreadableError(f"this is {kind}")
        codec = _choose_codec(head, encoding)
        if not codec.startswith("utf"):
            pieces = _warn_of_utf8(pieces, f"{name} looks like UTF-8, but {option} is {encoding}")
        yield from _decode(pieces, codec, option, errors)
    except EOFError:
        raise UnreadableError("the gzip data is cut off; copy or download it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UnreadableError(
            f"the gzip data is damaged ({error}); copy or download it again"
        ) from None
    except OSError as error:
        raise UnreadableError(f"reading failed: {error.strerror or error}") from None


def _byte_pieces(stream: BinaryIO | gzip.GzipFile) -> Iterator[bytes]:
    # `read1` returns what a pipe holds now, where `read` would wait for a full piece.
    read = getattr(stream, "read1", stream.read)
    while piece := read(_PIECE_BYTES):
        yield piece


def _with_head(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The opening bytes, and all the pieces again. Never waits beyond the first line."""
    head = b""
    for piece in pieces:
        head += piece
        if len(head) >= _HEAD_BYTES or b"\n" in head:
            break
    return head[:_HEAD_BYTES], chain([head] if head else [], pieces)


class _PieceReader(io.RawIOBase):
    """Turns pieces back into a file, for gzip."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = b""

    def readinto(self, buffer: Any) -> int:
        # gzip asks for its two-byte magic number once, and takes a short answer for damage.
        while len(self._rest) < min(2, len(buffer)) and (piece := next(self._pieces, b"")):
            self._rest += piece
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _choose_codec(head: bytes, encoding: str | None) -> str:
    for mark, marked in _MARKS.items():
        if head.startswith(mark):
            return marked
    given = codec_name(encoding) if encoding else None
    if given not in (None, "utf-16", "utf-32"):
        return given
    for wide in _WIDE_ENCODINGS:
        # Text that is mostly ASCII has a zero beside most bytes, which UTF-8 text never has.
        text = head.decode(wide, errors="replace")
        if "\0" not in text and 2 * sum(map(str.isascii, text)) > len(text):
            return wide
    return f"{given}-le" if given else "utf-8"


def _warn_of_utf8(pieces: Iterator[bytes], doubt: str) -> Iterator[bytes]:
    """Latin-1 and its kin accept any bytes, so a wrong choice would pass unseen."""
    for piece in pieces:
        if not piece.isascii():
            text = piece.decode("utf-8", errors="replace").strip("\ufffd")
            if "\ufffd" not in text and not text.isascii():
                log.warning(f"{doubt}, which garbles it. Convert all the files to UTF-8.")
            yield piece
            break
        yield piece
    yield from pieces


def _decode(pieces: Iterator[bytes], codec: str, option: str | None, errors: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(codec)(errors)
    fix = "save the file as UTF-8" + (f", or set {option} to its encoding" if option else "")
    lets_surrogates_through = codec not in _MARKS.values()
    for piece in chain(pieces, [b""]):
        state = decoder.getstate()
        fault = None
        try:
            text = decoder.decode(piece, final=not piece)
        except UnicodeError:
            decoder.setstate(state)
            text = _text_before_fault(decoder, piece)
            example = " (Windows writes Western European text as cp1252)" if option else ""
            fault = f"this line is not valid {codec.upper()}; {fix}{example}"
        if lets_surrogates_through and (surrogate := SURROGATE.search(text)):
            text = text[: surrogate.start()]
            fault = f"{codec} gives half a character here; {fix}"
        if "\0" in text:
            text = text[: text.index("\0")]
            fault = f"a zero byte, as in binary data or UTF-16; remove it if it is a stray, {fix}"
        yield text
        if fault:
            raise UnreadableError(fault)


def _text_before_fault(decoder: codecs.IncrementalDecoder, piece: bytes) -> str:
    characters = []
    for index in range(len(piece)):
        try:
            characters.append(decoder.decode(piece[index : index + 1]))
        except UnicodeError:
            break
    return "".join(characters)
